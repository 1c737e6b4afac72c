#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "opsweep/shape.h"

namespace opsweep {

/// The canonical spelling of a `strides` value: a pattern's name or a list. Throws Error.
std::string normalise_strides(std::string_view text);

/// The strides that a canonical value gives a shape; nothing for "contiguous".
std::optional<Strides> strides_of(std::string_view value, const Shape& shape);

}  // namespace opsweep
