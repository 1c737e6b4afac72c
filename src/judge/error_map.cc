#include "judge/error_map.h"

#include <cmath>
#include <utility>

namespace opsweep {

void ErrorMap::Samples::add(const Sample& sample) {
  constexpr std::size_t kMostKept = 1 << 20;
  if (seen_++ % step_ != 0) return;
  kept_.push_back(sample);
  if (kept_.size() <= kMostKept) return;
  for (std::size_t i = 0; i <= kMostKept / 2; ++i) kept_[i] = kept_[2 * i];
  kept_.resize(kMostKept / 2 + 1);
  step_ *= 2;
}

ErrorMap::ErrorMap(const Call& call) : outputs(call.outputs.size()) {
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    if (const std::optional<Tensor>& tensor = call.outputs[i]) {
      outputs[i] =
          OutputErrors{call.signature->outputs[i].name, *tensor, std::vector<Mark>(tensor->size()),
                       std::vector<float>(tensor->size())};
    }
  }
}

void ErrorMap::record(std::size_t output, const Sample& sample, std::optional<Kind> fault) {
  OutputErrors& errors = outputs[output].value();
  const double error = std::abs(sample.got - sample.expected);
  if (fault) {
    mark(output, sample.position, Mark::wrong, error / sample.bound);
    if (fault != Kind::unwritten) errors.wrong.add(sample);
  } else if (error > 0 && error <= sample.bound) {
    mark(output, sample.position, Mark::right, error / sample.bound);
    const DType dtype = errors.tensor.dtype();
    if (is_floating(dtype) && error > float_format(dtype).ulp(sample.expected) / 2) {
      errors.misrounded.add(sample);
    }
  }
}

void ErrorMap::mark(std::size_t output, std::int64_t index, Mark mark, double error) {
  OutputErrors& errors = outputs[output].value();
  errors.marks[index] = mark;
  errors.errors[index] = std::isnan(error) ? HUGE_VALF : static_cast<float>(error);
}

void ErrorMap::group(std::size_t output, Grouping grouping) {
  OutputErrors& errors = outputs[output].value();
  if (grouping.is_judged_whole) {
    errors.marks.assign(grouping.count, Mark::right);
    errors.errors.assign(grouping.count, 0);
  }
  errors.grouping = std::move(grouping);
}

}  // namespace opsweep
