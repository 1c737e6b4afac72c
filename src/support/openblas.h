#pragma once

#include <string>

/// OpenBLAS is loaded on first use, so that a process that never needs it pays nothing, and with
/// local symbols, so that it and another BLAS never call each other. The first call that needs it
/// throws Error if it cannot be loaded.
namespace opsweep {

/// OpenBLAS has a fixed table of buffers, which Debian sizes for this many threads.
inline constexpr int kMostOpenBlasCallers = 64;

void* openblas_symbol(const char* name);

template <class Function>
Function* openblas_function(const char* name) {
  return reinterpret_cast<Function*>(openblas_symbol(name));
}

/// OpenBLAS's version and the kernels that it chose for this processor: "0.3.21-haswell".
std::string openblas_version();

/// Sets how many threads OpenBLAS uses for calls from this thread, until the end of the scope.
class OpenBlasThreads {
 public:
  explicit OpenBlasThreads(int threads);
  ~OpenBlasThreads();
  OpenBlasThreads(const OpenBlasThreads&) = delete;
  OpenBlasThreads& operator=(const OpenBlasThreads&) = delete;

 private:
  void (*set_)(int);
  int saved_;
};

}  // namespace opsweep
