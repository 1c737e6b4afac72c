#pragma once

#include <cstdint>
#include <string>

namespace opsweep {

/// The processors that this process may run on.
int usable_processors();

/// The least of the machine's memory and the limits on this process and its control groups.
std::uint64_t usable_memory_bytes();

/// Of this process: those that are on a processor or wait for one, the caller included.
int running_threads();

/// How often this process has waited for a page to be mapped.
std::int64_t page_faults();

/// Host name, processor model and operating system, on one line.
std::string describe_machine();

}  // namespace opsweep
