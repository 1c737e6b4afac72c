#pragma once

#include <filesystem>

#include "case/case.h"
#include "judge/rank_inputs.h"

/// What `--save` writes: x.npy, or x.rank0.npy and so on for a collective. These throw Error.
namespace opsweep {

/// Also removes the outputs of an earlier case.
void save_inputs(const std::filesystem::path& folder, const Case& subject, const Call& call);
void save_references(const std::filesystem::path& folder, const Operator& op, const Call& call,
                     const ChunkReader& ranks);
void save_outputs(const std::filesystem::path& folder, const Call& call);

}  // namespace opsweep
