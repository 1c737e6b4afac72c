#include "explain/causes.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <nlohmann/json.hpp>
#include <tuple>

#include "evidence/json_numbers.h"
#include "explain/confirmation.h"
#include "explain/element_coverage.h"
#include "explain/grouping.h"
#include "store/store.h"
#include "tensor/npy.h"

namespace opsweep {
namespace {

// With more than this, messages differ by case and not by cause.
constexpr std::size_t kMostMessages = 8;
constexpr std::size_t kMostClues = 3;

std::vector<std::string> texts_of(const std::vector<Term>& terms) {
  std::vector<std::string> texts;
  std::ranges::transform(terms, std::back_inserter(texts), &Term::to_string);
  return texts;
}

// How much a reader must take in, and wait for. A short line of a plain shape has the least.
double intricacy_of(std::string_view line, double rank, double elements) {
  constexpr double kSmallElements = 1 << 16;
  constexpr std::size_t kLettersForOneKey = 48;
  const std::size_t keys = std::ranges::count(line, '=') + line.size() / kLettersForOneKey;
  return static_cast<double>(keys) + std::max(rank - 2, 0.0) +
         std::ceil(std::log2(std::max(elements / kSmallElements, 1.0)) / 2);
}

// The values of `input` in a canonical line, which are words unless they name a file.
std::vector<std::string_view> inputs_in(std::string_view line) {
  constexpr std::string_view kKey = "input=";
  std::vector<std::string_view> sources;
  for (std::size_t at = line.find(kKey); at != std::string_view::npos; at = line.find(kKey, at)) {
    at += kKey.size();
    sources.push_back(line.substr(at, line.find(' ', at) - at));
  }
  return sources;
}

bool is_literal_source(std::string_view source) {
  return source.find_first_of("[-0123456789") == 0 || source == "nan" || source == "inf";
}

double largest_operand(const CaseFacts& facts) {
  double largest = 0;
  for (const FactValue& value : facts.of({std::string(kAnyOperand), "elements"}))
    largest = std::max(largest, value.number);
  return largest;
}

}  // namespace

// The table has a row for each observation, of the run or of an experiment.
class CauseFinder::Analysis {
 public:
  Analysis(const CauseFinder& finder, std::vector<const Observation*> observations,
           const std::function<void()>& check_interrupt)
      : finder_(finder),
        rows_(std::move(observations)),
        check_interrupt_(check_interrupt),
        failing_(rows()),
        passing_(rows()),
        vacuous_(rows()),
        experiments_(rows()),
        chosen_(rows()) {
    for (std::size_t row = 0; row < rows(); ++row) {
      check_interrupt();
      const Observation& seen = *rows_[row];
      const CaseFacts facts(seen.line, finder.registry_);
      if (!facts.is_valid())
        throw Error("a result is stored for a case that cannot exist: " + seen.line);
      table_.add(facts);
      sizes_.push_back(seen.kind ? largest_operand(facts) : 0);
      (seen.kind ? failing_ : passing_).insert(row);
      if (!seen.kind && seen.elements == 0) vacuous_.insert(row);
      if (!seen.position) experiments_.insert(row);
      if (seen.has_chosen_values) chosen_.insert(row);
    }
    operators_ = table_.column({"", "op"});
    ranks_ = table_.column({"", "rank"});
  }

  std::vector<Cause> causes() && {
    const Signs signs = signs_of_failures();
    std::vector<Cause> causes;
    CaseSet left = failing_ - experiments_;
    for (const FailureGroup& group : group_failures(table_, signs, check_interrupt_)) {
      if (!group.members.is_within(experiments_)) causes.push_back(cause_of(group));
      left = std::move(left) - group.members;
    }
    for (const Symptom& symptom : signs.symptoms) {
      if (!(symptom.cases & left).empty()) causes.push_back(summary_of(symptom.cases & left));
    }
    std::ranges::stable_sort(causes, {}, [](const Cause& cause) {
      return std::pair(cause.fit == Fit::none, -cause.count());
    });
    return causes;
  }

 private:
  [[nodiscard]] std::size_t rows() const { return rows_.size(); }

  [[nodiscard]] Signs signs_of_failures() const {
    std::map<std::string_view, CaseSet> by_output;
    std::map<std::string_view, CaseSet> by_hypothesis;
    failing_.for_each([&](std::size_t row) {
      const Observation& failure = *rows_[row];
      by_output.try_emplace(failure.worst_output, rows()).first->second.insert(row);
      for (const std::uint32_t index : failure.clues) {
        const Clue& clue = finder_.clues_[index];
        if (clue.topic == Topic::hypothesis)
          by_hypothesis.try_emplace(clue.claim, rows()).first->second.insert(row);
      }
    });
    Signs signs{failing_ - chosen_, experiments_, symptoms()};
    for (Symptom& symptom : signs.symptoms) {
      symptom.contrast = {free_of(symptom, signs.symptoms),
                          symptom.kind == Kind::range || symptom.kind == Kind::special,
                          is_mostly_faint(symptom.cases)};
    }
    for (auto& [name, cases] : by_output) signs.by_output.push_back(std::move(cases));
    for (auto& [claim, cases] : by_hypothesis) signs.by_hypothesis.push_back(std::move(cases));
    for (const auto& [name, count] : operators_in(failing_))
      add_ranges(cases_of({{name, count}}), signs.ranges);
    return signs;
  }

  [[nodiscard]] bool is_mostly_faint(const CaseSet& failures) const {
    std::int64_t faint = 0;
    failures.for_each([&](std::size_t row) {
      faint += rows_[row]->is_faint() && is_wrong_number(rows_[row]->kind.value()) ? 1 : 0;
    });
    return 2 * faint > failures.size();
  }

  // For the cases of one operator.
  void add_ranges(const CaseSet& cases, std::vector<SuspectRange>& ranges) const {
    std::vector<std::size_t> failures;
    std::vector<const ValueEvidence*> evidence;
    (cases & failing_).for_each([&](std::size_t row) {
      failures.push_back(row);
      evidence.push_back(&rows_[row]->values);
    });
    const std::size_t before = ranges.size();
    for (RangeCluster& cluster : cluster_by_values(evidence, table_.vocabulary())) {
      ranges.push_back({std::move(cluster.range), CaseSet(rows()), CaseSet(rows())});
      for (const std::size_t member : cluster.members)
        ranges.back().members.insert(failures[member]);
    }
    if (ranges.size() == before) return;
    (cases & passing_).for_each([&](std::size_t row) {
      check_interrupt_();
      // The file may be gone.
      if (mentions_npy(rows_[row]->line)) return;
      const Case subject = parse_case(rows_[row]->line, finder_.registry_);
      for (SuspectRange& suspect : std::span(ranges).subspan(before)) {
        if (suspect.range.is_reached_by(subject)) suspect.reaching.insert(row);
      }
    });
    for (SuspectRange& suspect : std::span(ranges).subspan(before)) {
      const CaseSet moved = suspect.reaching & chosen_;
      suspect.controls = (suspect.members & chosen_).empty() ? suspect.reaching : moved;
      const FactColumn inputs = table_.column({suspect.range.input, "input"});
      const std::vector<std::int64_t> failures_with = inputs.count(suspect.members);
      suspect.refuting = CaseSet(rows());
      moved.for_each([&](std::size_t row) {
        if (failures_with[inputs.codes[row]] == 0) suspect.refuting.insert(row);
      });
    }
  }

  // The commonest first.
  [[nodiscard]] std::vector<Symptom> symptoms() const {
    std::map<Kind, std::map<std::string, std::vector<std::size_t>>> rows_by_message;
    (failing_ - chosen_).for_each([&](std::size_t row) {
      rows_by_message[rows_[row]->kind.value()][rows_[row]->symptom].push_back(row);
    });
    std::vector<Symptom> all;
    for (const auto& [kind, messages] : rows_by_message) {
      const std::size_t before = all.size();
      for (const auto& [message, members] : messages) {
        if (all.size() == before || messages.size() <= kMostMessages)
          all.push_back({kind, CaseSet(rows())});
        for (const std::size_t row : members) all.back().cases.insert(row);
      }
    }
    std::ranges::stable_sort(
        all, {}, [&](const Symptom& symptom) { return -(symptom.cases - experiments_).size(); });
    return all;
  }

  [[nodiscard]] CaseSet passing_despite(Kind kind) const {
    return needs_elements(kind) ? passing_ - vacuous_ : passing_;
  }

  // A case shows only its gravest kind of failure. So one with a wrong value did not crash, but
  // one that crashed might have had a wrong value too.
  [[nodiscard]] CaseSet free_of(const Symptom& symptom, const std::vector<Symptom>& all) const {
    CaseSet free = passing_despite(symptom.kind) - chosen_;
    for (const Symptom& other : all) {
      if (other.kind > symptom.kind && !is_wrong_number(symptom.kind)) free = free | other.cases;
    }
    return free;
  }

  [[nodiscard]] std::map<std::string, std::int64_t> operators_in(const CaseSet& cases) const {
    std::map<std::string, std::int64_t> by_name;
    const std::vector<std::int64_t> counts = operators_.count(cases);
    for (std::size_t i = 1; i < counts.size(); ++i) {
      if (counts[i] > 0) by_name[operators_.values[i]->word] = counts[i];
    }
    return by_name;
  }

  [[nodiscard]] CaseSet cases_of(const std::map<std::string, std::int64_t>& operators) const {
    Term term{{"", "op"}};
    for (const auto& [name, count] : operators) term.values.push_back({name});
    return operators_.where(term);
  }

  // A key needs no operand's name merely because experiments have set it for single operands.
  void abridge(Term& term) const {
    Fact& fact = term.fact;
    if (fact.operand != table_.lead_name() || term.other || !meaning_of(fact).empty()) return;
    const std::string own_key = '.' + fact.name + '=';
    const auto sets_it = [&](const Observation* seen) {
      return seen->position && seen->line.find(own_key) != std::string::npos;
    };
    if (std::ranges::none_of(rows_, sets_it)) fact.operand.clear();
  }

  [[nodiscard]] CaseSet failing_alike(const Cause& cause) const {
    const Kind kind = cause.kinds.begin()->first;
    CaseSet alike(rows());
    failing_.for_each([&](std::size_t row) {
      const Kind other = rows_[row]->kind.value();
      if (other == kind || (is_wrong_number(other) && is_wrong_number(kind))) alike.insert(row);
    });
    return alike;
  }

  [[nodiscard]] Cause cause_of(const FailureGroup& group) const {
    const Separation& separation = group.separation;
    Cause cause = summary_of(group.members);
    std::vector<Term> terms = separation.terms;
    std::ranges::for_each(terms, [&](Term& term) { abridge(term); });
    CaseSet in_range = CaseSet::all(rows());
    if (group.suspect != nullptr) {
      cause.range = group.suspect->range;
      std::ranges::copy(cause.range->terms, std::back_inserter(terms));
      in_range = group.suspect->members | group.suspect->reaching;
    }
    cause.condition = Condition::all_of(terms);
    cause.alike = separation.alike;
    cause.shared = separation.shared;

    const CaseSet matching = separation.cases & in_range;
    CaseSet passing = passing_despite(cause.kinds.begin()->first) - group.too_small;
    if (!cause.range) passing = std::move(passing) - chosen_;
    const auto count = [&](const CaseSet& cases) { return (cases - experiments_).size(); };
    cause.matching = {cause.count(), count(passing & matching)};
    cause.overlap = count((failing_ & matching) - group.members);
    cause.others = {count(failing_ - matching), count(passing - matching)};

    const CaseSet experiments = experiments_ & cases_of(cause.operators);
    cause.matching_experiments = {(experiments & group.members).size(),
                                  (experiments & passing & matching).size()};
    cause.control_experiments = ((experiments & passing) - matching).size();
    const bool is_range_needed =
        !cause.range || !((experiments & passing & separation.cases) - in_range).empty();
    cause.is_confirmed = is_range_needed && is_borne_out(table_, separation.terms,
                                                         {group.members, passing, experiments,
                                                          in_range, failing_alike(cause)});
    const bool may_be_chance = separation.is_tentative && !cause.is_confirmed;
    cause.fit = cause.matching.passed > 0 ? Fit::partial
                : may_be_chance           ? Fit::tentative
                                          : Fit::exact;
    return cause;
  }

  // Some members may be experiments.
  [[nodiscard]] Cause summary_of(const CaseSet& members) const {
    const CaseSet own = members - experiments_;
    Cause cause{.operators = operators_in(own),
                .others = {(failing_ - experiments_).size(), (passing_ - experiments_).size()},
                .clues = clues_of(own)};
    own.for_each([&](std::size_t row) {
      const Observation& failure = *rows_[row];
      cause.positions.push_back(failure.position.value());
      ++cause.kinds[failure.kind.value()];
      cause.worst_error = std::max(cause.worst_error, failure.worst_error);
    });
    std::ranges::sort(cause.positions);
    const Observation& example = simplest_of(members & cases_of(cause.operators), cause);
    cause.example = example.line;
    cause.example_reason = example.reason;
    cause.example_position = simplest_of(own, cause).position.value();
    cause.specimen = specimen_of(own, cause).line;
    return cause;
  }

  // Among those of the cause's usual kind.
  template <class Order>
  [[nodiscard]] const Observation& least_of(const CaseSet& members, const Cause& cause,
                                            const Order& order) const {
    const auto key_of = [&](std::size_t row) {
      const auto kind = cause.kinds.find(rows_[row]->kind.value());
      return std::pair(kind == cause.kinds.end() ? 0 : -kind->second, order(row, *rows_[row]));
    };
    std::optional<std::size_t> best;
    members.for_each([&](std::size_t row) {
      if (!best || key_of(row) < key_of(*best)) best = row;
    });
    return *rows_[best.value()];
  }

  [[nodiscard]] double intricacy_at(std::size_t row) const {
    return intricacy_of(rows_[row]->line, ranks_.at(row)->number, sizes_[row]);
  }

  [[nodiscard]] const Observation& simplest_of(const CaseSet& members, const Cause& cause) const {
    return least_of(members, cause, [&](std::size_t row, const Observation& failure) {
      const bool has_clue = !cause.clues.empty() && shows(failure, cause.clues[0]);
      return std::tuple(intricacy_at(row), !failure.position, !has_clue, sizes_[row],
                        failure.line.size(), failure.position);
    });
  }

  // With few elements, few wrong ones or small errors, a variant of it could pass by luck.
  [[nodiscard]] const Observation& specimen_of(const CaseSet& members, const Cause& cause) const {
    constexpr double kAmpleElements = 64;
    return least_of(members, cause, [&](std::size_t row, const Observation& failure) {
      const bool is_faint =
          sizes_[row] < kAmpleElements || failure.is_faint() || failure.is_marginal();
      return std::tuple(intricacy_at(row) + (is_faint ? 3 : 0), sizes_[row], failure.line.size(),
                        failure.position);
    });
  }

  [[nodiscard]] bool shows(const Observation& failure, const Clue& clue) const {
    return std::ranges::any_of(failure.clues, [&](std::uint32_t index) {
      return finder_.clues_[index].claim == clue.claim;
    });
  }

  [[nodiscard]] std::vector<Clue> clues_of(const CaseSet& members) const {
    std::vector<Clue> clues;
    members.for_each([&](std::size_t row) {
      for (const std::uint32_t index : rows_[row]->clues) {
        const Clue& seen = finder_.clues_[index];
        auto clue = std::ranges::find(clues, seen.claim, &Clue::claim);
        if (clue == clues.end()) clue = clues.insert(clue, seen);
        if (clue->detail != seen.detail) clue->detail.clear();
        ++clue->cases;
      }
    });
    std::ranges::stable_sort(clues, {}, [](const Clue& clue) {
      return std::pair(clue.topic != Topic::hypothesis, -clue.cases);
    });
    // In many cases, some claim always fits a few by chance. A hypothesis earns its place by the
    // cases that those before it leave unexplained.
    const std::int64_t cases = members.size();
    CaseSet unexplained = members;
    std::vector<Clue> kept;
    for (Clue& clue : clues) {
      if (kept.size() == kMostClues) break;
      if (clue.topic != Topic::hypothesis) {
        if (2 * clue.cases >= cases) kept.push_back(std::move(clue));
        continue;
      }
      CaseSet explained(rows());
      unexplained.for_each([&](std::size_t row) {
        if (shows(*rows_[row], clue)) explained.insert(row);
      });
      if (4 * explained.size() < cases) continue;
      unexplained = std::move(unexplained) - explained;
      kept.push_back(std::move(clue));
    }
    return kept;
  }

  const CauseFinder& finder_;
  std::vector<const Observation*> rows_;
  const std::function<void()>& check_interrupt_;
  FactTable table_{finder_.registry_};
  CaseSet failing_;
  CaseSet passing_;
  CaseSet vacuous_;
  CaseSet experiments_;
  /// Experiments whose values were chosen for a range. They bear on nothing else.
  CaseSet chosen_;
  FactColumn operators_;
  FactColumn ranks_;
  /// For a failure, the elements of its largest operand.
  std::vector<double> sizes_;
};

std::string_view to_string(Fit fit) {
  constexpr std::array<std::string_view, 4> kNames{"exact", "partial", "tentative", "none"};
  return kNames.at(static_cast<std::size_t>(fit));
}

bool Observation::is_faint() const {
  constexpr std::int64_t kAmpleWrong = 4;
  return kind && has_wrong_elements(*kind) && wrong < kAmpleWrong && 2 * wrong < elements;
}

bool Observation::is_marginal() const {
  constexpr double kClearError = 4;
  return kind && worst_error < kClearError;
}

std::string Cause::when() const {
  return fit == Fit::none ? "no condition fits" : condition.to_string();
}

void CauseFinder::observe(std::optional<std::int64_t> position, const Result& result) {
  const Verdict& verdict = result.verdict;
  bool has_chosen_values = false;
  for (const std::string_view source : inputs_in(result.line)) {
    if (position && !swept_inputs_.contains(source)) swept_inputs_.emplace(source);
    has_chosen_values |= is_literal_source(source) && !swept_inputs_.contains(source);
  }
  if (is_pass(verdict.status)) {
    observations_.push_back(
        {result.line, position, {}, verdict.elements, verdict.seconds, has_chosen_values});
  }
  if (verdict.status != Status::fail) return;
  Observation failure{.line = result.line,
                      .position = position,
                      .kind = verdict.kind.value_or(Kind::error),
                      .elements = verdict.elements,
                      .seconds = verdict.seconds,
                      .has_chosen_values = has_chosen_values,
                      .wrong = verdict.wrong,
                      .reason = verdict.reason,
                      .symptom = verdict.symptom,
                      .worst_error = verdict.worst_error.value_or(HUGE_VAL),
                      .worst_output = verdict.worst.empty() ? "" : verdict.worst[0].output,
                      .values = ValueEvidence::of(verdict, has_chosen_values)};
  for (const Finding& finding : findings_of(verdict)) {
    // It tells nobody where to look.
    if (finding.label == "everywhere") continue;
    failure.has_place |= finding.topic == Topic::place && finding.label != "outputs";
    const auto has_claim = [&](std::uint32_t index) {
      return clues_[index].claim == finding.claim;
    };
    if (std::ranges::any_of(failure.clues, has_claim)) continue;
    const auto [entry, is_new] =
        clue_indices_.try_emplace(finding.claim + '\n' + finding.detail, clues_.size());
    if (is_new)
      clues_.push_back(
          {finding.topic, finding.label, finding.subject, finding.claim, finding.detail});
    failure.clues.push_back(entry->second);
  }
  observations_.push_back(std::move(failure));
}

void CauseFinder::add_run(const Store& store, std::int64_t run,
                          const std::function<void()>& check_interrupt) {
  store.for_each_result(run, [&](std::int64_t position, const Result& result) {
    check_interrupt();
    add(position, result);
  });
}

std::vector<Cause> CauseFinder::causes(const std::function<void()>& check_interrupt,
                                       const OperatorNames& only) const {
  std::vector<const Observation*> chosen;
  bool has_failure = false;
  for (const Observation& seen : observations_) {
    if (!only.empty() && !only.contains(operator_of(seen.line))) continue;
    chosen.push_back(&seen);
    has_failure |= seen.kind && seen.position;
  }
  if (!has_failure) return {};
  return Analysis(*this, std::move(chosen), check_interrupt).causes();
}

std::vector<Cause> find_causes(const Store& store, std::int64_t run,
                               const std::function<void()>& check_interrupt) {
  CauseFinder finder(store.operators(run));
  finder.add_run(store, run, check_interrupt);
  for (const Result& experiment : store.experiments(run)) finder.add_experiment(experiment);
  return finder.causes(check_interrupt);
}

nlohmann::ordered_json to_json(const Cause& cause) {
  using Json = nlohmann::ordered_json;
  const auto outcomes = [](const Outcomes& side) {
    return Json{{"failed", side.failed}, {"passed", side.passed}};
  };
  Json json{{"when", cause.when()},
            {"count", cause.count()},
            {"example", cause.example},
            {"reason", cause.example_reason},
            {"fit", to_string(cause.fit)},
            {"confirmed", cause.is_confirmed},
            {"experiments",
             {{"matching", outcomes(cause.matching_experiments)},
              {"controls", cause.control_experiments}}},
            {"matching", outcomes(cause.matching)},
            {"overlap", cause.overlap},
            {"others", outcomes(cause.others)},
            {"ops", cause.operators}};
  for (const auto& [kind, count] : cause.kinds) json["kinds"][std::string(to_string(kind))] = count;
  json["worst_error"] = real_to_json(cause.worst_error);
  json["alike"] = texts_of(cause.alike);
  json["shared"] = texts_of(cause.shared);
  json["clues"] = Json::array();
  for (const Clue& clue : cause.clues) {
    json["clues"].push_back({{"label", clue.label},
                             {"subject", clue.subject},
                             {"claim", clue.claim},
                             {"detail", clue.detail},
                             {"cases", clue.cases}});
  }
  return json;
}

}  // namespace opsweep
