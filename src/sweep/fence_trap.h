#pragma once

#include <sys/types.h>

#include <csignal>
#include <cstddef>
#include <functional>
#include <vector>

namespace opsweep {

/// While it exists, an access to a fence does not end the process, whichever thread makes it. The
/// page is opened, with zeros in it, and the access goes on. So the call returns, even if it uses
/// threads or waits for other ranks. Any other fault goes to the handler that was there before, as
/// do those of a loop that has run through 4,096 pages. The end of the trap closes the pages again.
class FenceTrap {
 public:
  /// Runs in the thread that faulted, one at a time. A write is told as a read first.
  using Listener = std::function<void(const std::byte* address, bool is_write)>;

  explicit FenceTrap(Listener listener);
  ~FenceTrap();
  FenceTrap(const FenceTrap&) = delete;
  FenceTrap& operator=(const FenceTrap&) = delete;

 private:
  struct OpenedPage {
    std::byte* page;
    pid_t thread;
    bool operator==(const OpenedPage&) const = default;
  };

  static void on_fault(int signal, siginfo_t* fault, void* context);
  bool open_page_at(std::byte* address);

  Listener listener_;
  std::vector<OpenedPage> opened_;
};

}  // namespace opsweep
