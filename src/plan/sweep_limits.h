#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "ops/sweep_space.h"

/// The sizes and numbers at which kernels change path or break.
namespace opsweep {

/// Ascending.
std::span<const std::int64_t> sizes_of(const SweptDim& dim);

/// Ordinary values for a numeric attribute, of which its operator may allow only some.
std::span<const std::string_view> scalars_of(const Attribute& attribute);
/// Those that f16 or bf16 cannot hold: beyond its range, or whole numbers with too many bits.
std::span<const std::string_view> wide_scalars();

}  // namespace opsweep
