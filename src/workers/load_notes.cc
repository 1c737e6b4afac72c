#include "workers/load_notes.h"

#include <fmt/format.h>
#include <link.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <span>

#include "support/hash.h"
#include "workers/protocol.h"

namespace opsweep {
namespace {

// Reports a library by a hash of its read-only segments. For one that has no file any more, because
// it was built in a temporary folder or in memory.
void note_by_contents(const dl_phdr_info& library) {
  std::uint64_t digest = 0;
  for (const auto& segment : std::span(library.dlpi_phdr, library.dlpi_phnum)) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_R) == 0) continue;
    if ((segment.p_flags & PF_W) != 0) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers
    const auto* bytes = reinterpret_cast<const char*>(library.dlpi_addr + segment.p_vaddr);
    digest = hash_text({bytes, segment.p_filesz}, digest);
  }
  std::array<char, 64> name{};
  note_loaded_file(
      {name.data(), fmt::format_to(name.data(), "{}{:016x}", kDeletedLibrary, digest)});
}

int note_library(dl_phdr_info* library, std::size_t /*size*/, void* /*data*/) {
  const std::string_view path = library->dlpi_name;
  if (!path.empty()) {
    if (path.find('/') == std::string_view::npos) return 0;  // the vDSO, which has no file
    const bool is_gone = path.starts_with("/proc/") || access(library->dlpi_name, F_OK) != 0;
    is_gone ? note_by_contents(*library) : note_loaded_file(path);
    return 0;
  }
  // The loader has no name for the program, which comes first.
  static std::atomic<std::uint64_t> noted_loads = 0;
  if (noted_loads.exchange(library->dlpi_adds) == library->dlpi_adds) return 1;
  std::array<char, PATH_MAX> program{};
  if (readlink("/proc/self/exe", program.data(), program.size() - 1) > 0) {
    note_loaded_file(program.data());
  }
  return 0;
}

}  // namespace

void note_loaded_file(std::string_view path) {
  if (path.size() > PATH_MAX || path.find('\n') != std::string_view::npos) return;
  const auto piece = [](std::string_view text) {
    return iovec{const_cast<char*>(text.data()), text.size()};
  };
  // One sendmsg of this size is atomic, so lines from different threads do not interleave.
  std::array pieces{piece(protocol::kLoaded), piece(path), piece("\n")};
  const msghdr line{.msg_iov = pieces.data(), .msg_iovlen = pieces.size()};
  while (sendmsg(protocol::kChannel, &line, MSG_NOSIGNAL) < 0 && errno == EINTR) {
  }
}

void note_loaded_libraries() { dl_iterate_phdr(note_library, nullptr); }

}  // namespace opsweep
