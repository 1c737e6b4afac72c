#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "ops/registry.h"

/// The operators that were added to a registry, as JSON. Workers get it, and a run stores it.
namespace opsweep {

/// Makes an operator again from its signature and Operator::body. Null for a body that it does not
/// know.
using OperatorReader =
    std::function<std::shared_ptr<const Operator>(const Signature&, const std::string& body)>;

/// From the JSON of one definition.
Signature read_signature(std::string_view text);

/// The files that the bodies of the added operators name as their source, without repeats.
std::vector<std::string> source_files(const Registry& registry);

/// Empty if none was added.
std::string write_definitions(const Registry& registry);

/// An operator that `reader` does not make has its signature alone. That is enough to read its
/// cases, but not to run one. Throws Error for damaged text.
Registry read_definitions(std::string_view text, const OperatorReader& reader = {});

}  // namespace opsweep
