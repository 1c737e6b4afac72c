// The page is src/report/page with the results as JSON. No result is ever written as markup.

#include "report/html.h"

#include <fmt/format.h>

#include <ostream>
#include <unordered_map>

#include "evidence/evidence.h"
#include "evidence/json_numbers.h"
#include "explain/causes.h"
#include "report/cause_text.h"
#include "report/page.h"
#include "report/rerun.h"
#include "report/tally.h"

namespace opsweep {
namespace {

// A failure's evidence takes fifty times the room of its case. Each run, operator, dtype and kind
// gets this many in full, and only one once the page has its fill.
constexpr std::int64_t kDetailsOfEachSort = 50;
constexpr std::size_t kDetailsBytes = 4 << 20;
// For a case without details.
constexpr std::size_t kLongestReason = 240;

// Without a '<', nothing in it can end the script element.
std::string script_json(const nlohmann::ordered_json& json) {
  std::string text;
  for (const char c : json_line(json)) {
    if (c == '<') {
      text += "\\u003c";
    } else {
      text += c;
    }
  }
  return text;
}

std::string timing_fields(const Verdict& verdict) {
  if (!verdict.timing || !verdict.call_seconds) return {};
  const Timing& timing = *verdict.timing;
  return fmt::format(",[{:.4g},{:.2g},{},{:.4g},{}]", *verdict.call_seconds, timing.spread,
                     timing.bytes, timing.ceiling_seconds.value_or(0), timing.rotates);
}

// A JSON array that grows as text.
class JsonList {
 public:
  std::int64_t add(const nlohmann::ordered_json& item) {
    text_ += (size_ == 0 ? "" : ",") + script_json(item);
    return size_++;
  }
  [[nodiscard]] std::int64_t size() const { return size_; }
  [[nodiscard]] const std::string& items() const { return text_; }

 private:
  std::string text_;
  std::int64_t size_ = 0;
};

// Streams the cases, and then writes the lists that they point into. page/results.js reads it all.
class PageData {
 public:
  explicit PageData(std::ostream& page) : page_(page) { page_ << R"({"cases":[)"; }

  void add_run(const StoredRun& run, const std::function<void()>& check_interrupt) {
    const RunRecord& record = run.record;
    const std::int64_t run_index = runs_.size();
    Tally tally(record.part.count > 1);
    const std::vector<Cause> causes = find_causes(*run.store, record.id, check_interrupt);
    std::unordered_map<std::int64_t, std::size_t> cause_at;
    for (std::size_t i = 0; i < causes.size(); ++i) {
      for (const std::int64_t position : causes[i].positions) cause_at[position] = i;
    }
    std::vector<std::int64_t> examples(causes.size());
    sorts_.clear();
    run.store->for_each_result(record.id, [&](std::int64_t position, const Result& result) {
      check_interrupt();
      const auto found = cause_at.find(position);
      const bool has_cause = found != cause_at.end();
      const bool is_example = has_cause && causes[found->second].example_position == position;
      if (is_example) examples[found->second] = cases_;
      const std::int64_t cause =
          has_cause ? earlier_causes_ + static_cast<std::int64_t>(found->second) : -1;
      add_case(run_index, result, cause, is_example);
      tally.add(result);
    });
    add_record(run, tally);
    for (std::size_t i = 0; i < causes.size(); ++i) {
      causes_.add({{"when", causes[i].when()},
                   {"headline", headline(causes[i])},
                   {"remarks", remarks(causes[i])},
                   {"count", causes[i].count()},
                   {"example", examples[i]}});
    }
    earlier_causes_ += std::ssize(causes);
  }

  void finish() {
    page_ << R"(],"runs":[)" << runs_.items() << R"(],"causes":[)" << causes_.items()
          << R"(],"details":[)" << details_.items() << R"(],"texts":[)" << texts_.items()
          << R"(],"version":")" OPSWEEP_VERSION R"("})";
  }

 private:
  void add_record(const StoredRun& run, const Tally& tally) {
    const RunRecord& record = run.record;
    std::vector<std::pair<std::string, std::string>> unjudged;
    for (const auto& [op, text] : tally.outcome().unjudged()) unjudged.emplace_back(op, text);
    runs_.add({{"id", record.id},
               {"title", record.title},
               {"started", record.started},
               {"backend", record.backend},
               {"rerun", options_to_rerun(*run.store, record).value_or("")},
               {"is_traced", !run.operators().added().empty()},
               {"backend_version", record.backend_version},
               {"profile", record.profile},
               {"machine", record.machine},
               {"part", record.part.to_string()},
               {"cases", record.cases},
               {"coverage", tally.coverage()},
               {"unjudged", unjudged}});
  }

  std::int64_t text_index(std::string_view text) {
    const auto [entry, is_new] = text_indices_.try_emplace(std::string(text));
    if (is_new) entry->second = texts_.add(text);
    return entry->second;
  }

  bool deserves_details(const Result& result) {
    if (!result.verdict.kind) return false;
    const std::string& line = result.line;
    const std::size_t dtype = std::min(line.find(" dtype="), line.size());
    const std::int64_t earlier = sorts_[fmt::format(
        "{}{} {}", result.op(), line.substr(dtype, line.find(' ', dtype + 1) - dtype),
        to_string(*result.verdict.kind))]++;
    return earlier < (details_.items().size() < kDetailsBytes ? kDetailsOfEachSort : 1);
  }

  std::int64_t add_details(const Verdict& verdict) {
    nlohmann::ordered_json details = to_json(verdict);
    if (verdict.evidence) {
      details["evidence"].erase("findings");
      for (const Finding& finding : verdict.evidence->findings) {
        details["findings"].push_back(describe(finding));
      }
    }
    return details_.add(details);
  }

  void add_case(std::int64_t run, const Result& result, std::int64_t cause, bool is_example) {
    const Verdict& verdict = result.verdict;
    const std::int64_t details = is_example || deserves_details(result) ? add_details(verdict) : -1;
    std::string reason = verdict.reason.substr(0, kLongestReason);
    if (reason.size() < verdict.reason.size()) reason += "...";
    std::string error = "null";
    if (const auto worst = verdict.worst_error) {
      error = *worst < 1e300 ? fmt::format("{:.3g}", *worst) : R"("inf")";
    }
    std::vector<std::int64_t> words;
    const std::string_view line = result.line;
    for (std::size_t start = 0, end = 0; end != std::string_view::npos; start = end + 1) {
      end = line.find(' ', start);
      words.push_back(text_index(line.substr(start, end - start)));
    }
    page_ << fmt::format("{}[{},{},{},{},{},{},{},[{}]{}]", cases_++ == 0 ? "" : ",\n", run,
                         text_index(to_string(verdict.status)),
                         text_index(verdict.kind ? to_string(*verdict.kind) : ""), error,
                         text_index(reason), details, cause, fmt::join(words, ","),
                         timing_fields(verdict));
  }

  std::ostream& page_;
  std::int64_t cases_ = 0;
  std::int64_t earlier_causes_ = 0;
  JsonList runs_;
  JsonList causes_;
  JsonList details_;
  JsonList texts_;
  std::unordered_map<std::string, std::int64_t> text_indices_;
  std::unordered_map<std::string, std::int64_t> sorts_;
};

}  // namespace

void write_html(std::ostream& page, const std::vector<StoredRun>& runs,
                const std::function<void()>& check_interrupt) {
  constexpr std::string_view kPlace = "<!-- data -->";
  const std::string_view blank = blank_page();
  const std::size_t place = blank.find(kPlace);
  page << blank.substr(0, place) << R"(<script id="data" type="application/json">)";
  PageData data(page);
  for (const StoredRun& run : runs) data.add_run(run, check_interrupt);
  data.finish();
  page << "</script>" << blank.substr(place + kPlace.size());
}

}  // namespace opsweep
