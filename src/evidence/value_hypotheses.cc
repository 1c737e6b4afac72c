#include "evidence/value_hypotheses.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

namespace opsweep::evidence {
namespace {

using Sample = Survey::Sample;
using std::abs;

// Leaves room for overflow, and for the odd special value.
constexpr double kLeastFit = 0.95;
// Any one element fits some factor, and two may by luck.
constexpr std::size_t kLeastDistinct = 3;
// Half of all misrounded results are truncated, so this many agree by luck once in 65,536 times.
constexpr std::size_t kLeastTruncated = 16;

constexpr std::size_t kEnoughForMedian = 1024;

bool is_same(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

double median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

// The finite ones among `measure(sample)`, for an even share of the samples that is enough for a
// median.
template <class Measure>
std::vector<double> measured(const Suspects& suspects, const Measure& measure) {
  std::vector<double> values;
  const std::vector<Sample>& samples = suspects.samples.kept();
  for (std::size_t i = 0; i < samples.size(); i += (samples.size() / kEnoughForMedian) | 1) {
    if (const double value = measure(samples[i]); std::isfinite(value)) values.push_back(value);
  }
  return values;
}

template <class Field>
bool has_distinct(const Suspects& suspects, Field field, std::size_t count) {
  std::set<double> seen;
  return std::ranges::any_of(suspects.samples.kept(), [&](const Sample& sample) {
    if (std::isfinite(sample.*field)) seen.insert(sample.*field);
    return seen.size() >= count;
  });
}

std::optional<Finding> if_enough_fit(const Suspects& suspects, Finding finding,
                                     std::int64_t fitting, double least_share) {
  const std::int64_t all = std::ssize(suspects.samples.kept());
  if (fitting == 0 || static_cast<double>(fitting) < least_share * static_cast<double>(all)) {
    return std::nullopt;
  }
  finding.topic = Topic::hypothesis;
  finding.split = suspects.are_wrong ? Split{fitting, 0, all - fitting, 0}
                                     : Split{0, fitting, 0, all - fitting};
  return finding;
}

template <class Fits>
std::optional<Finding> if_it_fits(const Suspects& suspects, Finding finding, double least_share,
                                  const Fits& fits) {
  std::int64_t fitting = std::ssize(suspects.samples.kept());
  const double needed = least_share * static_cast<double>(fitting);
  for (const Sample& sample : suspects.samples.kept()) {
    if (!fits(sample) && static_cast<double>(--fitting) < needed) break;
  }
  return if_enough_fit(suspects, std::move(finding), fitting, least_share);
}

// Integers have no rounding.
double ulp_in(DType dtype, double value) {
  return is_floating(real_type(dtype)) ? float_format(dtype).ulp(value) : 0;
}

double rounded_to(DType dtype, double value) {
  return is_floating(real_type(dtype)) && !is_block_float(dtype) ? float_format(dtype).round(value)
                                                                 : value;
}

std::optional<Finding> find_truncation(const Suspects& suspects) {
  if (!is_floating(suspects.dtype) || !has_distinct(suspects, &Sample::expected, kLeastTruncated)) {
    return std::nullopt;
  }
  return if_it_fits(
      suspects, {.label = "truncation", .claim = "results are truncated toward zero, not rounded"},
      kLeastFit, [&](const Sample& s) {
        return s.got == s.expected - std::fmod(s.expected, ulp_in(suspects.dtype, s.expected));
      });
}

// A prediction must meet the bound, and also account for most of the error.
bool predicts(const Suspects& suspects, const Sample& s, double predicted, double factor) {
  const double slack = std::min(s.bound * std::max(1.0, abs(factor)), abs(s.got - s.expected) / 8);
  const double miss = abs(s.got - predicted);
  return miss <= slack || miss <= slack + ulp_in(suspects.dtype, predicted) / 2 ||
         s.got == rounded_to(suspects.dtype, predicted);
}

// With three digits of its distance from 1, or of itself if that is less.
std::string format_factor(double factor) {
  const double lost = std::floor(std::log10(abs(factor))) - std::floor(std::log10(abs(factor - 1)));
  return fmt::format("{:.{}g}", factor, static_cast<int>(std::clamp(lost + 3, 3.0, 17.0)));
}

std::optional<Finding> find_factor(const Suspects& suspects) {
  const auto ratios = measured(suspects, [](const Sample& s) { return s.got / s.expected; });
  if (ratios.empty()) return std::nullopt;
  const double factor = median(ratios);
  if (factor == 0 || factor == 1) return std::nullopt;
  Finding finding{.label = "factor",
                  .claim = "the wrong results are a constant factor times the true ones",
                  .detail = format_factor(factor),
                  .values = {factor}};
  if (finding.detail == "-1") {
    finding = {.label = "negated", .claim = "the wrong results have the opposite sign"};
  }
  return if_it_fits(suspects, finding, kLeastFit, [&](const Sample& s) {
    return predicts(suspects, s, factor * s.expected, factor);
  });
}

std::optional<Finding> find_offset(const Suspects& suspects) {
  const auto differences = measured(suspects, [](const Sample& s) { return s.got - s.expected; });
  if (differences.empty()) return std::nullopt;
  const double offset = median(differences);
  return if_it_fits(suspects,
                    {.label = "offset",
                     .claim = "the wrong results are the true ones plus a constant",
                     .detail = fmt::format("{:.3g}", offset),
                     .values = {offset}},
                    kLeastFit,
                    [&](const Sample& s) { return predicts(suspects, s, s.expected + offset, 1); });
}

// Sorted, the results of a permutation match the true values. So, nearly, do any results that are
// distributed as they are; but those miss by about the root of the sum of squared errors in all.
std::optional<Finding> find_permutation(const Suspects& suspects) {
  constexpr double kLargestMiss = 0.1;
  if (!suspects.are_wrong || !suspects.samples.is_complete()) return std::nullopt;
  std::vector<double> results;
  std::vector<std::pair<double, double>> truths;
  double squares = 0;
  double surplus = 0;
  for (const Sample& s : suspects.samples.kept()) {
    const double truth = rounded_to(suspects.dtype, s.expected);
    if (std::isfinite(s.got)) results.push_back(s.got);
    if (std::isfinite(truth)) truths.emplace_back(truth, s.bound);
    surplus += (std::isfinite(s.got) ? s.got : 0) - (std::isfinite(truth) ? truth : 0);
    if (std::isfinite(s.got - truth)) squares += (s.got - truth) * (s.got - truth);
  }
  if (results.size() != truths.size() || results.size() < 2) return std::nullopt;
  // The miss is at least the surplus, which spares most cases the sorting.
  if (abs(surplus) > kLargestMiss * std::sqrt(squares)) return std::nullopt;
  std::ranges::sort(results);
  std::ranges::sort(truths);
  double miss = 0;
  std::int64_t fitting = std::ssize(suspects.samples.kept()) - std::ssize(results);
  for (std::size_t i = 0; i < results.size(); ++i) {
    const auto [truth, bound] = truths[i];
    miss += abs(results[i] - truth);
    fitting += abs(results[i] - truth) <= bound + ulp_in(suspects.dtype, truth) / 2 ? 1 : 0;
  }
  if (!(squares > 0 && miss <= kLargestMiss * std::sqrt(squares))) return std::nullopt;
  return if_enough_fit(suspects,
                       {.label = "permuted", .claim = "the right values are in the wrong places"},
                       fitting, kLeastFit);
}

}  // namespace

std::optional<Finding> find_blank(const Suspects& suspects, std::span<const Variable> inputs) {
  const std::vector<Sample>& samples = suspects.samples.kept();
  if (samples.empty()) return std::nullopt;
  const double first = samples[0].got;
  const auto is_first = [&](const Sample& s) { return is_same(s.got, first); };
  if (std::ranges::all_of(samples, is_first)) {
    Finding finding{.label = "constant",
                    .claim = "the wrong results all have one value",
                    .detail = fmt::format("{:.9g}", first),
                    .values = {first}};
    if (first == 0) finding = {.label = "zeros", .claim = "the wrong results are zeros"};
    if (std::isnan(first)) finding = {.label = "nans", .claim = "the wrong results are NaN"};
    const bool is_telling = first == 0 || std::isnan(first) ||
                            has_distinct(suspects, &Sample::expected, 2) ||
                            (samples.size() > 1 && samples[0].expected == 0);
    if (is_telling && !std::isinf(first)) return if_it_fits(suspects, finding, 1, is_first);
  }
  if (auto infinite =
          if_it_fits(suspects, {.label = "infinities", .claim = "the wrong results are infinite"},
                     1, [](const Sample& s) { return std::isinf(s.got); })) {
    return infinite;
  }
  if (!has_distinct(suspects, &Sample::got, 2)) return std::nullopt;
  for (const Variable& input : inputs) {
    const auto is_copy = [&](const Sample& s) {
      return is_same(s.got, rounded_to(suspects.dtype, input.values[s.position]));
    };
    if (auto copy = if_it_fits(suspects,
                               {.label = "copy",
                                .subject = input.name,
                                .claim = "the wrong results are copies of " + input.name},
                               1, is_copy)) {
      return copy;
    }
  }
  return std::nullopt;
}

std::optional<Finding> find_distortion(const Suspects& suspects) {
  if (auto truncation = find_truncation(suspects)) return truncation;
  const auto ulps = measured(suspects, [&](const Sample& s) {
    return std::min(abs(s.got - s.expected) / ulp_in(suspects.dtype, s.expected), 1.0);
  });
  // Within a ULP, any rounding in one direction would pass for a factor.
  if (!ulps.empty() && median(ulps) == 1 &&
      has_distinct(suspects, &Sample::expected, kLeastDistinct)) {
    if (auto factor = find_factor(suspects)) return factor;
    if (auto offset = find_offset(suspects)) return offset;
  }
  return find_permutation(suspects);
}

bool looks_rounded_to(const Suspects& suspects, DType narrow) {
  const FloatFormat format = float_format(narrow);
  const auto errors = measured(suspects, [&](const Sample& s) {
    return (s.expected < 0 ? s.expected - s.got : s.got - s.expected) / format.ulp(s.expected);
  });
  if (errors.size() < kLeastDistinct) return false;
  std::vector<double> sizes;
  sizes.reserve(errors.size());
  for (const double error : errors) sizes.push_back(abs(error));
  // One rounding errs by a quarter of a ULP at the median, and a few by not much more.
  if (const double typical = median(sizes); typical < 1.0 / 8 || typical > 1) return false;
  const std::int64_t outward =
      std::ranges::count_if(errors, [](double error) { return error > 0; });
  return 4 * std::min(outward, std::ssize(errors) - outward) >= std::ssize(errors);
}

bool are_values_of(const Suspects& suspects, DType narrow) {
  // One f16 in eight is a bf16 too, so this many are by luck once in 32,768 times.
  constexpr std::size_t kLeastF16 = 5;
  const FloatFormat format = float_format(narrow);
  return has_distinct(suspects, &Sample::got,
                      suspects.dtype == DType::f16 ? kLeastF16 : kLeastDistinct) &&
         std::ranges::all_of(suspects.samples.kept(),
                             [&](const Sample& s) { return is_same(s.got, format.round(s.got)); });
}

}  // namespace opsweep::evidence
