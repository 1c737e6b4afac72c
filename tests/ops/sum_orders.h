#pragma once

#include <map>
#include <numeric>

#include "testing/calls.h"

/// Sound ways to sum in f32, and terms that are hard on them.
namespace opsweep::test {

using Sum = float (*)(std::span<const float>);

inline float in_sequence(std::span<const float> terms) {
  return std::accumulate(terms.begin(), terms.end(), 0.0F);
}

inline float in_reverse(std::span<const float> terms) {
  return std::accumulate(terms.rbegin(), terms.rend(), 0.0F);
}

inline float in_pairs(std::span<const float> terms) {
  if (terms.size() == 1) return terms[0];
  return in_pairs(terms.first(terms.size() / 2)) + in_pairs(terms.subspan(terms.size() / 2));
}

inline float in_two_lanes(std::span<const float> terms) {
  std::array<float, 2> lanes{};
  for (std::size_t i = 0; i < terms.size(); ++i) lanes[i % 2] += terms[i];
  return lanes[0] + lanes[1];
}

template <class Add>
float in_blocks_of(std::size_t length, std::span<const float> terms, const Add& add) {
  float sum = 0;
  for (std::size_t i = 0; i < terms.size(); i += length) {
    sum = add(sum, in_sequence(terms.subspan(i, std::min(length, terms.size() - i))));
  }
  return sum;
}

inline float in_blocks(std::span<const float> terms) { return in_blocks_of(4, terms, std::plus()); }

/// As a kernel that applies a factor before it sums.
inline float scaled_first(std::span<const float> terms) {
  Floats scaled(terms.begin(), terms.end());
  for (float& term : scaled) term *= 0.7F;
  return in_sequence(scaled) / 0.7F;
}

/// It truncates its accumulator after every 16 terms.
inline float by_matrix_unit(std::span<const float> terms) {
  return in_blocks_of(16, terms, [](float sum, float block) {
    const double exact = double{sum} + block;
    const auto nearest = static_cast<float>(exact);
    return std::abs(nearest) > std::abs(exact) ? std::nextafter(nearest, 0.0F) : nearest;
  });
}

inline constexpr std::array<std::pair<const char*, Sum>, 6> kOrders{{{"sequence", in_sequence},
                                                                     {"reverse", in_reverse},
                                                                     {"pairs", in_pairs},
                                                                     {"lanes", in_two_lanes},
                                                                     {"blocks", in_blocks},
                                                                     {"scaled", scaled_first}}};

inline std::map<std::string, Floats> sorts_of_terms(std::int64_t count) {
  Random random(5);
  std::map<std::string, Floats> sorts{
      {"zero mean", uniform(count, -1, 1, random)},
      {"one sign", uniform(count, 0, 1, random)},
      {"offset", uniform(count, 100, 100.25, random)},
      {"offset in bf16", vector_of(uniform(count, 99, 101, random), DType::bf16).values()},
      {"constant", Floats(count, 0.1F)},
      {"ramp", uniform(count, -1, 1.1, random)},
      {"periodic", Floats(count, 1.1F)},
      {"lost beside the last", uniform(count, 0, 0.02, random)}};
  std::ranges::sort(sorts["ramp"]);
  for (std::int64_t i = 1; i < count; i += 2) sorts["periodic"][i] = -0.9F;
  sorts["lost beside the last"].back() = 1e6;
  return sorts;
}

}  // namespace opsweep::test
