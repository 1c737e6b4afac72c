#include "faults/planted/collective_kernel.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "tensor/codec.h"
#include "tensor/plain_elements.h"

namespace opsweep::faults {
namespace {

class PlainCollective {
 public:
  PlainCollective(const Call& call, const CollectiveSteps& steps)
      : steps_(steps), dtype_(call.inputs[0]->dtype()), bytes_(plain_bytes(dtype_)) {
    if (call.attributes.contains("reduce_type")) {
      reduction_ = to_string(call.attributes.at("reduce_type"));
    }
    for (const std::optional<Tensor>& x : call.inputs) {
      read_plain(*x, 0, x->size(), inputs_.emplace_back(x->size() * bytes_).data());
    }
  }

  void write(const std::vector<test::Labels>& terms, const Tensor& y) const {
    std::vector<std::byte> plain(y.size() * bytes_);
    for (std::int64_t i = 0; i < y.size(); ++i) {
      std::byte* const element = &plain[i * bytes_];
      if (terms[0].items[i].rank == test::Label::kZero) continue;
      std::memcpy(element, at(terms[0].items[i]), bytes_);
      for (const test::Labels& term : std::span(terms).subspan(1)) {
        if (is_integral(dtype_)) reduce_integer(at(term.items[i]), element);
      }
      if (is_integral(dtype_) || (reduction_.empty() && !steps_.distort)) continue;
      for (std::int64_t part = 0; part < part_count(dtype_); ++part) {
        reduce_float(terms, i, part, element);
      }
    }
    if (steps_.repack && is_block_float(dtype_)) {
      repack({reinterpret_cast<float*>(plain.data()), static_cast<std::size_t>(y.size())},
             y.geometry().matrix().width);
    }
    write_plain(y, 0, y.size(), plain.data());
  }

 private:
  [[nodiscard]] const std::byte* at(test::Label label) const {
    return &inputs_[label.rank][label.position * bytes_];
  }

  void reduce_integer(const std::byte* term, std::byte* total) const {
    const std::int64_t a = load_integer(dtype_, total);
    const std::int64_t b = load_integer(dtype_, term);
    std::int64_t result = reduction_ == "min" ? std::min(a, b) : std::max(a, b);
    if (reduction_ == "sum" && dtype_ != DType::boolean) __builtin_add_overflow(a, b, &result);
    store_integer(dtype_, result, total);
  }

  [[nodiscard]] double combine(double a, double b) const {
    if (steps_.combine) {
      if (const auto own = steps_.combine(dtype_, reduction_, a, b)) return *own;
    }
    if (reduction_ == "sum" || std::isnan(a) || std::isnan(b)) return a + b;
    return reduction_ == "min" ? std::min(a, b) : std::max(a, b);
  }

  void reduce_float(const std::vector<test::Labels>& terms, std::int64_t index, std::int64_t part,
                    std::byte* element) const {
    const DType real = plain_type(real_type(dtype_));
    const std::int64_t offset = part * plain_bytes(real);
    double total = 0;
    for (std::size_t i = 0; i < terms.size(); ++i) {
      double term = 0;
      widen_plain(real, at(terms[i].items[index]) + offset, 1, &term);
      total = i == 0 ? term : combine(total, term);
    }
    if (steps_.distort) {
      const std::optional<double> distorted = steps_.distort(dtype_, total);
      if (!distorted) return;
      total = *distorted;
    }
    if (real == DType::f64) {
      std::memcpy(element + offset, &total, sizeof total);
    } else {
      const auto rounded = static_cast<float>(float_format(real).round(total));
      codec_for(real).encode(&rounded, 1, element, part);
    }
  }

  void repack(std::span<float> values, std::int64_t width) const {
    for (std::int64_t first = 0; first < std::ssize(values);) {
      const std::int64_t length = std::min(kBlockElements, width - first % width);
      steps_.repack(dtype_, values.subspan(first, length));
      first += length;
    }
  }

  const CollectiveSteps& steps_;
  DType dtype_;
  std::int64_t bytes_;
  std::string reduction_;
  std::vector<std::vector<std::byte>> inputs_;
};

}  // namespace

void run_plain_collective(Call call, const CollectiveSteps& steps) {
  if (call.outputs[0]->size() == 0) return;
  if (steps.misread) steps.misread(call);
  const PlainCollective kernel(call, steps);
  const test::NaiveCollective model(call.signature->name, call.inputs[0]->shape(), call.attributes);
  for (std::int64_t rank = 0; rank < std::ssize(call.outputs); ++rank) {
    if (!call.outputs[rank]) continue;
    std::vector<test::Labels> terms = model.terms(rank);
    if (steps.misroute) steps.misroute(call, rank, terms);
    kernel.write(terms, *call.outputs[rank]);
  }
}

}  // namespace opsweep::faults
