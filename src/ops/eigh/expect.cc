// Judges an eigensolver by the properties of its results. docs/operators/eigh.md derives each
// bound.

#include <fmt/format.h>

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "judge/judge.h"
#include "ops/eigh/operators.h"
#include "ops/eigh/spectrum.h"
#include "ops/eigh/vector_errors.h"

namespace opsweep::eigh {
namespace {

// The threshold of LAPACK's own tests, and the largest order that they try.
constexpr Wide kLapackLimit = 60;
constexpr Wide kLapackOrder = 20;
// The limit of JAX's tiny-norm test.
constexpr Wide kFrobeniusLimit = 80;

constexpr const char* kValueNorm = "error of w";

bool is_nan(ExactValue z) { return std::isnan(z.real()) || std::isnan(z.imag()); }
bool is_finite(ExactValue z) { return std::isfinite(z.real()) && std::isfinite(z.imag()); }

// One matrix's share of an output: w, or v with one vector after another.
struct Results {
  const char* name;
  std::vector<ExactValue> values;
};

// Checks the properties of one matrix's results.
class MatrixRule {
 public:
  MatrixRule(const Arguments& args, std::int64_t index, Judge& judge)
      : args_(args),
        judge_(judge),
        is_strict_(judge.criteria().profile == Profile::strict),
        format_(float_format(args.a.dtype())),
        index_(index),
        place_(unravel(index, {args.a.shape().begin(), args.a.shape().end() - 2})),
        a_(args, index) {
    read_results(index);
    const bool flushes = judge.criteria().flushes(real_type(args.a.dtype()));
    underflow_ = flushes ? a_.subnormal_norm + format_.min_normal
                         : Wide{format_.min_normal} * format_.epsilon() / 2;
  }

  void judge() && {
    a_.is_finite ? judge_finite() : judge_non_finite();
    mark_outputs();
    judge_.add_group(args_.batch, "matrices", fault_, is_skipped_);
  }

 private:
  // Vectors cannot be right beside wrong eigenvalues.
  void mark_outputs() const {
    const double norm = a_.has_nan     ? NAN
                        : a_.is_finite ? static_cast<double>(std::min<Wide>(a_.one_norm, DBL_MAX))
                                       : HUGE_VAL;
    for (std::size_t i = 0; i < (args_.v ? 2 : 1); ++i) {
      OutputJudge* const output = judge_.output(i);
      if (output == nullptr || output->errors() == nullptr) continue;
      using enum ErrorMap::Mark;
      const bool is_wrong = i == 0 ? has_wrong_values_ : fault_.has_value();
      output->mark(index_,
                   is_wrong      ? wrong
                   : is_skipped_ ? skipped
                                 : right,
                   i == 0 ? value_error_ : worst_error_);
      output->errors()->grouping.value().traits[0].values.push_back(norm);
    }
  }

  void sample_values(const std::vector<Wide>& values, const std::vector<Wide>& truths,
                     Wide bound) const {
    ErrorMap::OutputErrors* const errors = judge_.output(0)->errors();
    for (std::int64_t k = 0; k < args_.count() && errors != nullptr; ++k) {
      if (std::abs(values[k] - truths[k]) <= bound) continue;
      errors->wrong.add({index_ * args_.count() + k, w_.values[k].real(),
                         static_cast<double>(truths[k]), static_cast<double>(bound)});
    }
  }

  // Only for an output that is wanted.
  [[nodiscard]] bool is_poison(const Results& results, ExactValue z) const {
    const PoisonTest& poison = judge_.output(&results == &w_ ? 0 : 1)->poison();
    const double real = z.real();
    return poison.value() ? poison.matches(static_cast<float>(real))
                          : poison.matches(reinterpret_cast<const std::byte*>(&real));
  }

  void read_results(std::int64_t index) {
    const std::int64_t count = args_.count();
    if (args_.w) {
      w_.values.resize(count);
      read_exact(*args_.w, index * count, w_.values);
    }
    if (!args_.v) return;
    std::vector<ExactValue> rows(a_.n * count);
    read_exact(*args_.v, index * a_.n * count, rows);
    v_.values.reserve(rows.size());
    for (std::int64_t k = 0; k < count; ++k) {
      for (std::int64_t i = 0; i < a_.n; ++i) v_.values.push_back(rows[i * count + k]);
    }
  }

  void judge_non_finite() {
    for (const Results* results : {&w_, &v_}) {
      // Where the poison is NaN, it cannot be told from the right answer.
      refuse(*results, Kind::unwritten,
             [&](ExactValue z) { return !is_nan(z) && is_poison(*results, z); });
    }
    if (is_strict_) {
      for (const Results* results : {&w_, &v_}) {
        refuse(*results, Kind::special, [](ExactValue z) { return !is_nan(z); });
      }
      return;
    }
    const Results& lead = args_.w ? w_ : v_;
    const auto warns = [&](ExactValue z) { return a_.has_nan ? is_nan(z) : !is_finite(z); };
    if (std::ranges::any_of(lead.values, warns)) return;
    fail(Kind::special, HUGE_VAL, fmt::format("{} holds no NaN", lead.name));
    show(
        {lead.name, index_of(lead, 0), {}, lead.values[0].real(), NAN, 0, HUGE_VAL, Kind::special});
  }

  void judge_finite() {
    const Spectrum spectrum(a_, format_.epsilon());
    const auto n = static_cast<Wide>(a_.n);
    const Wide unit = format_.epsilon() * std::max<Wide>(spectrum.radius(), format_.min_normal);
    const Wide bound = kLapackLimit * std::max<Wide>(1, n / kLapackOrder) * unit + underflow_;
    std::vector<Wide> truths;
    for (std::int64_t k = 0; k < args_.count(); ++k) {
      const auto guess = args_.w ? std::optional(w_.values[k].real()) : std::nullopt;
      truths.push_back(spectrum.at(args_.first + k, guess));
      if (guess) judge_.output(0)->moments().add(*guess, static_cast<double>(truths.back()));
    }
    const std::vector<Wide> values = claimed_values(truths, bound);
    check_finite(values, truths, bound);
    if (fault_) return;
    if (args_.w) sample_values(values, truths, bound);
    if (args_.w) check_values(values, truths, unit, bound);
    if (args_.v) check_vectors(values);
    if (args_.w && is_strict_) check_value_norm(values, truths);
    is_skipped_ = !fault_ && spectrum.radius() > 0 && bound >= spectrum.radius();
  }

  // The backend's eigenvalues. The true one stands in for one that is not wanted, and for an
  // infinity where a value within the bound overflows.
  [[nodiscard]] std::vector<Wide> claimed_values(const std::vector<Wide>& truths,
                                                 Wide bound) const {
    std::vector<Wide> values = truths;
    for (std::size_t k = 0; k < w_.values.size(); ++k) {
      const double got = w_.values[k].real();
      const Wide reach = (got > 0 ? truths[k] : -truths[k]) + bound;
      if (!(std::isinf(got) && reach > format_.max_finite)) values[k] = got;
    }
    return values;
  }

  void check_finite(const std::vector<Wide>& values, const std::vector<Wide>& truths, Wide bound) {
    // Beyond these norms the squares of entries leave the type's range, and LAPACK scales.
    const Wide least = std::sqrt(format_.min_normal / format_.epsilon());
    const bool is_extreme = a_.one_norm > 1 / least || (a_.one_norm < least && a_.one_norm > 0);
    const Kind kind = is_extreme ? Kind::range : Kind::special;
    for (std::size_t k = 0; k < w_.values.size() && !fault_; ++k) {
      const bool is_unwritten =
          is_poison(w_, w_.values[k]) && !(std::abs(values[k] - truths[k]) <= bound);
      if (is_unwritten || !std::isfinite(values[k])) {
        refuse_element(w_, static_cast<std::int64_t>(k), is_unwritten ? Kind::unwritten : kind,
                       static_cast<double>(truths[k]));
      }
    }
    refuse(v_, Kind::unwritten, [&](ExactValue z) { return is_poison(v_, z); });
    refuse(v_, kind, [](ExactValue z) { return !is_finite(z); });
  }

  void check_values(const std::vector<Wide>& values, const std::vector<Wide>& truths, Wide unit,
                    Wide bound) {
    const auto drop =
        std::ranges::is_sorted_until(w_.values, {}, [](ExactValue z) { return z.real(); });
    if (drop != w_.values.end()) {
      const std::int64_t k = drop - w_.values.begin();
      fail(Kind::value, HUGE_VAL,
           fmt::format("w is not in ascending order: w[{}] is {}, after {}", k, text_of(*drop),
                       text_of(*(drop - 1))));
      show({"w",
            index_of(w_, k),
            {},
            drop->real(),
            static_cast<double>(truths[k]),
            0,
            HUGE_VAL,
            Kind::value});
    }
    std::int64_t worst = 0;
    const auto error = [&](std::int64_t k) { return std::abs(values[k] - truths[k]); };
    for (std::int64_t k = 1; k < args_.count(); ++k) worst = error(k) > error(worst) ? k : worst;
    Element element{"w",
                    index_of(w_, worst),
                    {},
                    w_.values[worst].real(),
                    static_cast<double>(truths[worst]),
                    static_cast<double>(bound),
                    static_cast<double>(error(worst) / bound)};
    if (element.ratio > 1) {
      element.fault = Kind::value;
      fail(Kind::value, element.ratio,
           fmt::format("eigenvalue {} is {}, expected {}: off by {:.4g} eps |A|_2, limit {:.4g}",
                       args_.first + worst, text_of(element.got), text_of(element.expected),
                       error(worst) / unit, bound / unit));
    }
    show(std::move(element));
  }

  void check_value_norm(const std::vector<Wide>& values, const std::vector<Wide>& truths) {
    Wide squares = 0;
    for (std::size_t k = 0; k < values.size(); ++k)
      squares += (values[k] - truths[k]) * (values[k] - truths[k]);
    check_frobenius("eigenvalue error |w - true|_2", kValueNorm, std::sqrt(squares));
  }

  void check_vectors(const std::vector<Wide>& values) {
    const auto n = static_cast<Wide>(a_.n);
    const ErrorNorms errors = residual(a_, v_.values, values);
    const Wide unit = n * format_.epsilon() * std::max<Wide>(a_.one_norm, format_.min_normal);
    check_norm({"residual |AV - VW|_1", "residual", "n eps |A|_1", errors.worst_column},
               errors.one_norm, unit, kLapackLimit * unit + std::sqrt(n) * underflow_);
    const ErrorNorms overlaps = orthogonality(a_, v_.values);
    check_norm(
        {"loss of orthogonality |V'V - I|_1", "orthogonality", "n eps", overlaps.worst_column},
        overlaps.one_norm, n * format_.epsilon(), kLapackLimit * n * format_.epsilon());
    if (is_strict_)
      check_frobenius("residual |AV - VW|_F", "Frobenius residual", errors.frobenius_norm);
  }

  void check_frobenius(const char* property, const char* label, Wide error) {
    const Wide unit = format_.epsilon() * a_.frobenius_norm;
    check_norm({property, label, "eps |A|_F"}, error, unit,
               kFrobeniusLimit * unit + std::sqrt(static_cast<Wide>(args_.count())) * underflow_);
  }

  struct Norm {
    const char* property;
    const char* label;
    const char* unit;
    std::optional<std::int64_t> column;
  };

  // Norms are shown in their units, in which the limits are stated and nothing overflows.
  void check_norm(const Norm& norm, Wide error, Wide unit, Wide bound) {
    if (unit == 0) unit = bound;
    Element element{norm.label,
                    place_,
                    {},
                    static_cast<double>(error / unit),
                    0,
                    static_cast<double>(bound / unit),
                    static_cast<double>(error / bound)};
    if (norm.column) element.index.push_back(*norm.column);
    if (!(element.ratio <= 1)) {
      element.fault = Kind::value;
      fail(Kind::value, element.ratio,
           fmt::format("the {} is {:.4g} {}, limit {:.4g}", norm.property, element.got, norm.unit,
                       element.bound));
    }
    show(std::move(element));
  }

  template <class Predicate>
  void refuse(const Results& results, Kind kind, const Predicate& is_wrong) {
    const auto found = std::ranges::find_if(results.values, is_wrong);
    if (found == results.values.end() || fault_) return;
    refuse_element(results, found - results.values.begin(), kind, a_.is_finite ? 0 : NAN);
  }

  void refuse_element(const Results& results, std::int64_t position, Kind kind, double expected) {
    const ExactValue got = results.values[position];
    const Shape index = index_of(results, position);
    const std::string what =
        kind == Kind::unwritten
            ? "was not written"
            : fmt::format(
                  "is {}{}",
                  format_exact(got, &results == &w_ ? real_type(args_.a.dtype()) : args_.a.dtype()),
                  a_.is_finite ? "" : ", not NaN");
    fail(kind, HUGE_VAL, fmt::format("{}[{}] {}", results.name, fmt::join(index, ","), what));
    show({results.name, index, {}, got.real(), expected, 0, HUGE_VAL, kind});
  }

  [[nodiscard]] Shape index_of(const Results& results, std::int64_t position) const {
    Shape index = place_;
    if (&results == &v_) index.push_back(position % a_.n);
    index.push_back(&results == &v_ ? position / a_.n : position);
    return index;
  }

  [[nodiscard]] std::string text_of(ExactValue value) const {
    return format_exact(value, real_type(args_.a.dtype()));
  }

  // Only the first broken property counts. Later ones would only echo it.
  void fail(Kind kind, double ratio, const std::string& text) {
    if (fault_) return;
    const std::string matrix = place_.empty() ? "a" : fmt::format("a[{}]", fmt::join(place_, ","));
    const std::string trait = a_.is_finite
                                  ? fmt::format("has |A|_1 = {:.3g}", a_.one_norm)
                                  : fmt::format("holds {}", a_.has_nan ? "a NaN" : "an infinity");
    fault_ = {kind, ratio, fmt::format("{} {}, and {}", matrix, trait, text)};
  }

  void show(Element element) {
    worst_error_ = std::max(worst_error_, element.ratio);
    if (element.output == w_.name || element.output == kValueNorm) {
      value_error_ = std::max(value_error_, element.ratio);
      has_wrong_values_ |= element.fault.has_value();
    }
    judge_.show_property(std::move(element));
  }

  const Arguments& args_;
  Judge& judge_;
  bool is_strict_;
  FloatFormat format_;
  std::int64_t index_;
  Shape place_;
  Hermitian a_;
  Results w_{"w"};
  Results v_{"v"};
  /// How far underflow may move an eigenvalue, or the residual of a unit vector.
  Wide underflow_ = 0;
  std::optional<Judge::Violation> fault_;
  bool has_wrong_values_ = false;
  bool is_skipped_ = false;
  // As shares of their bounds.
  double value_error_ = 0;
  double worst_error_ = 0;
};

}  // namespace

void expect(const Call& call, Judge& judge) {
  const WideEnvironment environment;
  const Arguments args(call);
  if (args.count() == 0 || (!args.w && !args.v)) return;
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    OutputJudge* const output = judge.output(i);
    if (output == nullptr || output->errors() == nullptr) continue;
    const std::int64_t stride = args.count() * (i == 0 ? 1 : args.n);
    output->group({"matrix", "matrices", stride, args.batch, true, {{"|A|_1"}}});
  }
  for (std::int64_t index = 0; index < args.batch && !judge.is_settled(); ++index) {
    MatrixRule(args, index, judge).judge();
  }
}

}  // namespace opsweep::eigh
