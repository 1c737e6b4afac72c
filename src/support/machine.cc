#include "support/machine.h"

#include <fmt/format.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "support/text.h"

namespace opsweep {
namespace {

std::string processor_model() {
  std::ifstream cpuinfo("/proc/cpuinfo");
  for (std::string line; std::getline(cpuinfo, line);) {
    if (line.starts_with("model name")) return std::string(split(line, ":").back());
  }
  return "unnamed processor";
}

// The cgroup memory limit, as in a container. Exceeding it gets the process killed, instead of
// making an allocation fail.
std::uint64_t control_group_limit() {
  namespace fs = std::filesystem;
  std::uint64_t least = UINT64_MAX;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool is_unified = line.starts_with("0::");
    if (!is_unified && line.find(":memory:") == std::string::npos) continue;
    fs::path folder = is_unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory";
    for (const std::string_view step : split(std::string_view(line).substr(line.find('/')), "/")) {
      folder /= step;
      std::uint64_t limit = 0;
      std::ifstream file(folder / (is_unified ? "memory.max" : "memory.limit_in_bytes"));
      if (file >> limit) least = std::min(least, limit);
    }
  }
  return least;
}

}  // namespace

int usable_processors() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0) return CPU_COUNT(&allowed);
  return static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
}

std::uint64_t usable_memory_bytes() {
  static const std::uint64_t of_group = control_group_limit();
  rlimit addresses{};
  getrlimit(RLIMIT_AS, &addresses);
  const auto physical = static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  return std::min<std::uint64_t>({physical, of_group, addresses.rlim_cur});
}

int running_threads() {
  int running = 0;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string status;
    std::getline(std::ifstream(thread.path() / "stat"), status);
    running += status.find(") R ") != std::string::npos ? 1 : 0;
  }
  return running;
}

std::int64_t page_faults() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_minflt + usage.ru_majflt;
}

std::string describe_machine() {
  utsname system{};
  uname(&system);
  return fmt::format("{}: {} x {}, {} {} {}", system.nodename, usable_processors(),
                     processor_model(), system.sysname, system.release, system.machine);
}

}  // namespace opsweep
