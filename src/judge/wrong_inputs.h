#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

/// The values that the inputs have at the wrong elements, for conditions such as `x >= 60`.
namespace opsweep {

struct Call;

/// Both ends occur. NaN, zero and each infinity are spans of their own.
struct ValueSpan {
  double low = 0;
  double high = 0;
};

struct InputSpans {
  std::string input;
  /// A few spans that hold its value at every wrong element. Rising, with NaN last.
  std::vector<ValueSpan> spans;
};

/// Only the inputs that have a value for each wrong element.
using WrongInputs = std::vector<InputSpans>;

/// For the marked elements of one output. An input has a value for each if it has the output's
/// dimensions, or is broadcast to them.
WrongInputs inputs_at(const Call& call, std::size_t output, const std::vector<bool>& is_wrong);

/// Those of two sets of wrong elements together.
WrongInputs joined(const WrongInputs& first, const WrongInputs& second);

/// Empty if the input has none.
const std::vector<ValueSpan>& spans_of(const WrongInputs& inputs, std::string_view name);

}  // namespace opsweep
