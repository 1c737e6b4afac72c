#pragma once

#include <algorithm>
#include <cstdint>

#include "opsweep/shape.h"

namespace opsweep::cpu {

/// Maps row-major positions in a box to those in the tensor around it.
class BoxRuns {
 public:
  BoxRuns(const Shape& shape, const Shape& corner, const Shape& extent) {
    std::int64_t step = 1;
    for (std::size_t d = shape.size(); d-- > 0;) {
      start_ += corner[d] * step;
      if (outer_.empty() && step == run_) {
        run_ *= extent[d];
      } else if (extent[d] > 1) {
        outer_.push_back({extent[d], step});
      }
      step *= shape[d];
    }
  }

  [[nodiscard]] std::int64_t position_of(std::int64_t within) const {
    std::int64_t position = start_ + within % run_;
    within /= run_;
    for (const auto [size, step] : outer_) {
      position += within % size * step;
      within /= size;
    }
    return position;
  }

  /// Calls `visit(position, length, done)` for runs that cover `count` elements from `first`.
  template <class Visit>
  void for_each(std::int64_t first, std::int64_t count, const Visit& visit) const {
    for (std::int64_t done = 0; done < count;) {
      const std::int64_t length = std::min(run_ - (first + done) % run_, count - done);
      visit(position_of(first + done), length, done);
      done += length;
    }
  }

 private:
  struct Dimension {
    std::int64_t size;
    std::int64_t step;
  };

  std::int64_t start_ = 0;
  std::int64_t run_ = 1;
  std::vector<Dimension> outer_;  // innermost first
};

}  // namespace opsweep::cpu
