#include "plan/draws.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "support/text.h"

namespace opsweep {
namespace {

constexpr std::int64_t kMostTilesPerCore = 1 << 20;

const std::string* find_setting(const Settings& settings, std::string_view key) {
  const auto found = std::ranges::find(settings, key, &Settings::value_type::first);
  return found == settings.end() ? nullptr : &found->second;
}

const std::string& needed(const Settings& settings, std::string_view key) {
  if (const std::string* value = find_setting(settings, key)) return *value;
  throw Error(
      fmt::format("this shape is drawn from '{}'; set that, and name it in draw_per if it "
                  "has several values",
                  key));
}

// Each ordered way of writing `product` with that many factors is equally likely: a prime's powers
// and the borders between factors are shuffled together.
Shape draw_factors(Dice& dice, std::int64_t product, std::int64_t count) {
  Shape factors(count, 1);
  for (std::int64_t prime = 2; product > 1; ++prime) {
    std::int64_t powers = 0;
    for (; product % prime == 0; product /= prime) ++powers;
    for (std::int64_t at = 0; powers > 0;) {
      if (dice.integer(1, powers + count - 1 - at) <= powers) {
        factors[at] *= prime;
        --powers;
      } else {
        ++at;
      }
    }
  }
  return factors;
}

Shape draw_sharded_shape(Dice& dice, std::int64_t tiles, const Settings& settings) {
  const std::int64_t rank = parse_integer(needed(settings, kRankKey));
  const Sharding sharding = parse_sharding(needed(settings, "shard"));
  const Shape grid = parse_dims(needed(settings, "grid"));
  if (rank < 2) throw Error("tiles_per_core needs a rank of 2 or more");
  if (grid.size() != 2 || element_count(grid) < 1 || element_count(grid) > kMaxBuffers) {
    throw Error(fmt::format("tiles_per_core needs a grid of 1 to {} cores", kMaxBuffers));
  }
  if (sharding == Sharding::block) {
    const std::string* orientation = find_setting(settings, "orientation");
    const bool by_rows =
        orientation == nullptr || parse_orientation(*orientation) == Orientation::row_major;
    const Shape shard = draw_factors(dice, tiles, 2);
    Shape shape = draw_factors(dice, shard[0] * kTileSide * grid[by_rows ? 1 : 0], rank - 1);
    shape.push_back(shard[1] * kTileSide * grid[by_rows ? 0 : 1]);
    return shape;
  }
  Shape shape = draw_factors(dice, tiles, rank);
  shape[rank - 2] *= kTileSide * (sharding == Sharding::height ? grid[0] * grid[1] : 1);
  shape[rank - 1] *= kTileSide * (sharding == Sharding::width ? grid[0] * grid[1] : 1);
  return shape;
}

}  // namespace

Generator uniform_generator(double low, double high, std::optional<DType> dtype) {
  const FloatFormat format = float_format(dtype.value_or(DType::f64));
  return [=](Dice& dice, const Settings&) {
    return fmt::format("{}", format.round(low + (high - low) * dice.fraction()));
  };
}

Generator integer_generator(std::string_view key, std::int64_t low, std::int64_t high) {
  const bool is_shape = key == "shape";
  const bool is_pair = bare_key(key) == "grid" || bare_key(key) == "shard_shape";
  return [=](Dice& dice, const Settings& settings) {
    Shape values(is_shape ? parse_integer(needed(settings, kRankKey)) : is_pair ? 2 : 1);
    std::ranges::generate(values, [&] { return dice.integer(low, high); });
    return format_dims(values);
  };
}

Generator choice_generator(std::vector<std::string> choices) {
  return [choices = std::move(choices)](Dice& dice, const Settings&) {
    return choices[dice.integer(0, std::ssize(choices) - 1)];
  };
}

Generator sharded_shape_generator(std::int64_t low, std::int64_t high) {
  if (low < 1 || high > kMostTilesPerCore) {
    throw Error(fmt::format("tiles_per_core must be from 1 to {}", kMostTilesPerCore));
  }
  return [=](Dice& dice, const Settings& settings) {
    return format_dims(draw_sharded_shape(dice, dice.integer(low, high), settings));
  };
}

}  // namespace opsweep
