// From its lowest address, a byte of a lies a sum of index times stride further on. From its
// highest address, a byte of b lies such a sum further back. They meet if both sums add up to the
// distance between those two addresses.

#include "tensor/overlap.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <map>
#include <vector>

namespace opsweep {
namespace {

constexpr std::int64_t kMostOverlapTrials = 1 << 22;

// The largest index of each stride in bytes, longest stride first.
using IndexLimits = std::map<std::int64_t, std::int64_t, std::greater<>>;

// Returns how far the tensor's last byte lies from its first.
std::int64_t add_index_limits(const Tensor& tensor, IndexLimits& limits) {
  const std::int64_t width = element_bits(tensor.dtype()) / 8;
  std::int64_t span = width - 1;
  limits[1] += width - 1;
  for (std::size_t d = 0; d < tensor.shape().size(); ++d) {
    const std::int64_t last = tensor.shape()[d] - 1;
    if (last == 0 || tensor.geometry().strides()[d] == 0) continue;
    const std::int64_t stride = std::abs(tensor.geometry().strides()[d]) * width;
    limits[stride] += last;
    span += last * stride;
  }
  return span;
}

class IndexSearch {
 public:
  explicit IndexSearch(const IndexLimits& limits) {
    for (const auto& [stride, last] : limits) {
      if (last > 0) axes_.push_back({stride, last, stride * last});
    }
    for (std::size_t i = axes_.size(); i-- > 1;) axes_[i - 1].reach += axes_[i].reach;
  }

  // Whether indices of the axes from `first` on give this sum.
  bool reaches(std::int64_t sum, std::size_t first = 0) {
    if (first == axes_.size()) return sum == 0;
    const Axis& axis = axes_[first];
    const std::int64_t later = axis.reach - axis.stride * axis.last;
    for (std::int64_t index = std::min(axis.last, sum / axis.stride);
         index >= 0 && sum - index * axis.stride <= later; --index) {
      if (++trials_ > kMostOverlapTrials || reaches(sum - index * axis.stride, first + 1)) {
        return true;
      }
    }
    return false;
  }

 private:
  struct Axis {
    std::int64_t stride;
    std::int64_t last;
    // The largest sum of this axis and the later ones.
    std::int64_t reach;
  };
  std::vector<Axis> axes_;
  std::int64_t trials_ = 0;
};

}  // namespace

bool elements_overlap(const Tensor& a, const Tensor& b) {
  if (a.size() == 0 || b.size() == 0) return false;
  IndexLimits limits;
  add_index_limits(a, limits);
  const std::int64_t span_of_b = add_index_limits(b, limits);
  const auto address = [](const Tensor& tensor) {
    return reinterpret_cast<std::intptr_t>(tensor.buffer(0).data());
  };
  const std::int64_t distance = address(b) + span_of_b - address(a);
  return distance >= 0 && IndexSearch(limits).reaches(distance);
}

}  // namespace opsweep
