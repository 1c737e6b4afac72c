#pragma once

#include <cstdint>
#include <string>

namespace opsweep {

/// The processors that this process may run on.
int usable_processors();

std::uint64_t physical_memory_bytes();

/// Host name, processor model and operating system, on one line.
std::string describe_machine();

}  // namespace opsweep
