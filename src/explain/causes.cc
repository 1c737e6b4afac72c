#include "explain/causes.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <nlohmann/json.hpp>
#include <tuple>

#include "evidence/json_numbers.h"
#include "explain/grouping.h"
#include "store/store.h"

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

}  // namespace

// The table's rows are the failures, and then the passing cases.
class CauseFinder::Analysis {
 public:
  Analysis(const CauseFinder& finder, const std::function<void()>& check_interrupt)
      : finder_(finder),
        check_interrupt_(check_interrupt),
        failing_(rows()),
        passing_(rows()),
        vacuous_(rows()) {
    for (std::size_t row = 0; row < rows(); ++row) {
      check_interrupt();
      const std::size_t failures = finder.failures_.size();
      const std::string& line =
          row < failures ? finder.failures_[row].line : finder.passing_lines_[row - failures];
      const CaseFacts facts(line, finder.registry_);
      if (!facts.is_valid())
        throw Error("a result is stored for a case that cannot exist: " + line);
      table_.add(facts);
      (row < failures ? failing_ : passing_).insert(row);
      if (row >= failures && finder.is_vacuous_[row - failures]) vacuous_.insert(row);
    }
    operators_ = table_.column({"", "op"});
    elements_ = table_.column({"", "elements"});
  }

  std::vector<Cause> causes() && {
    const Signs signs = signs_of_failures();
    std::vector<Cause> causes;
    CaseSet left = failing_;
    for (const FailureGroup& group : group_failures(table_, signs, check_interrupt_)) {
      causes.push_back(cause_of(group));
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
  [[nodiscard]] std::size_t rows() const {
    return finder_.failures_.size() + finder_.passing_lines_.size();
  }

  [[nodiscard]] Signs signs_of_failures() const {
    std::map<std::string_view, CaseSet> by_output;
    std::map<std::string_view, CaseSet> by_hypothesis;
    failing_.for_each([&](std::size_t row) {
      const Failure& failure = finder_.failures_[row];
      by_output.try_emplace(failure.worst_output, rows()).first->second.insert(row);
      for (const std::uint32_t index : failure.clues) {
        const Clue& clue = finder_.clues_[index];
        if (clue.topic == Topic::hypothesis)
          by_hypothesis.try_emplace(clue.claim, rows()).first->second.insert(row);
      }
    });
    Signs signs{failing_, symptoms()};
    for (Symptom& symptom : signs.symptoms) {
      symptom.contrast = {free_of(symptom, signs.symptoms),
                          symptom.kind == Kind::range || symptom.kind == Kind::special};
    }
    for (auto& [name, cases] : by_output) signs.by_output.push_back(std::move(cases));
    for (auto& [claim, cases] : by_hypothesis) signs.by_hypothesis.push_back(std::move(cases));
    return signs;
  }

  // The commonest first.
  [[nodiscard]] std::vector<Symptom> symptoms() const {
    std::map<Kind, std::map<std::string, std::vector<std::size_t>>> rows_by_message;
    for (std::size_t row = 0; row < finder_.failures_.size(); ++row) {
      const Failure& failure = finder_.failures_[row];
      rows_by_message[failure.kind][failure.symptom].push_back(row);
    }
    std::vector<Symptom> all;
    for (const auto& [kind, messages] : rows_by_message) {
      const std::size_t before = all.size();
      for (const auto& [message, members] : messages) {
        if (all.size() == before || messages.size() <= kMostMessages)
          all.push_back({kind, CaseSet(rows())});
        for (const std::size_t row : members) all.back().cases.insert(row);
      }
    }
    std::ranges::stable_sort(all, {}, [](const Symptom& symptom) { return -symptom.cases.size(); });
    return all;
  }

  [[nodiscard]] CaseSet passing_despite(Kind kind) const {
    return needs_elements(kind) ? passing_ - vacuous_ : passing_;
  }

  // A case shows only its gravest kind of failure. So one with a wrong value did not crash, but
  // one that crashed might have had a wrong value too.
  [[nodiscard]] CaseSet free_of(const Symptom& symptom, const std::vector<Symptom>& all) const {
    CaseSet free = passing_despite(symptom.kind);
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

  [[nodiscard]] Cause cause_of(const FailureGroup& group) const {
    const Separation& separation = group.separation;
    Cause cause = summary_of(group.members);
    cause.condition = Condition::all_of(separation.terms);
    const CaseSet passing = passing_despite(cause.kinds.begin()->first);
    cause.matching = {(failing_ & separation.cases).size(), (passing & separation.cases).size()};
    cause.others = {(failing_ - separation.cases).size(), (passing - separation.cases).size()};
    cause.fit = cause.matching.passed > 0 ? Fit::partial
                : separation.is_tentative ? Fit::tentative
                                          : Fit::exact;
    cause.alike = separation.alike;
    cause.shared = separation.shared;
    return cause;
  }

  [[nodiscard]] Cause summary_of(const CaseSet& members) const {
    Cause cause{.operators = operators_in(members),
                .others = {failing_.size(), passing_.size()},
                .clues = clues_of(members)};
    members.for_each([&](std::size_t row) {
      const Failure& failure = finder_.failures_[row];
      cause.positions.push_back(failure.position);
      ++cause.kinds[failure.kind];
      cause.worst_error = std::max(cause.worst_error, failure.worst_error);
    });
    std::ranges::sort(cause.positions);
    const Failure& example = example_of(members, cause);
    cause.example = example.line;
    cause.example_reason = example.reason;
    return cause;
  }

  // A small case that shows the usual kind and the commonest clue.
  [[nodiscard]] const Failure& example_of(const CaseSet& members, const Cause& cause) const {
    const auto rank = [&](std::size_t row) {
      const Failure& failure = finder_.failures_[row];
      const bool has_clue = std::ranges::any_of(failure.clues, [&](std::uint32_t index) {
        return !cause.clues.empty() && finder_.clues_[index].claim == cause.clues[0].claim;
      });
      return std::tuple(-cause.kinds.at(failure.kind), !has_clue, elements_.at(row)->number,
                        failure.line.size(), failure.position);
    };
    std::optional<std::size_t> best;
    members.for_each([&](std::size_t row) {
      if (!best || rank(row) < rank(*best)) best = row;
    });
    return finder_.failures_[best.value()];
  }

  [[nodiscard]] std::vector<Clue> clues_of(const CaseSet& members) const {
    std::vector<Clue> clues;
    members.for_each([&](std::size_t row) {
      for (const std::uint32_t index : finder_.failures_[row].clues) {
        const Clue& seen = finder_.clues_[index];
        auto clue = std::ranges::find(clues, seen.claim, &Clue::claim);
        if (clue == clues.end()) clue = clues.insert(clue, seen);
        if (clue->detail != seen.detail) clue->detail.clear();
        ++clue->cases;
      }
    });
    // In many cases, some claim always fits a few by chance.
    const std::int64_t cases = members.size();
    std::erase_if(clues, [&](const Clue& clue) {
      return (clue.topic == Topic::hypothesis ? 4 : 2) * clue.cases < cases;
    });
    std::ranges::stable_sort(clues, {}, [](const Clue& clue) {
      return std::pair(clue.topic != Topic::hypothesis, -clue.cases);
    });
    clues.resize(std::min(clues.size(), kMostClues));
    return clues;
  }

  const CauseFinder& finder_;
  const std::function<void()>& check_interrupt_;
  FactTable table_{finder_.registry_};
  CaseSet failing_;
  CaseSet passing_;
  CaseSet vacuous_;
  FactColumn operators_;
  FactColumn elements_;
};

std::string_view to_string(Fit fit) {
  constexpr std::array<std::string_view, 4> kNames{"exact", "partial", "tentative", "none"};
  return kNames.at(static_cast<std::size_t>(fit));
}

std::string Cause::when() const {
  return fit == Fit::none ? "no condition fits" : condition.to_string();
}

void CauseFinder::add(std::int64_t position, const Result& result) {
  const Verdict& verdict = result.verdict;
  if (is_pass(verdict.status)) {
    passing_lines_.push_back(result.line);
    is_vacuous_.push_back(verdict.elements == 0);
  }
  if (verdict.status != Status::fail) return;
  Failure failure{position,
                  result.line,
                  verdict.kind.value_or(Kind::error),
                  verdict.reason,
                  verdict.symptom,
                  verdict.worst_error.value_or(HUGE_VAL),
                  verdict.worst.empty() ? "" : verdict.worst[0].output};
  for (const Finding& finding : findings_of(verdict)) {
    // It tells nobody where to look.
    if (finding.label == "everywhere") continue;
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
  failures_.push_back(std::move(failure));
}

std::vector<Cause> CauseFinder::causes(const std::function<void()>& check_interrupt) const {
  return failures_.empty() ? std::vector<Cause>() : Analysis(*this, check_interrupt).causes();
}

std::vector<Cause> find_causes(const Store& store, std::int64_t run,
                               const std::function<void()>& check_interrupt) {
  CauseFinder finder(store.operators(run));
  store.for_each_result(run, [&](std::int64_t position, const Result& result) {
    check_interrupt();
    finder.add(position, result);
  });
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
            {"matching", outcomes(cause.matching)},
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
