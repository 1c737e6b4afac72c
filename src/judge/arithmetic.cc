#include "judge/arithmetic.h"

#include <algorithm>

#include "support/text.h"

namespace opsweep {
namespace {

const NameTable<Arithmetic>& arithmetic_names() {
  using enum Arithmetic;
  static const NameTable<Arithmetic> names("arithmetic",
                                           {{"truncating_accumulator", truncating_accumulator},
                                            {"tf32", tf32},
                                            {"tf32_matmul", tf32_matmul},
                                            {"tf32_convolution", tf32_convolution},
                                            {"tf32_rnn", tf32_rnn},
                                            {"fp8_accumulator", fp8_accumulator},
                                            {"split_k", split_k},
                                            {"hifi4", hifi4},
                                            {"hifi3", hifi3},
                                            {"winograd", winograd},
                                            {"f16_accumulator", f16_accumulator},
                                            {"bf16_products", bf16_products},
                                            {"hifi2", hifi2},
                                            {"bf16_accumulator", bf16_accumulator},
                                            {"lofi", lofi}});
  return names;
}

}  // namespace

std::string_view to_string(Arithmetic arithmetic) { return arithmetic_names().name(arithmetic); }

std::vector<std::string> names_of(const Arithmetics& declared) {
  std::vector<std::string> names;
  for (const Arithmetic each : declared) names.emplace_back(to_string(each));
  return names;
}

Arithmetics parse_arithmetic(std::span<const std::string> names) {
  Arithmetics declared;
  for (const std::string& name : names) declared.push_back(arithmetic_names().parse(name));
  std::ranges::sort(declared);
  declared.erase(std::unique(declared.begin(), declared.end()), declared.end());
  return declared;
}

std::string_view describe(Arithmetic arithmetic) {
  using enum Arithmetic;
  switch (arithmetic) {
    case truncating_accumulator: return "tensor cores truncate every few terms";
    case tf32: return "products are TF32";
    case tf32_matmul: return "the products of a matmul are TF32";
    case tf32_convolution: return "the products of a convolution are TF32";
    case tf32_rnn: return "the products of a recurrent layer are TF32";
    case fp8_accumulator: return "the accumulator has 14 bits, as for fp8";
    case split_k: return "K is split, with 16-bit partial sums";
    case hifi4: return "the fidelity is HiFi4";
    case hifi3: return "the fidelity is HiFi3";
    case winograd: return "convolutions use Winograd's method or an FFT";
    case f16_accumulator: return "sums accumulate in f16";
    case bf16_products: return "the operands of products are rounded to bf16";
    case hifi2: return "the fidelity is HiFi2";
    case bf16_accumulator: return "sums accumulate in bf16";
    case lofi: return "the fidelity is LoFi";
  }
  return {};
}

}  // namespace opsweep
