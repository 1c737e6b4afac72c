#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/store.h"

/// The options of the commands that reproduce a result.
namespace opsweep {

/// The options by which another command would judge alike, each after a space.
std::string judging_options(const std::vector<std::string>& operator_files,
                            const Arithmetics& declared);

/// All that `check` needs besides a case. Nothing if the backend was a Python object.
std::optional<std::string> options_to_rerun(const Store& store, const RunRecord& run);

}  // namespace opsweep
