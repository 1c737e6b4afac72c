#include "execute/fence_trap.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <mutex>
#include <utility>

#include "execute/fenced_pages.h"
#include "support/signals.h"

namespace opsweep {
namespace {

constexpr std::size_t kMostOpenedPages = 4096;

// The handler takes locks and allocates. That is safe for a fault in a fence, which comes from the
// backend's own load or store: never from within malloc, nor from code that holds these locks.
std::recursive_mutex trap_mutex;
// There are several only if threads of one process run sweeps at once. The newest gets the faults.
std::vector<FenceTrap*> traps;
struct sigaction earlier_action;

}  // namespace

// The handler is installed for each call, since a library may replace it at any time.
FenceTrap::FenceTrap(Listener listener) : listener_(std::move(listener)) {
  const std::scoped_lock lock(trap_mutex);
  traps.push_back(this);
  struct sigaction action{};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  struct sigaction replaced{};
  sigaction(SIGSEGV, &action, &replaced);
  if (replaced.sa_sigaction != on_fault) earlier_action = replaced;
}

FenceTrap::~FenceTrap() {
  const std::scoped_lock lock(trap_mutex);
  for (const OpenedPage& opened : opened_) {
    madvise(opened.page, page_bytes(), MADV_DONTNEED);
    mprotect(opened.page, page_bytes(), PROT_NONE);
  }
  std::erase(traps, this);
  if (!traps.empty()) return;
  struct sigaction replaced{};
  sigaction(SIGSEGV, &earlier_action, &replaced);
  if (replaced.sa_sigaction != on_fault) sigaction(SIGSEGV, &replaced, nullptr);
}

void FenceTrap::on_fault(int /*signal*/, siginfo_t* fault, void* /*context*/) {
  const int error_number = errno;
  const std::scoped_lock lock(trap_mutex);
  auto* const address = static_cast<std::byte*>(fault->si_addr);
  if (fault->si_code != SEGV_ACCERR || traps.empty() || !is_in_fence(address) ||
      !traps.back()->open_page_at(address)) {
    // The earlier handler is used only once, since it may chain back to this one.
    pass_signal_to(std::exchange(earlier_action, {}), *fault);
  }
  errno = error_number;
}

// The first fault makes the page readable. If the same thread faults there again, it must be
// writing. This tells reads from writes without any processor-specific code.
bool FenceTrap::open_page_at(std::byte* address) {
  const OpenedPage access{address - reinterpret_cast<std::uintptr_t>(address) % page_bytes(),
                          static_cast<pid_t>(syscall(SYS_gettid))};
  const bool is_write = std::ranges::find(opened_, access) != opened_.end();
  if (!is_write && opened_.size() == kMostOpenedPages) return false;
  if (!is_write) opened_.push_back(access);
  listener_(address, is_write);
  return mprotect(access.page, page_bytes(), is_write ? PROT_READ | PROT_WRITE : PROT_READ) == 0;
}

}  // namespace opsweep
