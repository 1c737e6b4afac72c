#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "plan/suite.h"

/// The ways in which a sweep file can draw a value.
namespace opsweep {

using Generator = decltype(Drawn::draw);

/// Rounded to `dtype`, if one is given.
Generator uniform_generator(double low, double high, std::optional<DType> dtype);

/// One integer; two for a grid or a shard shape; `rank` of them for a shape.
Generator integer_generator(std::string_view key, std::int64_t low, std::int64_t high);

Generator choice_generator(std::vector<std::string> choices);

/// A shape of `rank` dimensions that gives each core of `grid` from `low` to `high` tiles under the
/// case's `shard` and `orientation`. Block-sharded heights need not be whole tiles.
Generator sharded_shape_generator(std::int64_t low, std::int64_t high);

}  // namespace opsweep
