#pragma once

#include <string_view>

#include "replay/commands.h"

namespace opsweep::replay {

bool is_miopen_batch_norm(std::string_view name);
bool is_miopen_flag(std::string_view word);

/// Reads what follows "MIOpenDriver": the command's name, then its flags.
Command read_miopen(Words words);

}  // namespace opsweep::replay
