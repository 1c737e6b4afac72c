#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "ops/call.h"
#include "testing/naive_collectives.h"

namespace opsweep::faults {

/// The steps of a plain collective in which a fault may meddle. With none set it is the control.
struct CollectiveSteps {
  /// Changes the call as the kernel understands it.
  std::function<void(Call&)> misread;
  /// Changes where the terms of a rank's y come from.
  std::function<void(const Call&, std::int64_t rank, std::vector<test::Labels>& terms)> misroute;
  /// May replace one step of a reduction of floats, which are held as f64.
  std::function<std::optional<double>(DType, std::string_view reduction, double total, double term)>
      combine;
  /// May replace one real part of a float that is moved.
  std::function<std::optional<double>(DType, double)> distort;
  /// Changes the values of a y of block floats before they are packed.
  std::function<void(DType, std::span<float> block)> repack;
};

void run_plain_collective(Call call, const CollectiveSteps& steps);

}  // namespace opsweep::faults
