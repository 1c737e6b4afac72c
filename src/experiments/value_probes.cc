#include "experiments/value_probes.h"

#include <algorithm>
#include <cmath>

#include "shrink/values.h"

namespace opsweep::experiments {
namespace {

using Numbers = std::vector<double>;

constexpr int kRungs = 16;
constexpr std::size_t kMostMoved = 5;

// From one value to the other: in equal ratios if they are far apart, and otherwise in equal steps.
Numbers ladder(double from, double to) {
  const bool is_geometric = to / from > 4 || (to / from > 0 && to / from < 0.25);
  Numbers rungs;
  for (int i = 0; i <= kRungs; ++i) {
    const double share = static_cast<double>(i) / kRungs;
    rungs.push_back(is_geometric && from != 0 ? from * std::pow(to / from, share)
                                              : std::lerp(from, to, share));
  }
  return rungs;
}

class ValueProbe {
 public:
  ValueProbe(Laboratory& laboratory, const Case& specimen, const ValueRange& range)
      : laboratory_(laboratory), specimen_(specimen), range_(range) {
    for (const std::optional<Operand>& input : specimen.inputs) {
      if (input && input->name == range.input) dtype_ = input->geometry.dtype();
    }
    for (const ValueSpan& span : range.wrong) {
      for (const double end : {span.low, span.high}) {
        if (std::isfinite(end) && fits(end)) ends_.push_back(end);
      }
    }
  }

  std::optional<Case> run() && {
    if (!is_floating(dtype_)) return specimen_;
    for (const Term& term : range_.terms) {
      if (term.relation >= Relation::less) try_limit(term);
    }
    try_far_values();
    try_values(spread(range_.right));
    Trial moved = try_values(spread(wrong_values()));
    if (moved.passes()) return std::nullopt;
    return moved.fails() ? std::move(moved.subject).value() : specimen_;
  }

 private:
  [[nodiscard]] FloatFormat format() const {
    return float_format(is_floating(dtype_) && dtype_ != DType::f64 ? dtype_ : DType::f32);
  }

  [[nodiscard]] bool fits(double value) const {
    return !std::isfinite(value) || std::abs(value) <= format().max_finite;
  }

  // An odd number of them, so that each value comes up in every lane of a vector.
  Trial try_values(Numbers values) {
    std::erase_if(values, [&](double value) { return !fits(value); });
    if (values.empty()) return {};
    for (double& value : values) value = format().round(value);
    if (values.size() % 2 == 0) values.push_back(values[0]);
    return laboratory_.run(shrinking::with_values(specimen_, range_.input, values));
  }

  static Numbers spread(Numbers values) {
    const bool has_nan = std::erase_if(values, [](double v) { return std::isnan(v); }) > 0;
    std::ranges::sort(values);
    values.erase(std::unique(values.begin(), values.end()), values.end());
    Numbers kept(has_nan ? 1 : 0, NAN);
    const std::size_t count = std::min(values.size(), kMostMoved);
    for (std::size_t i = 0; i < count; ++i)
      kept.push_back(values[(2 * i + 1) * values.size() / (2 * count)]);
    return kept;
  }

  // From the middle of each span, since the error may fade towards its ends.
  [[nodiscard]] Numbers wrong_values() const {
    Numbers values;
    for (const auto [low, high] : range_.wrong) {
      if (low < high) {
        const Numbers rungs = ladder(low, high);
        values.insert(values.end(), {rungs[kRungs / 4], rungs[kRungs / 2], rungs[3 * kRungs / 4]});
      } else {
        values.push_back(low);
      }
    }
    std::erase_if(values, [&](double value) { return !fits(value); });
    return values;
  }

  // The limit itself, which says whether it belongs to the range, and the gap around it.
  void try_limit(const Term& term) {
    const double limit = term.values.at(0).number;
    const bool is_magnitude = term.fact.name == kElementMagnitude;
    const auto nearest_of = [&](const Numbers& values, bool is_inside) {
      double nearest = HUGE_VAL;
      for (const double value : values) {
        const double measure = is_magnitude ? std::abs(value) : value;
        if (term.holds_at(value) == is_inside &&
            std::abs(measure - limit) < std::abs(nearest - limit)) {
          nearest = measure;
        }
      }
      return nearest;
    };
    const double wrong = nearest_of(ends_, true);
    const double right = nearest_of(range_.right, false);
    if (std::isinf(wrong) || std::isinf(right)) return;
    Numbers values = ladder(wrong, right);
    values.push_back(limit);
    std::ranges::copy(spread(wrong_values()), std::back_inserter(values));
    try_values(values);
  }

  // Further out, further in, and of the other sign.
  void try_far_values() {
    if (ends_.empty()) return;
    const auto magnitude = [](double value) { return std::abs(value); };
    const auto [inner, outer] = std::ranges::minmax(ends_, {}, magnitude);
    Numbers values = spread(wrong_values());
    for (const double factor : {1.01, 1.25, 2.0, 16.0, 0x1p12, 0x1p24, 0x1p48, 0x1p96}) {
      values.insert(values.end(), {outer == 0 ? 1 / factor : outer * factor, inner / factor});
    }
    for (const double value : spread(wrong_values())) values.push_back(-value);
    try_values(values);
  }

  Laboratory& laboratory_;
  const Case& specimen_;
  const ValueRange& range_;
  DType dtype_ = DType::boolean;
  /// Of the spans of wrong values, as far as they are finite in that type.
  Numbers ends_;
};

}  // namespace

std::optional<Case> probe_values(Laboratory& laboratory, const Case& specimen,
                                 const ValueRange& range) {
  return ValueProbe(laboratory, specimen, range).run();
}

}  // namespace opsweep::experiments
