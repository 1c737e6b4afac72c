#pragma once

#include <cstddef>

#include "opsweep/backend.h"

/// What opsweep-cuda.so offers besides its backend: the kernels, on memory and streams that belong
/// to a caller who does not link CUDA. Results are as in the C interface, and the thread's current
/// device stays as it is.
struct OpsweepGpuLibrary {
  int (*compute)(const OpsweepCall* call, int device, void* stream, bool waits, char* message);
  int (*allocate)(int device, std::size_t bytes, void** data, char* message);
  void (*release)(void* data);
};

extern "C" __attribute__((visibility("default"))) const OpsweepGpuLibrary* opsweep_gpu_library();
