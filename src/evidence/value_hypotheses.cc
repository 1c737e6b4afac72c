#include "evidence/value_hypotheses.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

namespace opsweep::evidence {
namespace {

using Sample = ErrorMap::Sample;
using std::abs;

// The fraction of samples that a hypothesis must fit. The rest may be overflows or special values.
constexpr double kLeastFit = 0.95;
// Any one element fits some factor, and two may by luck.
constexpr std::size_t kLeastDistinct = 3;
// Half of all misrounded results equal the truncated value by chance, so this many all do so once
// in 65,536 times.
constexpr std::size_t kLeastTruncated = 16;

constexpr std::size_t kEnoughForMedian = 1024;

bool is_same(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

double median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

// The finite values of `measure(sample)`, over an evenly spaced subset large enough for a median.
template <class Measure>
std::vector<double> measured(const WrongSamples& wrong, const Measure& measure) {
  std::vector<double> values;
  const std::vector<Sample>& samples = wrong.samples.kept();
  for (std::size_t i = 0; i < samples.size(); i += (samples.size() / kEnoughForMedian) | 1) {
    if (const double value = measure(samples[i]); std::isfinite(value)) values.push_back(value);
  }
  return values;
}

template <class Field>
bool has_distinct(const WrongSamples& wrong, Field field, std::size_t count) {
  std::set<double> seen;
  return std::ranges::any_of(wrong.samples.kept(), [&](const Sample& sample) {
    if (std::isfinite(sample.*field)) seen.insert(sample.*field);
    return seen.size() >= count;
  });
}

std::optional<Finding> if_enough_fit(const WrongSamples& wrong, Finding finding,
                                     std::int64_t fitting, double least_share) {
  const std::int64_t all = std::ssize(wrong.samples.kept());
  if (fitting == 0 || static_cast<double>(fitting) < least_share * static_cast<double>(all)) {
    return std::nullopt;
  }
  finding.topic = Topic::hypothesis;
  finding.split =
      wrong.are_wrong ? Split{fitting, 0, all - fitting, 0} : Split{0, fitting, 0, all - fitting};
  return finding;
}

template <class Fits>
std::optional<Finding> if_it_fits(const WrongSamples& wrong, Finding finding, double least_share,
                                  const Fits& fits) {
  std::int64_t fitting = std::ssize(wrong.samples.kept());
  const double needed = least_share * static_cast<double>(fitting);
  for (const Sample& sample : wrong.samples.kept()) {
    if (!fits(sample) && static_cast<double>(--fitting) < needed) break;
  }
  return if_enough_fit(wrong, std::move(finding), fitting, least_share);
}

// Integers have no rounding.
double ulp_in(DType dtype, double value) {
  return is_floating(real_type(dtype)) ? float_format(dtype).ulp(value) : 0;
}

double rounded_to(DType dtype, double value) {
  return is_floating(real_type(dtype)) && !is_block_float(dtype) ? float_format(dtype).round(value)
                                                                 : value;
}

// Whether the result matches `predicted` within the error bound, and also within a small fraction
// of its actual error.
bool predicts(const WrongSamples& wrong, const Sample& s, double predicted, double factor) {
  const double slack = std::min(s.bound * std::max(1.0, abs(factor)), abs(s.got - s.expected) / 8);
  const double miss = abs(s.got - predicted);
  return miss <= slack || miss <= slack + ulp_in(wrong.dtype, predicted) / 2 ||
         s.got == rounded_to(wrong.dtype, predicted);
}

// Prints three digits of the factor's distance from 1, or of the factor if that is smaller.
std::string format_factor(double factor) {
  const double lost = std::floor(std::log10(abs(factor))) - std::floor(std::log10(abs(factor - 1)));
  return fmt::format("{:.{}g}", factor, static_cast<int>(std::clamp(lost + 3, 3.0, 17.0)));
}

std::optional<Finding> find_factor(const WrongSamples& wrong) {
  const auto ratios = measured(wrong, [](const Sample& s) { return s.got / s.expected; });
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
  return if_it_fits(wrong, finding, kLeastFit, [&](const Sample& s) {
    return predicts(wrong, s, factor * s.expected, factor);
  });
}

std::optional<Finding> find_offset(const WrongSamples& wrong) {
  const auto differences = measured(wrong, [](const Sample& s) { return s.got - s.expected; });
  if (differences.empty()) return std::nullopt;
  const double offset = median(differences);
  return if_it_fits(wrong,
                    {.label = "offset",
                     .claim = "the wrong results are the true ones plus a constant",
                     .detail = fmt::format("{:.3g}", offset),
                     .values = {offset}},
                    kLeastFit,
                    [&](const Sample& s) { return predicts(wrong, s, s.expected + offset, 1); });
}

// If the results are a permutation of the true values, the two match once sorted. Results that only
// have the same distribution come close too, but their total mismatch is about the root of the sum
// of squared errors, so a far smaller mismatch is required.
std::optional<Finding> find_permutation(const WrongSamples& wrong) {
  constexpr double kLargestMiss = 0.1;
  if (!wrong.are_wrong || !wrong.samples.is_complete()) return std::nullopt;
  std::vector<double> results;
  std::vector<std::pair<double, double>> truths;
  double squares = 0;
  double surplus = 0;
  for (const Sample& s : wrong.samples.kept()) {
    const double truth = rounded_to(wrong.dtype, s.expected);
    if (std::isfinite(s.got)) results.push_back(s.got);
    if (std::isfinite(truth)) truths.emplace_back(truth, s.bound);
    surplus += (std::isfinite(s.got) ? s.got : 0) - (std::isfinite(truth) ? truth : 0);
    if (std::isfinite(s.got - truth)) squares += (s.got - truth) * (s.got - truth);
  }
  if (results.size() != truths.size() || results.size() < 2) return std::nullopt;
  // The total mismatch is at least the difference of the two sums, so most cases can skip the sort.
  if (abs(surplus) > kLargestMiss * std::sqrt(squares)) return std::nullopt;
  std::ranges::sort(results);
  std::ranges::sort(truths);
  double miss = 0;
  std::int64_t fitting = std::ssize(wrong.samples.kept()) - std::ssize(results);
  for (std::size_t i = 0; i < results.size(); ++i) {
    const auto [truth, bound] = truths[i];
    miss += abs(results[i] - truth);
    fitting += abs(results[i] - truth) <= bound + ulp_in(wrong.dtype, truth) / 2 ? 1 : 0;
  }
  if (!(squares > 0 && miss <= kLargestMiss * std::sqrt(squares))) return std::nullopt;
  return if_enough_fit(wrong,
                       {.label = "permuted", .claim = "the right values are in the wrong places"},
                       fitting, kLeastFit);
}

}  // namespace

std::optional<Finding> find_blank(const WrongSamples& wrong, std::span<const Variable> inputs) {
  const std::vector<Sample>& samples = wrong.samples.kept();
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
                            has_distinct(wrong, &Sample::expected, 2) ||
                            (samples.size() > 1 && samples[0].expected == 0);
    if (is_telling && !std::isinf(first)) return if_it_fits(wrong, finding, 1, is_first);
  }
  if (auto infinite =
          if_it_fits(wrong, {.label = "infinities", .claim = "the wrong results are infinite"}, 1,
                     [](const Sample& s) { return std::isinf(s.got); })) {
    return infinite;
  }
  if (!has_distinct(wrong, &Sample::got, 2)) return std::nullopt;
  for (const Variable& input : inputs) {
    const auto is_copy = [&](const Sample& s) {
      return is_same(s.got, rounded_to(wrong.dtype, input.values[s.position]));
    };
    if (auto copy = if_it_fits(wrong,
                               {.label = "copy",
                                .subject = input.name,
                                .claim = "the wrong results are copies of " + input.name},
                               1, is_copy)) {
      return copy;
    }
  }
  return std::nullopt;
}

std::optional<Finding> find_truncation(const WrongSamples& wrong) {
  if (!is_floating(wrong.dtype) || !has_distinct(wrong, &Sample::expected, kLeastTruncated)) {
    return std::nullopt;
  }
  return if_it_fits(
      wrong, {.label = "truncation", .claim = "results are truncated toward zero, not rounded"},
      kLeastFit, [&](const Sample& s) {
        return s.got == s.expected - std::fmod(s.expected, ulp_in(wrong.dtype, s.expected));
      });
}

std::optional<Finding> find_distortion(const WrongSamples& wrong) {
  if (auto truncation = find_truncation(wrong)) return truncation;
  const auto ulps = measured(wrong, [&](const Sample& s) {
    return std::min(abs(s.got - s.expected) / ulp_in(wrong.dtype, s.expected), 1.0);
  });
  // Only for errors of a ULP or more. Below that, one-sided rounding would look like a factor.
  if (!ulps.empty() && median(ulps) == 1 &&
      has_distinct(wrong, &Sample::expected, kLeastDistinct)) {
    if (auto factor = find_factor(wrong)) return factor;
    if (auto offset = find_offset(wrong)) return offset;
  }
  return find_permutation(wrong);
}

bool looks_rounded_to(const WrongSamples& wrong, DType narrow) {
  const FloatFormat format = float_format(narrow);
  const auto errors = measured(wrong, [&](const Sample& s) {
    return (s.expected < 0 ? s.expected - s.got : s.got - s.expected) / format.ulp(s.expected);
  });
  if (errors.size() < kLeastDistinct) return false;
  std::vector<double> sizes;
  sizes.reserve(errors.size());
  for (const double error : errors) sizes.push_back(abs(error));
  // One rounding has a median error of a quarter of a ULP, and a few roundings not much more.
  if (const double typical = median(sizes); typical < 1.0 / 8 || typical > 1) return false;
  const std::int64_t outward =
      std::ranges::count_if(errors, [](double error) { return error > 0; });
  return 4 * std::min(outward, std::ssize(errors) - outward) >= std::ssize(errors);
}

bool are_values_of(const WrongSamples& wrong, DType narrow) {
  // One f16 in eight is also a bf16, so this many all are by chance once in 32,768 times.
  constexpr std::size_t kLeastF16 = 5;
  const FloatFormat format = float_format(narrow);
  return has_distinct(wrong, &Sample::got,
                      wrong.dtype == DType::f16 ? kLeastF16 : kLeastDistinct) &&
         std::ranges::all_of(wrong.samples.kept(),
                             [&](const Sample& s) { return is_same(s.got, format.round(s.got)); });
}

}  // namespace opsweep::evidence
