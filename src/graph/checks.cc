#include "graph/checks.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "graph/working_types.h"
#include "tensor/plain_elements.h"

namespace opsweep::graph {
namespace {

// A result that is this much too large must fail, or the case says too little to pass.
constexpr double kProbedScale = 0.1;

Tolerance tolerance_of(const Tensor& result, const Criteria& criteria) {
  // The largest of N normal errors grows as the root of log N, and 8 was measured up to a million.
  const double growth = std::log(static_cast<double>(result.size())) / std::log(1e6);
  const double deviations = kDeviations * std::sqrt(std::max(growth, 1.0));
  if (is_integral(result.dtype())) return {deviations, 0, 0, 0.25};
  // A graph rounds to fp8 itself, and its errors say where that may go either way.
  const FloatFormat format = float_format(node_type(result.dtype()));
  const double flushed = result.dtype() == DType::f64 ? 0x1p-450 : 0x1p-124;
  return {deviations, format.epsilon(), format.min_normal,
          std::max(flushed, criteria.flushes(result.dtype()) ? format.min_normal : 0)};
}

void include(std::optional<Box>& box, const Box& more) { box = box ? box->joined(more) : more; }

// For a sample's last step, which is the store.
Rounding storing(DType dtype) {
  FloatFormat format = float_format(node_type(dtype));
  format.precision = std::min(format.precision, 50);
  return {.rounds = true, .format = format};
}

}  // namespace

void OutputCheck::Sums::add(const Sums& other) {
  errors.add(other.errors);
  special += other.special;
  open += other.open;
  nearest_dx += other.nearest_dx;
  nearest_dd += other.nearest_dd;
  if (other.around_wrong) include(around_wrong, *other.around_wrong);
  std::ranges::transform(dx, other.dx, dx.begin(), std::plus());
  dd.resize(std::max(dd.size(), other.dd.size()));
  std::ranges::transform(other.dd, dd, dd.begin(), std::plus());
}

OutputCheck::OutputCheck(Judge& judge, std::size_t output, Tensor result)
    : judge_(judge),
      books_(*judge.output(output)),
      result_(std::move(result)),
      tolerance_(tolerance_of(books_.tensor(), judge.criteria())) {}

// The variance covers rare events that the samples miss, and they cover errors that are correlated.
const double* OutputCheck::widen_variances(const Dense& truth, std::int64_t count,
                                           Scratch& scratch) {
  double* const variances = scratch.zeros(count);
  for (int plane = kFirstSamplePlane; plane < kPlanesWithSamples; ++plane) {
    for (std::int64_t i = 0; i < count; ++i) {
      const double error = truth[plane][i] - truth[0][i];
      variances[i] += error * error / kSamples;
    }
  }
  for (std::int64_t i = 0; i < count; ++i) {
    const double sampled = !std::isfinite(truth[0][i]) ? 0
                           : variances[i] < HUGE_VAL   ? variances[i]
                                                       : HUGE_VAL;
    variances[i] = std::max(truth[kVariancePlane][i], sampled);
  }
  return variances;
}

void OutputCheck::add_samples(const Dense& truth, const double* precisions, std::int64_t count,
                              Scratch& scratch, Sums& sums) const {
  double* const weights = scratch.take(count);
  compute({Primitive::sqrt, count}, precisions, nullptr, nullptr, weights);
  const Planes errors = Planes::take(scratch, count, kSamples);
  const double* const zeros = scratch.zeros(count);
  double* const x = scratch.take(count);
  for (std::int64_t i = 0; i < count; ++i) x[i] = weights[i] > 0 ? truth[0][i] * weights[i] : 0;
  for (int j = 0; j < kSamples; ++j) {
    double* const d = errors[j];
    std::copy_n(truth[kFirstSamplePlane + j], count, d);
    perturb(storing(books_.tensor().dtype()), count, kFirstSamplePlane + j, mix(~j), truth[0],
            {zeros, zeros}, d);
    for (std::int64_t i = 0; i < count; ++i) d[i] = weights[i] > 0 ? d[i] * weights[i] - x[i] : 0;
    sums.dx[j] = dot(d, x, count);
    for (int other = 0; other < j; ++other) sums.dd.push_back(dot(d, errors[other], count));
  }
  const FloatFormat format = storing(books_.tensor().dtype()).format;
  for (std::int64_t i = 0; i < count; ++i) {
    const double error = (format.round(truth[0][i]) - truth[0][i]) * weights[i];
    if (!std::isfinite(error)) continue;
    sums.nearest_dx += error * x[i];
    sums.nearest_dd += error * error;
  }
}

OutputCheck::Note OutputCheck::rule_on(OutputJudge::Sample sample, Sums& sums) const {
  const auto [position, got, expected, bound] = sample;
  const bool is_open = !(bound < HUGE_VAL);
  // Where an infinity meets another, the order of the operations decides whether NaN comes of it.
  const bool is_other_special = std::isnan(expected) && std::isinf(got);
  const bool is_right =
      is_open || is_other_special || is_within(books_.tensor().dtype(), got, expected, bound);
  if (is_right && !is_open && std::isfinite(got)) return {sample, std::nullopt, false};

  std::array<std::byte, sizeof(double)> plain{};
  if (judge_.criteria().poison) read_plain(books_.tensor(), position, 1, plain.data());
  const bool is_poison = books_.poison().matches(plain.data());
  if (is_right) {
    ++(is_open ? sums.open : sums.special);
    return {sample, std::nullopt, is_open || is_poison};
  }
  return {sample,
          is_poison                 ? Kind::unwritten
          : std::isfinite(expected) ? Kind::value
                                    : Kind::special,
          false};
}

Delivery OutputCheck::check(const Block& block, Scratch& scratch) {
  const Order order(block.box.rank);
  const std::int64_t count = block.box.count();
  const bool has_samples = block.planes == kPlanesWithSamples;
  const Dense truth(block, order, std::max(block.planes, kFirstSamplePlane), scratch);
  const double* const got = Dense(Block::of(result_).within(block.box), order, 1, scratch)[0];
  const double* const variances =
      has_samples ? widen_variances(truth, count, scratch) : truth[kVariancePlane];
  double* const bounds = scratch.take(count);
  double* const precisions = scratch.take(count);
  Sums sums{measure(tolerance_, count, {truth[0], variances}, got, bounds, precisions)};
  if (is_integral(result_.dtype())) {
    // An index or a flag that could be another is not judged.
    sums.errors.vague = static_cast<double>(count - std::count(variances, variances + count, 0.0));
    sums.errors.count = static_cast<double>(count);
  } else if (has_samples) {
    add_samples(truth, precisions, count, scratch, sums);
  }

  const bool wants_all = books_.errors() != nullptr;
  const bool has_suspects = sums.errors.worst > 1 || sums.errors.non_finite > 0;
  const double least_share = wants_all ? 0
                             : judge_.criteria().lists_closest
                                 ? std::min(0.999 * sums.errors.worst, 1.0)
                                 : 1;
  std::vector<Note> notes;
  std::size_t listed = 0;
  for (std::int64_t i = 0; has_suspects || least_share < 1; ++i) {
    i = find_suspect(got, truth[0], bounds, least_share, i, count);
    if (i == count) break;
    const bool is_right = precisions[i] > 0 && std::abs(got[i] - truth[0][i]) <= bounds[i];
    if (is_right && !wants_all && ++listed > Comparison::kWorstKept) continue;
    const double bound = std::isfinite(truth[0][i]) ? bounds[i] : variances[i];
    notes.push_back(
        rule_on({block.box.position_of(i, result_.shape()), got[i], truth[0][i], bound}, sums));
    if (notes.back().fault) include(sums.around_wrong, block.box.element(i));
  }
  return [this, sums = std::move(sums), notes = std::move(notes)] {
    sums_.add(sums);
    for (const auto& [sample, fault, is_skipped] : notes) {
      const double ratio = std::abs(sample.got - sample.expected) / sample.bound;
      if (is_skipped) {
        books_.skip(sample.position);
      } else if (fault || ratio <= 1) {
        books_.record(sample, ratio, fault, [] { return NamedValues(); });
      }
    }
    return !judge_.is_settled();
  };
}

std::string OutputCheck::wrong_part() const {
  const std::optional<Box>& box = sums_.around_wrong;
  if (!box || box->count() == 1 || 2 * box->count() > result_.size()) return {};
  std::vector<std::string> ranges;
  for (std::size_t d = 0; d < box->rank; ++d) {
    const std::int64_t first = box->start[d];
    ranges.push_back(box->size[d] == result_.shape()[d] ? ":"
                     : box->size[d] == 1                ? std::to_string(first)
                                         : fmt::format("{}:{}", first, first + box->size[d]));
  }
  return fmt::format("{}[{}]", books_.name(), fmt::join(ranges, ","));
}

// From 1.5 for many independent errors, to 9 if all elements share one.
double OutputCheck::rms_limit() const {
  const double count = sums_.errors.count;
  double shared = 0;
  for (const double product : sums_.dd) {
    shared += std::pow(product / count, 2) / static_cast<double>(sums_.dd.size());
  }
  // The nearest values have an RMS of up to sqrt(3), if all the true ones lie near ties.
  return std::max(1.5 * std::sqrt(1 + 35 * std::sqrt(std::clamp(shared, 1 / count, 1.0))),
                  std::sqrt(1 + sums_.nearest_dd / count));
}

double OutputCheck::scale_limit() const {
  const double xx = sums_.errors.xx;
  double sampled = 0;
  for (const double dx : sums_.dx) sampled += std::pow(dx / xx, 2) / kSamples;
  // Real rounding leans a little, and so do the last bits of a library's functions.
  const double lean = std::hypot(tolerance_.epsilon / 64, std::min(tolerance_.epsilon, 0x1p-23));
  return kDeviations * std::sqrt(std::max(1 / xx, sampled) + lean * lean);
}

void OutputCheck::conclude(const std::function<double()>& input_size) {
  const ErrorSums& errors = sums_.errors;
  books_.moments() = errors.moments;
  books_.add_error(worst_share_ = errors.worst);
  const std::string& name = books_.name();
  const bool is_real = !is_integral(result_.dtype());
  // What is left of a sum that cancels is the noise of float64, 2^-29 of that of f32.
  const bool is_zero = is_real && errors.clearest < 0x1p-23;
  if (is_real && errors.count > 0) {
    const double rms = std::sqrt(errors.rr / errors.count);
    const double scale = is_zero ? 0 : errors.rx / errors.xx;
    // The nearest values lean too, where all the true ones lie alike between their neighbours.
    const double excess = std::min(std::abs(scale), std::abs(scale - sums_.nearest_dx / errors.xx));
    const double scale_share = is_zero ? 0 : excess / scale_limit();
    worst_share_ = std::max({worst_share_, rms / rms_limit(), scale_share});
    const double rest = std::sqrt(std::max(errors.rr - scale * errors.rx, 0.0) / errors.count);
    if (scale_share > 1 && rest < rms_limit()) pure_scale_ = scale;
    if (scale_share > 1) {
      judge_.fail_whole(
          Kind::bias,
          fmt::format(
              "each element of {} is within its bound, but together they are {:.3g}% too {}, "
              "and rounding explains {:.3g}%",
              name, 100 * std::abs(scale), scale > 0 ? "large" : "small", 100 * scale_limit()));
    } else if (rms > rms_limit()) {
      judge_.fail_whole(
          Kind::value,
          fmt::format(
              "each element of {} is within its bound, but the RMS error is {:.3g} times what "
              "rounding gives, and the limit is {:.3g}",
              name, rms, rms_limit()));
    }
    if (!is_zero) {
      resolution_ = std::min(
          {scale_limit(), 1 / errors.sharpest, rms_limit() / std::sqrt(errors.xx / errors.count)});
    }
  }

  // A bound far above a value near zero still means something if it is small beside the others.
  const bool are_wide =
      errors.vague_squares * errors.moments.count > errors.moments.yy * errors.vague;
  const double vague = is_real && (is_zero || !are_wide) ? 0 : errors.vague;
  if (2 * (sums_.open + vague) > errors.count + sums_.open + sums_.special) {
    judge_.leave_open(fmt::format(
        sums_.open > vague
            ? fmt::runtime("most elements of {} have no error bound: the reference "
                           "overflows, or rounding may take it to a pole")
            : fmt::runtime("rounding could explain nearly any value of most elements of {}"),
        name));
  } else if (resolution_ > kProbedScale) {
    judge_.leave_open(fmt::format("rounding could explain an error of {:.3g}% in all of {}",
                                  100 * *resolution_, name));
  } else if (is_zero && errors.count > 0 &&
             errors.widest > input_size() / 4 + 2 * tolerance_.floor) {
    judge_.leave_open(
        fmt::format("rounding could explain values of {} up to {:.3g}, far above the true ones",
                    name, errors.widest));
  }
}

}  // namespace opsweep::graph
