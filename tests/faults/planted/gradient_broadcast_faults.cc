// Faults in reading an operand that is broadcast, and in summing its gradient.

#include <numeric>
#include <utility>

#include "faults/planted/gradient_kernel.h"

namespace opsweep::faults {
namespace {

using Summation = std::function<double(const Values& terms, DType dtype)>;

// The right kernel, but `sum` makes each element that has several terms.
Kernel summing_by(Summation sum) {
  return [sum = std::move(sum)](const Call& call) {
    const std::vector<Values> values = evaluate(call);
    store(values, call);
    for (std::size_t k = 0; k < values.size(); ++k) {
      const std::optional<Tensor>& output = call.outputs[k];
      if (!output || output->size() >= std::ssize(values[k])) continue;
      std::vector<Values> terms(output->size());
      for (std::int64_t i = 0; i < std::ssize(values[k]); ++i) {
        terms[own_position(*output, call.inputs[0]->shape(), i)].push_back(values[k][i]);
      }
      Values sums;
      sums.reserve(terms.size());
      for (const Values& own : terms) sums.push_back(sum(own, output->dtype()));
      store(sums, *output);
    }
  };
}

double sum_of_first(const Values& terms, std::size_t count) {
  return std::accumulate(terms.begin(), terms.begin() + count, 0.0);
}

double mean_of_terms(const Values& terms, DType /*dtype*/) {
  return sum_of_first(terms, terms.size()) / terms.size();
}

double sum_in_output_type(const Values& terms, DType dtype) {
  if (element_bits(dtype) != 16) return sum_of_first(terms, terms.size());
  return std::accumulate(terms.begin(), terms.end(), 0.0, [&](double sum, double term) {
    return float_format(dtype).round(sum + term);
  });
}

double sum_of_whole_blocks(const Values& terms, DType /*dtype*/) {
  return sum_of_first(terms, terms.size() < 1024 ? terms.size() : terms.size() / 1024 * 1024);
}

// Right if the operand is repeated along leading dimensions only.
void repeat_whole_operand(Call& call) {
  const std::vector<float> own = call.inputs[1]->values();
  std::vector<float> repeated(call.inputs[0]->size());
  for (std::size_t i = 0; i < repeated.size(); ++i) repeated[i] = own[i % own.size()];
  call.inputs[1] = Tensor(Geometry(call.inputs[0]->shape(), DType::f32));
  call.inputs[1]->write(0, repeated);
}

}  // namespace

void add_gradient_broadcast_faults(Catalogue& catalogue) {
  const auto add = [&](const char* name, const char* op, const char* mistake, Kernel kernel) {
    catalogue.faults.push_back({name, op, mistake, "broadcast", {Kind::value}, std::move(kernel)});
  };
  add("broadcast_wraps", "lerp_bw", "indexes a broadcast operand modulo its size",
      with_call(repeat_whole_operand));
  add("sum_overwrites", "addcmul_bw", "stores each term of a broadcast sum over the last",
      summing_by([](const Values& terms, DType /*dtype*/) { return terms.back(); }));
  add("sum_is_mean", "where_bw", "averages the terms of a broadcast sum",
      summing_by(mean_of_terms));
  add("sum_in_16_bits", "addcmul_bw", "accumulates a broadcast sum in the output's type",
      summing_by(sum_in_output_type));
  add("sum_drops_tail", "addcmul_bw", "sums whole blocks of 1024 terms only",
      summing_by(sum_of_whole_blocks));
}

}  // namespace opsweep::faults
