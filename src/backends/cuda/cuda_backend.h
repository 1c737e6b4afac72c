#pragma once

#include <string>

#include "opsweep/backend.h"

namespace opsweep::cuda {

/// The native kernels on one GPU, which also holds every rank of a mesh.
const OpsweepBackend& backend();

/// The GPU that `device` numbers, or GPU 0. Throws Error with the reason if there is none.
int find_device(const std::string& device);

/// Makes a GPU the current one, and that of the backend's memory.
void open_device(int device);

/// Such as "NVIDIA H100, CUDA 13.0". Throws Error for a GPU that is too old.
std::string device_description(int device);

}  // namespace opsweep::cuda
