#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "execute/verdict.h"

/// Tells the ranks that broke off a case from those that were left waiting for them.
namespace opsweep {

/// What the runner knows of one rank when a case ends.
struct RankReport {
  std::optional<Verdict> verdict;
  /// When the verdict came, in seconds from the start of the case.
  double arrival = 0;
  /// Whether the verdict is a crash whose reason says how the process ended.
  bool has_ended = false;
  /// Whether it owes the runner a reply.
  bool is_working = false;
  /// After a timeout, whether it was found inside a library of collectives.
  bool is_in_transport = false;
};

struct Blame {
  Verdict verdict;
  /// Those whose output tells more.
  std::vector<int> ranks;
};

/// Whether the rank got as far as looking at its result.
bool was_judged(const Verdict& verdict);

/// For a case in which some rank has a verdict that was not judged.
Blame blame_early_end(const std::vector<RankReport>& reports);

/// For a case in which some rank is still working.
Blame blame_timeout(const std::vector<RankReport>& reports, double seconds);

/// Whether a line of a native stack trace lies in MPI, gloo, NCCL or torch.distributed.
bool is_transport_frame(std::string_view frame);

}  // namespace opsweep
