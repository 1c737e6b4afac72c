#pragma once

#include <cstdint>
#include <string>

namespace opsweep {

/// The processors that this process may run on.
int usable_processors();

/// The least of the machine's memory and the limits on this process and its control groups.
std::uint64_t usable_memory_bytes();

/// How many of this process's threads are running or runnable, including the caller.
int running_threads();

/// This process's page faults so far, minor and major.
std::int64_t page_faults();

/// Host name, processor model and operating system, on one line.
std::string describe_machine();

}  // namespace opsweep
