#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "opsweep/tensor.h"

namespace opsweep {

using IntegerPairs = std::vector<std::array<std::int64_t, 2>>;

/// A number, one of an attribute's named choices, or a list. A list may be given as text too, as a
/// case line spells it: "2x4", "0:1+1:0".
using AttributeValue = std::variant<double, std::string, std::vector<std::int64_t>, IntegerPairs>;
using Attributes = std::map<std::string, AttributeValue, std::less<>>;

/// An operator's tensors in the order of its signature. An output that is not wanted is empty, as
/// is an input that is given as a scalar attribute of the same name.
using Operands = std::vector<std::optional<Tensor>>;

}  // namespace opsweep
