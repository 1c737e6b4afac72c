#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "explain/causes.h"

/// Causes in words.
namespace opsweep {

/// "208 failures (unwritten) when shard = block and logical_height < padded_height"
std::string headline(const Cause& cause);

/// The sentences that go under it: the counts on both sides, and then the clues.
std::vector<std::string> remarks(const Cause& cause);

/// A numbered list for a terminal, with at most `most` causes. Each has commands to go on with if
/// `options` is given, such as "--backend mine.so".
std::string format_causes(const std::vector<Cause>& causes, std::size_t most,
                          const std::optional<std::string>& options);

/// The meaning of each derived fact that the conditions name, one a line.
std::string format_glossary(const std::vector<Cause>& causes);

}  // namespace opsweep
