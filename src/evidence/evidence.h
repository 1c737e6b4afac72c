#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "opsweep/placement.h"

/// What a worker learns from one failing case while it has the tensors: see
/// docs/reference/evidence.md.
namespace opsweep {

/// The question that a finding answers.
enum class Topic : std::uint8_t {
  place,       ///< where the wrong elements lie
  inputs,      ///< for which input values
  hypothesis,  ///< what the backend did instead
};

/// Judged elements on each side of a claim. For a hypothesis, inside are those that it fits.
struct Split {
  std::int64_t wrong_inside = 0;
  std::int64_t right_inside = 0;
  std::int64_t wrong_outside = 0;
  std::int64_t right_outside = 0;
  bool operator==(const Split&) const = default;
};

struct Finding {
  Topic topic = Topic::place;
  /// A stable name, such as "last-partial-tile", "nan" or "ignored-attribute".
  std::string label;
  /// What the label is about, if it needs that: an input, output, attribute, operator or dtype.
  std::string subject;
  /// A clause that depends on the label and subject alone, so that cases can be counted by it:
  /// "the wrong elements lie in the last partial tile".
  std::string claim;
  /// This case's particulars, or empty: "rows 32-39, columns 64-69".
  std::string detail;
  /// The numbers in the detail: a factor, an offset, the ends of a range, or a part's index.
  std::vector<double> values;
  /// What the split counts: "elements", "channels" or "matrices".
  std::string unit = "elements";
  Split split;
  bool operator==(const Finding&) const = default;
};

/// The output with the most wrong elements, folded to two dimensions and padded as it is stored.
struct WrongMap {
  std::string output;
  std::optional<std::int64_t> rank;
  Extent size;
  /// The elements that one character covers.
  Extent cell;
  bool is_tiled = false;
  std::optional<Extent> shard;
  /// ' ' where nothing was judged, '.' where all is right, '#' where all is wrong, and otherwise
  /// the wrong share in tenths, from '0' (under a tenth) to '9'.
  std::vector<std::string> rows;
  bool operator==(const WrongMap&) const = default;
};

/// The error of one output against the values of one input.
struct ErrorProfile {
  struct Bin {
    /// The least and the greatest value in it. NaN and each infinity have a bin of their own.
    double low = 0;
    double high = 0;
    std::int64_t right = 0;
    std::int64_t wrong = 0;
    /// As a share of the bound.
    double worst_error = 0;
  };

  std::string output;
  std::string input;
  /// In rising order, with NaN last. None is empty.
  std::vector<Bin> bins;
};

/// Values of one input for which the results are right, from which `explain` takes the ends of a
/// range.
struct RightValues {
  std::string input;
  /// The nearest on each side of each span of wrong values.
  std::vector<double> nearest;
  /// The least and the greatest of each sign. A result that overflows or underflows would be right
  /// in spite of most faults, so those do not count here.
  std::vector<double> outermost;
};

struct Evidence {
  /// Hypotheses first, then places and inputs. Empty if nothing fits.
  std::vector<Finding> findings;
  std::optional<WrongMap> map;
  std::optional<ErrorProfile> profile;
  /// For the input that a finding blames, or else the first.
  std::optional<RightValues> right_values;
};

/// The claim, its detail and its counts, as one sentence.
std::string describe(const Finding& finding);

nlohmann::ordered_json to_json(const Evidence& evidence);
Evidence evidence_from_json(const nlohmann::ordered_json& json);

}  // namespace opsweep
