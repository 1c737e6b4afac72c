#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "opsweep/attributes.h"

namespace opsweep {

/// Runs a native kernel on the CPU, on tensors of any dtype and placement that the operator takes:
///
///     compute("elu_bw", {grad, x}, {dx}, {{"alpha", 1.5}});
///
/// Omitted attributes take their defaults. An output may be the very same view as an input, but may
/// not overlap another tensor otherwise. Padding within an output's tiles is set to zero. Results
/// do not depend on the number of threads, but for eigh on fewer matrices than threads from order
/// 512 on. Throws Error for a bad call, before writing anything.
///
/// A collective takes one input and one output for each rank. The mesh is one line unless given:
///
///     compute("all_gather", {x0, x1, x2, x3}, {y0, y1, y2, y3}, {{"mesh", "2x2"}, {"dim", -1.0}});
///
/// Only all_reduce and broadcast may write a rank's y over its x.
void compute(std::string_view op, const Operands& inputs, const Operands& outputs,
             const Attributes& attributes = {});

/// At first OPSWEEP_THREADS if that is set, and otherwise the processors this process may use. A
/// forked child starts at 1, and stays there if a kernel had already used threads.
int thread_count();
void set_thread_count(int threads);

/// Those that this build has and this machine runs, best first: "avx512", "avx2", "sse4", "neon"
/// and "baseline".
std::vector<std::string> instruction_sets();
std::string instruction_set();

/// Applies to the whole process; no kernel may be running. Throws Error for one that is not listed.
void use_instruction_set(std::string_view name);

}  // namespace opsweep
