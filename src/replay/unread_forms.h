#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "replay/commands.h"

namespace opsweep::replay {

/// Whether a word names that program, with any folder.
bool is_program(std::string_view word, std::string_view name);

/// For words that no reader has taken: what they are, if they look like a case or a command.
/// `had_case` says that a case line has been taken out of their line. Throws LeftOut for a case of
/// an operator that opsweep lacks, and Error if its name is one letter from an operator's.
std::optional<std::string> unread_form(Words words, bool had_case);

}  // namespace opsweep::replay
