#include "explain/candidates.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <set>
#include <utility>

#include "explain/comparisons.h"
#include "explain/condition_words.h"
#include "explain/vocabulary.h"

namespace opsweep {
namespace {

using Form = CandidateFamily::Form;

constexpr std::size_t kMostWords = 96;
constexpr std::size_t kMostNumbers = 12;
constexpr std::size_t kMostThresholds = 32;

// The costs below are a ranking by experience of kernels: they branch on dtypes and layouts, and
// loop over widths and element counts, while one whole shape or seed is seldom a trigger.
constexpr double kUsualBits = 2;
constexpr double kDimensionBits = 1.5;
constexpr double kGroupBits = 1.5;
constexpr double kOtherOperandBits = 2;
constexpr double kLoneSizeBits = 4;
constexpr double kMostInputBits = 4;

double bits_of_fact(const Vocabulary& vocabulary, const std::string& name) {
  if (vocabulary.is_dimension({"", name})) return kDimensionBits;
  if (vocabulary.key_of({"", name}) != name) return kUsualBits + 1;
  if (const InputKey* key = vocabulary.input_key(name)) return key->cause_bits;
  static const std::map<std::string_view, double> bits{
      {"op", 0.5},          {"dtype", 1},        {"layout", 1},        {"shard", 1},
      {"contiguous", 1.25}, {"width", 1.9},      {"height", 2.5},      {"batch", 2.5},
      {"input", 2.5},       {"bits", 3},         {"dim1", 3},          {"unit_dims", 3},
      {"least_stride", 3},  {"tiles", 3},        {"cores", 3},         {"banks", 3},
      {"shard_shape", 3},   {"low", 3},          {"high", 3},          {"std", 3},
      {"present", 1},       {"dim0", 3.5},       {"largest_dim", 3.5}, {"bytes", 3.5},
      {"shards", 3.5},      {"row_bytes", 4},    {"pages", 4},         {"grid_x", 4},
      {"grid_y", 4},        {"shard_height", 4}, {"shard_width", 4},   {"logical_height", 4},
      {"dim2", 5.5},        {"dim3", 5.5},       {"padded_height", 5}, {"grid", 5},
      {"rank", 1.5},        {"shape", 6},        {"seed", 6},          {"mesh", 3},
      {"group_size", 1.9},  {"alias", 0.5},      {"span", 6},          {"matrix_elements", 5}};
  const auto found = bits.find(name);
  return found == bits.end() ? kUsualBits : found->second;
}

// Tiles, faces, vectors and pages.
constexpr std::array<std::pair<std::int64_t, double>, 15> kDivisors{{{32, 1},
                                                                     {16, 1.5},
                                                                     {8, 1.75},
                                                                     {4, 2.25},
                                                                     {2, 2.5},
                                                                     {64, 2.75},
                                                                     {128, 3.5},
                                                                     {1024, 3.6},
                                                                     {256, 3.75},
                                                                     {512, 4},
                                                                     {2048, 5},
                                                                     {4096, 5},
                                                                     {3, 5},
                                                                     {5, 6},
                                                                     {7, 6}}};

struct Coincidence {
  std::string_view condition;
  double bits;
};

// Where two derived facts meet, or an offset outgrows 32 bits, a kernel takes another path.
constexpr std::array<Coincidence, 14> kCoincidences{{{"logical_height < padded_height", 2.5},
                                                     {"shards < cores", 2.5},
                                                     {"padded_height % shard_height != 0", 2.75},
                                                     {"width % shard_width != 0", 2.75},
                                                     {"pages % banks != 0", 2.75},
                                                     {"tiles % cores != 0", 4},
                                                     {"grid_x != grid_y", 3.5},
                                                     {"grid_x < grid_y", 5},
                                                     {"height != width", 4.5},
                                                     {"height < width", 5.5},
                                                     {"span >= 2147483648", 1.5},
                                                     {"span >= 4294967296", 1.5},
                                                     {"any.span >= 2147483648", 2.5},
                                                     {"any.span >= 4294967296", 2.5}}};

// Kernels share code among these, so each set is as likely a trigger as one dtype.
constexpr std::array<std::string_view, 4> kKindredDtypes{
    "dtype in {bf16, f16}", "dtype in {bfp4, bfp8}", "dtype in {c128, c64}",
    "dtype in {c128, f64}"};

// A kernel may take these from the wrong operand.
constexpr std::array<std::string_view, 7> kComparedFacts{
    "dtype", "layout", "shard", "orientation", "strides", "offset", "placement"};
// What is asked of each operand apart, beside its keys. Their shapes mostly follow from one.
constexpr std::array<std::string_view, 3> kOwnFacts{"contiguous", "least_stride", "present"};
constexpr std::array<std::string_view, 9> kGroupTerms{
    "contiguous = no",     "least_stride < 0", "least_stride = 0",        "offset != 0",
    "layout = tile",       "shard != none",    "orientation = col_major", "dtype in {bfp4, bfp8}",
    "dtype in {bf16, f16}"};

bool is_among(std::span<const std::string_view> names, std::string_view name) {
  return std::ranges::count(names, name) > 0;
}

// Keys such as `seed` are numbers too, but no kernel aligns them.
bool is_size(const Vocabulary& vocabulary, const Fact& fact) {
  if (vocabulary.is_dimension(fact)) return true;
  return !meaning_of(fact).empty() && vocabulary.is_number(fact) &&
         !is_among(std::array<std::string_view, 7>{"span", "rank", "bits", "unit_dims",
                                                   "least_stride", "dims_after", "dims_between"},
                   fact.name);
}

// As the dtype of eigenvalues follows from that of the matrix.
bool follows_from(const FactColumn& column, const FactColumn& lead) {
  std::vector<const FactValue*> implied(lead.values.size());
  for (std::size_t row = 0; row < column.codes.size(); ++row) {
    const FactValue* value = column.at(row);
    if (value == nullptr) continue;
    const FactValue* before = std::exchange(implied[lead.codes[row]], value);
    if (lead.at(row) == nullptr || (before != nullptr && before != value)) return false;
  }
  return true;
}

// At most `most` of them, evenly spaced, with both ends.
std::vector<double> thinned(const std::set<double>& numbers, std::size_t most) {
  std::vector<double> all(numbers.begin(), numbers.end());
  if (all.size() <= most) return all;
  std::vector<double> kept(most);
  for (std::size_t i = 0; i < most; ++i) kept[i] = all[i * (all.size() - 1) / (most - 1)];
  return kept;
}

class CandidateLister {
 public:
  CandidateLister(const FactTable& table, const CaseSet& failing,
                  const std::function<void()>& check_interrupt)
      : table_(table),
        vocabulary_(table.vocabulary()),
        failing_(failing),
        check_interrupt_(check_interrupt),
        all_(CaseSet::all(table.rows())) {}

  std::vector<CandidateFamily> list() && {
    const bool has_named_dimensions = std::ranges::any_of(
        table_.whole_case_names(),
        [&](const std::string& name) { return vocabulary_.is_dimension({"", name}); });
    for (const std::string& name : table_.whole_case_names()) {
      // A size of an operand that only repeats a dimension is left out.
      if (vocabulary_.is_dimension({"", name})) sizes_.push_back(table_.column({"", name}));
      // Options and `present` say the same in fewer words.
      if (name == "outputs") continue;
      const FactColumn column = table_.column({"", name});
      add_fact({"", name}, column, bits_of_fact(vocabulary_, name));
      add_whole_numbers({"", name}, column, bits_of_fact(vocabulary_, name));
    }
    for (const OperandFact& fact : vocabulary_.operand_facts()) add_operand_fact(fact);
    if (has_named_dimensions) add_element_counts();
    for (const auto& [condition, bits] : kCoincidences)
      add_alone(Condition::parse(condition, vocabulary_).term, bits);
    for (CandidateFamily& family : compare_sizes(table_, failing_, check_interrupt_))
      keep(std::move(family));
    share_out_chances();
    return std::move(families_);
  }

 private:
  void add_operand_fact(const OperandFact& fact) {
    const std::string name(fact.name);
    const double bits = bits_of_fact(vocabulary_, name);
    const FactColumn lead = table_.column({"", name});
    const bool is_own = fact.meaning.empty() || is_among(kOwnFacts, name);
    const bool is_compared = is_among(kComparedFacts, name);
    std::vector<std::pair<Fact, FactColumn>> differing;
    bool inputs_differ = false;
    for (const std::string& operand : table_.operand_names()) {
      if (!is_own && !is_compared) break;
      FactColumn column = table_.column({operand, name});
      if (follows_from(column, lead)) continue;
      inputs_differ |= table_.column({operand, "input"}).values.size() > 1;
      differing.emplace_back(Fact{operand, name}, std::move(column));
    }
    const Fact of_lead{inputs_differ ? table_.lead_name() : "", name};
    if (name != "placement" && !is_repeated_size(of_lead, lead)) add_fact(of_lead, lead, bits);
    if (differing.empty()) return;
    add_groups(name, lead, bits + kGroupBits);
    for (std::size_t i = 0; i < differing.size(); ++i) {
      const auto& [other, column] = differing[i];
      if (is_own) add_fact(other, column, bits + kOtherOperandBits);
      if (!is_compared || (name != "dtype" && !has_lead_size(other.operand))) continue;
      add_alone({other, Relation::unequal, {}, Fact{table_.lead_name(), name}},
                bits + kOtherOperandBits);
      for (std::size_t j = 0; j < i; ++j) {
        if (name != "dtype" && !has_lead_size(differing[j].first.operand)) continue;
        add_alone({differing[j].first, Relation::unequal, {}, other}, bits + 2 * kOtherOperandBits);
      }
    }
  }

  // A kernel's grid may go by the elements of a result, such as the M * N of a matrix product.
  void add_element_counts() {
    const FactColumn lead = table_.column({"", "elements"});
    for (const std::string& operand : table_.operand_names()) {
      const Fact fact{operand, "elements"};
      const FactColumn column = table_.column(fact);
      if (follows_from(column, lead) || is_repeated_size(fact, column)) continue;
      add_thresholds(fact, column, kUsualBits + kOtherOperandBits);
    }
  }

  // Only such an operand could be addressed as the lead is.
  bool has_lead_size(const std::string& operand) {
    const auto [entry, is_new] = has_lead_size_.try_emplace(operand);
    if (is_new) {
      entry->second =
          table_.where({{operand, "elements"}, Relation::unequal, {}, Fact{"", "elements"}})
              .empty();
    }
    return entry->second;
  }

  // In a run of vectors, the width says nothing that the element count has not said.
  bool is_repeated_size(const Fact& fact, const FactColumn& column) {
    if (!is_size(vocabulary_, fact)) return false;
    if (std::ranges::count(sizes_, column) > 0) return true;
    sizes_.push_back(column);
    return false;
  }

  void add_fact(const Fact& fact, const FactColumn& column, double bits) {
    check_interrupt_();
    if (column.values.size() < 3 && std::ranges::count(column.codes, 0) == 0) return;
    if (fact.name == "dtype") add_kindred_dtypes(fact, column, bits);
    if (fact.name == "least_stride") return add_odd_strides(fact, column, bits);
    if (!vocabulary_.is_number(fact)) return add_words(fact, column, bits);
    add_numbers(fact, column, bits);
    if (fact.name != "seed") add_thresholds(fact, column, bits);
    if (!is_size(vocabulary_, fact)) return;
    add_remainders(fact, column, bits);
    add_powers_of_two(fact, column, bits);
  }

  // Their opposites are no triggers: they would only say that the operand has several elements.
  void add_odd_strides(const Fact& fact, const FactColumn& column, double bits) {
    using enum Relation;
    CandidateFamily family;
    for (const auto& [relation, stride] :
         {std::pair(equal, 0.0), {unequal, 1}, {less, 0}, {greater, 1}})
      family.candidates.push_back({{fact, relation, {{.number = stride}}}, {}, bits + 1, HUGE_VAL});
    add(std::move(family), column);
  }

  // For a term that says more than a list of values only if several lie on each side of it.
  void add_if_varied(const Term& term, const FactColumn& column, double bits,
                     std::int64_t least_inside, std::int64_t least_outside) {
    const auto count = [&](const Term& side) {
      return std::ranges::count_if(column.values, [&](const FactValue* value) {
        return value != nullptr && side.holds(*value);
      });
    };
    if (count(term) < least_inside || count(term.opposite()) < least_outside) return;
    add({.candidates = {{term, {}, bits, HUGE_VAL}}}, column);
  }

  // A kernel may have a path of its own for a whole exponent.
  void add_whole_numbers(const Fact& fact, const FactColumn& column, double bits) {
    add_if_varied({fact, Relation::equal, {{.number = 0}}, {}, 1}, column, bits + 3, 3, 2);
  }

  // Triton kernels round a row up to a power of two, and mask the rest. This costs more than the
  // usual remainders, which so win where they fit as well.
  void add_powers_of_two(const Fact& fact, const FactColumn& column, double bits) {
    add_if_varied({fact, Relation::unequal, {{std::string(kPowerOfTwo)}}}, column, bits + 4.5, 3,
                  4);
  }

  // The values that most failures have, and the commonest of all, which a condition may exclude.
  [[nodiscard]] std::vector<const FactValue*> likely_values(const FactColumn& column,
                                                            std::size_t most) const {
    std::vector<const FactValue*> likely;
    for (const CaseSet* cases : {&all_, &failing_}) {
      const std::vector<std::int64_t> counts = column.count(*cases);
      std::vector<std::size_t> order(counts.size() - 1);
      std::iota(order.begin(), order.end(), 1);
      std::ranges::stable_sort(order, {}, [&](std::size_t i) { return -counts[i]; });
      order.resize(std::min(order.size(), most));
      for (const std::size_t i : order) {
        const auto is_same = [&](const FactValue* each) { return *each == *column.values[i]; };
        // A file's name may have a wildcard, which a condition would take for one.
        if (is_pattern(column.values[i]->word) || std::ranges::any_of(likely, is_same)) continue;
        likely.push_back(column.values[i]);
      }
    }
    return likely;
  }

  static double bits_of_choice(const FactColumn& column) {
    return std::log2(static_cast<double>(std::max<std::size_t>(column.values.size() - 1, 2)));
  }

  void add_words(const Fact& fact, const FactColumn& column, double bits) {
    CandidateFamily family{.form = Form::words, .bits = bits, .is_prominent = bits <= kUsualBits};
    // A sweep has many families of inputs because each of them finds faults.
    const double most = fact.name == "input" ? kMostInputBits : HUGE_VAL;
    const double named = bits + std::min(bits_of_choice(column), most);
    for (const FactValue* value : likely_values(column, kMostWords)) {
      // The commonest value is the default, and what departs from a default is candidate.
      double opposite = family.candidates.empty() ? bits + 1.25 : named + 0.5;
      // No kernel is right for a few whole shapes alone.
      if (fact.name == "shape") opposite = HUGE_VAL;
      family.candidates.push_back({{fact, Relation::equal, {*value}}, {}, named, opposite});
    }
    add(std::move(family), column);
  }

  void add_kindred_dtypes(const Fact& fact, const FactColumn& column, double bits) {
    CandidateFamily family;
    for (const std::string_view text : kKindredDtypes) {
      Term term = Condition::parse(text, vocabulary_).term;
      term.fact = fact;
      const auto is_member = [&](const FactValue* value) {
        return value != nullptr && term.holds(*value);
      };
      if (std::ranges::count_if(column.values, is_member) < std::ssize(term.values)) continue;
      family.candidates.push_back({term, {}, bits + 1, bits + 3});
    }
    add(std::move(family), column);
  }

  void add_numbers(const Fact& fact, const FactColumn& column, double bits) {
    CandidateFamily family;
    const auto is_landmark = [](const FactValue* value) {
      return value != nullptr &&
             (value->number == 0 || value->number == 1 || std::isnan(value->number));
    };
    for (const FactValue* value : column.values) {
      if (!is_landmark(value)) continue;
      // The option that leaves an attribute unset is the plainer name for that.
      const double named = bits + (value->word == "unset" ? 1.3 : 0.75);
      family.candidates.push_back({{fact, Relation::equal, {*value}}, {}, named, named + 0.15});
    }
    const double named = bits + 2 + bits_of_choice(column);
    for (const FactValue* value : likely_values(column, kMostNumbers)) {
      if (is_landmark(value)) continue;
      family.candidates.push_back({{fact, Relation::equal, {*value}}, {}, named, named + 1});
    }
    add(std::move(family), column);
  }

  void add_thresholds(const Fact& fact, const FactColumn& column, double bits) {
    std::set<double> all;
    std::set<double> failed;
    const std::vector<std::int64_t> failures = column.count(failing_);
    for (std::size_t i = 1; i < column.values.size(); ++i) {
      const double number = column.values[i]->number;
      if (std::isnan(number)) continue;
      all.insert(number);
      if (failures[i] > 0) failed.insert(number);
    }
    if (all.size() < 2) return;
    std::set<double> cuts;
    for (const double number : thinned(all, kMostThresholds)) cuts.insert(number);
    for (const double number : thinned(failed, kMostThresholds / 2)) {
      cuts.insert(number);
      if (const auto above = all.upper_bound(number); above != all.end()) cuts.insert(*above);
    }
    cuts.erase(*all.begin());
    CandidateFamily family{.form = Form::thresholds};
    const double named = bits + 1 + std::log2(static_cast<double>(all.size() - 1));
    for (const double cut : cuts) {
      family.candidates.push_back(
          {{fact, Relation::at_least, {{.number = cut}}}, {}, named, named});
    }
    add(std::move(family), column);
  }

  void add_remainders(const Fact& fact, const FactColumn& column, double bits) {
    CandidateFamily family;
    for (const auto& [divisor, extra] : kDivisors) {
      const Term term{fact, Relation::unequal, {{.number = 0}}, {}, divisor};
      // A remainder that one size alone has says no more than that size.
      const auto bits_for = [&](const Term& side) {
        const auto sizes = std::ranges::count_if(column.values, [&](const FactValue* value) {
          return value != nullptr && side.holds(*value);
        });
        return bits + extra + (sizes > 1 ? 0 : kLoneSizeBits);
      };
      family.candidates.push_back({term, {}, bits_for(term), bits_for(term.opposite()) + 1.5});
    }
    add(std::move(family), column);
  }

  void add_groups(const std::string& name, const FactColumn& lead, double bits) {
    std::vector<std::pair<Term, double>> terms;
    for (const std::string_view text : kGroupTerms) {
      if (text.starts_with(name + " "))
        terms.emplace_back(Condition::parse(text, vocabulary_).term, bits);
    }
    if (name == "dtype") {
      for (const FactValue* value : likely_values(lead, kMostWords)) {
        terms.emplace_back(Term{{"", name}, Relation::equal, {*value}},
                           bits + bits_of_choice(lead));
      }
    }
    CandidateFamily family{.form = Form::group, .domain = all_};
    for (const std::string_view group : {kAllInputs, kAllOutputs, kAnyOperand, kAllParameters}) {
      for (auto [term, term_bits] : terms) {
        check_interrupt_();
        term.fact.operand = group;
        family.candidates.push_back({term, table_.where(term), term_bits, HUGE_VAL});
      }
    }
    keep(std::move(family));
  }

  void add_alone(const Term& term, double bits) {
    check_interrupt_();
    CaseSet cases = table_.where(term);
    if (cases.empty()) return;
    CaseSet domain = cases | table_.where(term.opposite());
    keep({.candidates = {{term, std::move(cases), bits, bits + 2}}, .domain = std::move(domain)});
  }

  void add(CandidateFamily family, const FactColumn& column) {
    if (family.candidates.empty()) return;
    const Fact& fact = family.candidates[0].term.fact;
    family.is_about_shape = is_size(vocabulary_, fact) || fact.name == "shape";
    for (CandidatePredicate& candidate : family.candidates)
      candidate.cases = column.where(candidate.term);
    family.domain = family.candidates[0].cases | column.where(family.candidates[0].term.opposite());
    keep(std::move(family));
  }

  void keep(CandidateFamily family) {
    std::erase_if(family.candidates, [&](const CandidatePredicate& candidate) {
      return candidate.cases.empty() || candidate.cases == all_;
    });
    if (!family.candidates.empty()) families_.push_back(std::move(family));
  }

  // The more terms a run offers, the more one of them must explain to be believed.
  void share_out_chances() {
    double total = 0;
    for (const CandidateFamily& family : families_) {
      for (const CandidatePredicate& candidate : family.candidates) {
        total += std::exp2(-candidate.bits) + std::exp2(-candidate.opposite_bits);
      }
    }
    // Every term costs something, so that an idle one is never added.
    const double shift = std::max(std::log2(total), 0.0);
    for (CandidateFamily& family : families_) {
      family.bits += shift;
      for (CandidatePredicate& candidate : family.candidates) {
        candidate.bits += shift;
        candidate.opposite_bits += shift;
      }
    }
  }

  const FactTable& table_;
  const Vocabulary& vocabulary_;
  const CaseSet& failing_;
  const std::function<void()>& check_interrupt_;
  CaseSet all_;
  std::vector<FactColumn> sizes_;
  std::map<std::string, bool> has_lead_size_;
  std::vector<CandidateFamily> families_;
};

}  // namespace

std::vector<CandidateFamily> list_candidates(const FactTable& table, const CaseSet& failing,
                                             const std::function<void()>& check_interrupt) {
  return CandidateLister(table, failing, check_interrupt).list();
}

}  // namespace opsweep
