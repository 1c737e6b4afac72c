// The backend `mpi`: the native kernels, with each rank of a collective in a process of its own.

#include <fmt/format.h>

#include <array>
#include <cstdlib>
#include <optional>
#include <string>

#include "backends/c_call.h"
#include "backends/c_errors.h"
#include "backends/cpu_backend.h"
#include "backends/mpi/transport.h"
#include "support/text.h"

namespace opsweep::mpi {
namespace {

OpsweepBackend table;
std::optional<Transport> transport;

std::int64_t message_bytes() {
  const char* given = std::getenv("OPSWEEP_MPI_MESSAGE_BYTES");
  if (given == nullptr) return kLargestMessageBytes;
  try {
    const std::int64_t bytes = parse_integer(trim(given));
    if (bytes >= 1 && bytes <= kLargestMessageBytes) return bytes;
    throw Error(fmt::format("it must be from 1 to {}, not {}", kLargestMessageBytes, bytes));
  } catch (const Error& error) {
    throw Error(fmt::format("OPSWEEP_MPI_MESSAGE_BYTES: {}", error.what()));
  }
}

// Such as "Open MPI v4.1.4".
std::string library_version() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  check(MPI_Get_library_version(text.data(), &length));
  return std::string(split(text.data(), ",\n").front());
}

void join_world(std::int64_t ranks) {
  int provided = 0;
  check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided));
  check(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
  int size = 0;
  check(MPI_Comm_size(MPI_COMM_WORLD, &size));
  if (size != ranks) {
    throw Error(fmt::format("MPI sees {} of {} ranks; the mpirun on the PATH must be that of {}",
                            size, ranks, library_version()));
  }
}

int open(const char* device, char* message) {
  if (const int code = cpu_backend().open(device, message); code != OPSWEEP_OK) return code;
  return report_errors(message, [] {
    static const std::string version =
        fmt::format("{} ({})", cpu_backend().version, library_version());
    table.version = version.c_str();
    const std::int64_t limit = message_bytes();
    if (const char* ranks = std::getenv("OPSWEEP_RANKS")) {
      join_world(parse_integer(ranks));
      transport.emplace(limit);
    }
  });
}

int run(const OpsweepCall* call, char* message) {
  if (call->mesh == nullptr) return cpu_backend().run(call, message);
  return report_errors(message, [&] { transport.value().run(call_from_c(*call)); });
}

}  // namespace
}  // namespace opsweep::mpi

const OpsweepBackend* opsweep_backend() {
  OpsweepBackend& table = opsweep::mpi::table;
  table = opsweep::cpu_backend();
  table.name = "mpi";
  table.open = opsweep::mpi::open;
  table.run = opsweep::mpi::run;
  table.launch = OPSWEEP_LAUNCH_MPI_RANKS;
  return &table;
}
