#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "opsweep/tensor.h"

namespace opsweep {

/// A number, or one of an attribute's named choices.
using AttributeValue = std::variant<double, std::string>;
using Attributes = std::map<std::string, AttributeValue, std::less<>>;

/// An operator's tensors in the order of its signature. An output that is not wanted is empty, as
/// is an input that is given as a scalar attribute of the same name.
using Operands = std::vector<std::optional<Tensor>>;

}  // namespace opsweep
