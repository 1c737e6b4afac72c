#pragma once

#include <functional>
#include <iosfwd>
#include <vector>

#include "store/chosen_runs.h"

namespace opsweep {

/// Writes one page that needs no other file. It lists every case, and has the evidence of each
/// cause's example and of a sample of the other failures. `check_interrupt` may throw.
void write_html(std::ostream& page, const std::vector<StoredRun>& runs,
                const std::function<void()>& check_interrupt);

}  // namespace opsweep
