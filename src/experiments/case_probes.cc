#include "experiments/case_probes.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <map>
#include <set>

#include "experiments/size_probes.h"
#include "shrink/settings.h"
#include "support/text.h"

namespace opsweep::experiments {
namespace {

using shrinking::line_of;
using shrinking::value_of;
using shrinking::with;
using Lines = shrinking::Candidates;

// Of the keys that the cause does not name.
constexpr std::size_t kMostOtherSettings = 16;
constexpr std::size_t kValuesOfNamedKey = 6;
constexpr int kRunsForEachRival = 3;
constexpr int kMostRealSteps = 10;
constexpr std::uint64_t kOtherSeedsTried = 3;

std::set<std::string> differing_keys(const CaseLine& a, const CaseLine& b) {
  std::set<std::string> keys;
  for (const CaseLine* line : {&a, &b}) {
    for (const auto& [key, value] : line->settings) {
      if (value_of(a, key) != value_of(b, key)) keys.insert(key);
    }
  }
  return keys;
}

// Between two numbers of one sign: near their geometric mean, and with as few digits as may be.
double round_between(double a, double b) {
  const double mean = std::copysign(std::sqrt(std::abs(a)) * std::sqrt(std::abs(b)), a);
  for (int digits = 1; digits <= 3; ++digits) {
    const double near = parse_real(fmt::format("{:.{}g}", mean, digits));
    if (std::min(a, b) < near && near < std::max(a, b)) return near;
  }
  return NAN;
}

class CaseProbe {
 public:
  CaseProbe(Laboratory& laboratory, Case failing, const Cause& cause)
      : laboratory_(laboratory), failing_(std::move(failing)), cause_(cause) {
    std::ranges::copy_if(cause.condition.terms(), std::back_inserter(terms_),
                         [](const Term& term) { return !term.fact.is_of_element(); });
  }

  // What most often changes a condition comes first, since the budget may end at any time.
  void run() && {
    failing_ = with_less_size(laboratory_, failing_);
    drop_needless_settings();
    probe_sizes(laboratory_, failing_, terms_);
    vary_settings(true);
    probe_counts();
    for (const Term& term : terms_) probe_number(term);
    cross_with_nearest_pass();
    for (const Term& rival : cause_.alike) tell_apart(rival);
    vary_settings(false);
    vary_seed();
  }

 private:
  [[nodiscard]] const Operator& op() const { return *failing_.op; }
  [[nodiscard]] Key key_of(std::string_view name) const { return find_key(op(), name).value(); }
  [[nodiscard]] bool is_size(std::string_view name) const {
    return key_of(name).sort <= Key::Sort::own_shape;
  }
  [[nodiscard]] bool is_about_values(std::string_view name) const {
    const std::optional<Property> property = key_of(name).property;
    return property >= Property::input && property < Property::first_input_key;
  }

  // A cause with a range has its values already.
  [[nodiscard]] bool is_movable(std::string_view name) const {
    return !is_size(name) && !(cause_.range && is_about_values(name));
  }

  [[nodiscard]] bool is_named(std::string_view key) const {
    const auto names_it = [&](const Term& term) { return term.fact.name == bare_key(key); };
    return std::ranges::any_of(terms_, names_it) || std::ranges::any_of(cause_.alike, names_it);
  }

  bool take_if_it_fails(const CaseLine& line) {
    Trial trial = laboratory_.run(line);
    if (!trial.fails() || trial.is_faint) return false;
    failing_ = std::move(trial.subject).value();
    return true;
  }

  // Of a setting that all operands need, each operand then gets a turn at having it alone.
  void drop_needless_settings() {
    const CaseLine before = line_of(failing_);
    for (const auto& [key, value] : before.settings) {
      if (!is_movable(key)) continue;
      const Lines simpler = shrinking::simpler_setting(failing_, key);
      const bool is_literal = key_of(key).property == Property::input && simpler.empty();
      if (simpler.empty() && !is_literal && bare_key(key) != "outputs") continue;
      const CaseLine without = simpler.empty() ? with(line_of(failing_), key, "") : simpler[0];
      if (take_if_it_fails(without) || key != bare_key(key) || !key_of(key).property ||
          is_about_values(key)) {
        continue;
      }
      for (const std::optional<Operand>& input : failing_.inputs) {
        if (input) laboratory_.run(with(without, input->name + '.' + key, value));
      }
      laboratory_.run(with(without, fmt::format("{}.{}", kAllOutputs, key), value));
    }
  }

  // Those of the run's cases that the failing one lacks, the commonest first. Literal inputs are
  // left out, since one value throughout hides most faults.
  [[nodiscard]] Settings swept_settings() const {
    std::map<Settings::value_type, std::int64_t> counts;
    for (const auto* lines : {&laboratory_.passing_lines(), &laboratory_.failing_lines()}) {
      for (const CaseLine& line : *lines) {
        for (const auto& setting : line.settings) ++counts[setting];
      }
    }
    const CaseLine own = line_of(failing_);
    Settings settings;
    for (const auto& [setting, count] : counts) {
      const auto& [key, value] = setting;
      if (!is_movable(key) || value == value_of(own, key)) continue;
      if (is_about_values(key) && value != "normal" && value != "uniform") continue;
      settings.push_back(setting);
    }
    std::ranges::stable_sort(settings, std::greater(),
                             [&](const auto& setting) { return counts.at(setting); });
    return settings;
  }

  // The keys that the cause names, or the others.
  void vary_settings(bool named) {
    std::map<std::string, std::size_t> turns;
    std::size_t others = 0;
    for (const auto& [key, value] : swept_settings()) {
      const bool is_dtype = key == case_key(op().signature(), "dtype");
      const bool is_first =
          is_dtype || (is_named(key) && !value_of(line_of(failing_), key).empty());
      if (is_first != named || turns[key]++ >= (named ? kValuesOfNamedKey : 1)) continue;
      if (!named && others++ == kMostOtherSettings) return;
      laboratory_.run(with(line_of(failing_), key, value));
    }
  }

  // Where nothing else can change, these alone show that the failure is no accident.
  void vary_seed() {
    for (std::uint64_t step = 1; step <= kOtherSeedsTried; ++step) {
      laboratory_.run(with(line_of(failing_), case_key(op().signature(), "seed"),
                           std::to_string(failing_.seed + step)));
    }
  }

  // Such as the ranks of a mesh or the cores of a grid.
  void probe_counts() {
    const CaseLine line = line_of(failing_);
    for (const auto& [key, value] : line.settings) {
      if (!shrinking::holds_sizes(key_of(key))) continue;
      if (std::isdigit(static_cast<unsigned char>(value[0])) == 0) continue;
      const Shape counts = parse_dims(value);
      for (std::size_t i = 0; i < counts.size(); ++i) {
        const auto line_at = [&](std::int64_t count) {
          Shape changed = counts;
          changed[i] = count;
          return with(line, key, format_dims(changed));
        };
        laboratory_.run(line_at(counts[i] + 1));
        if (counts[i] > 2 && laboratory_.run(line_at(1)).passes())
          bisect(laboratory_, line_at, {1, counts[i]});
      }
    }
  }

  // For a term about a real number in the line, such as an attribute.
  void probe_number(const Term& term) {
    const std::string key = term.fact.to_string();
    const std::optional<Key> found = find_key(op(), key);
    if (!found || is_size(key) || shrinking::holds_sizes(*found)) return;
    const std::vector<FactValue> values =
        CaseFacts(failing_.line, laboratory_.operators()).of(term.fact);
    if (values.size() != 1 || !std::isfinite(values[0].number)) return;
    const auto run_at = [&](double number) {
      return laboratory_.run(with(line_of(failing_), key, fmt::format("{:.6g}", number)));
    };
    const double own = values[0].number;
    for (const double near : {own + 1, own + 0.5, own - 1, 2 * own, own / 2, -own}) run_at(near);
    if (term.relation < Relation::less || own == 0) return;

    const bool is_outward = (term.relation < Relation::greater) == (own > 0);
    double failing = own;
    double passing = NAN;
    for (const double factor : {2.0, 16.0, 1e4, 1e12, 1e36}) {
      const double far = is_outward ? own * factor : own / factor;
      const Trial trial = run_at(far);
      if (trial.fails()) failing = far;
      if (!trial.passes()) continue;
      passing = far;
      break;
    }
    for (int step = 0; step < kMostRealSteps && !std::isnan(passing); ++step) {
      const double middle = round_between(failing, passing);
      const Trial trial = std::isnan(middle) ? Trial() : run_at(middle);
      if (trial.outcome == Outcome::unknown) break;
      (trial.fails() ? failing : passing) = middle;
    }
  }

  [[nodiscard]] std::optional<CaseLine> nearest_pass() const {
    const CaseLine own = line_of(failing_);
    std::multimap<std::size_t, const CaseLine*> by_distance;
    for (const CaseLine& line : laboratory_.passing_lines())
      by_distance.emplace(differing_keys(own, line).size(), &line);
    for (const auto& [distance, line] : by_distance) {
      const std::optional<Case> subject = laboratory_.affordable(*line);
      if (subject && 2 * most_elements(*subject) >= most_elements(failing_)) return *line;
    }
    return std::nullopt;
  }

  // Each takes one thing at a time from the other. The sizes count as one.
  void cross_with_nearest_pass() {
    std::optional<CaseLine> passing = nearest_pass();
    if (!passing) return;
    const CaseLine failing = line_of(failing_);
    // It takes the values of a range at once, since it may pass merely for lack of them.
    for (const std::string& key : differing_keys(failing, *passing)) {
      if (cause_.range && is_about_values(key))
        passing = with(*passing, key, value_of(failing, key));
    }
    if (!laboratory_.run(*passing).passes()) return;
    const CaseLine* const other = &*passing;
    const std::set<std::string> keys = differing_keys(failing, *other);
    for (const auto& [taker, giver] : {std::pair(&failing, other), {other, &failing}}) {
      CaseLine resized = *taker;
      for (const std::string& key : keys) {
        if (is_size(key)) resized = with(resized, key, value_of(*giver, key));
        if (is_movable(key)) laboratory_.run(with(*taker, key, value_of(*giver, key)));
      }
      laboratory_.run(resized);
    }
  }

  // Many variants, to choose from by their facts alone.
  [[nodiscard]] Lines variants_of(const Case& subject) const {
    Lines variants;
    for (const DimId dim : movable_dimensions(laboratory_, subject)) {
      const std::int64_t own = subject.problem.dims[dim].extent;
      for (const std::int64_t extent : std::initializer_list<std::int64_t>{
               own + 1, own - 1, 2 * own, 32, 33, 1, 2, 48, 64, 256}) {
        if (extent > 0) variants.push_back(shrinking::with_extent(subject, dim, extent));
      }
    }
    for (const auto& [key, value] : swept_settings())
      variants.push_back(with(line_of(subject), key, value));
    return variants;
  }

  // Runs cases for which the condition and its form with the rival term differ.
  void tell_apart(const Term& rival) {
    std::vector<Case> subjects{failing_};
    if (const auto passing = nearest_pass())
      subjects.push_back(laboratory_.affordable(*passing).value());
    int runs = 0;
    for (const Case& subject : subjects) {
      for (const CaseLine& variant : variants_of(subject)) {
        const std::optional<Case> candidate = laboratory_.affordable(variant);
        if (!candidate || laboratory_.has_run(candidate->line)) continue;
        const CaseFacts facts(candidate->line, laboratory_.operators());
        const auto broken =
            std::ranges::count_if(terms_, [&](const Term& term) { return !term.holds(facts); });
        if (broken != (rival.holds(facts) ? 1 : 0)) continue;
        laboratory_.run(variant);
        if (++runs == kRunsForEachRival) return;
      }
    }
  }

  Laboratory& laboratory_;
  Case failing_;
  const Cause& cause_;
  std::vector<Term> terms_;
};

}  // namespace

void probe_case(Laboratory& laboratory, Case failing, const Cause& cause) {
  CaseProbe(laboratory, std::move(failing), cause).run();
}

}  // namespace opsweep::experiments
