#pragma once

#include <sys/types.h>

#include <csignal>
#include <cstddef>
#include <functional>
#include <vector>

namespace opsweep {

/// While a FenceTrap exists, an access to a fence (guard pages) by any thread does not kill the
/// process. The page is made accessible, filled with zeros, and the access resumes. So the call
/// returns, even if it uses threads or waits for other ranks. Any other fault goes to the previous
/// handler, as do fence faults after a runaway loop has touched 4,096 pages. The destructor
/// protects the pages again.
class FenceTrap {
 public:
  /// Runs on the faulting thread, one call at a time. A write is first reported as a read.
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
