#pragma once

#include <cstdint>
#include <span>

namespace opsweep::elementwise {

/// Lists the place of every value, those with their sign bit set first. Many formulas branch on
/// the sign, which the processor cannot foresee in random input.
void order_by_sign(std::span<const float> values, std::span<std::int32_t> places);

}  // namespace opsweep::elementwise
