#pragma once

#include <string>

#include "opsweep/backend.h"

namespace opsweep::cuda {

/// The native kernels on one GPU, which also holds every rank of a mesh.
const OpsweepBackend& backend();

/// Makes current the GPU that `device` numbers, or GPU 0. Throws Error with the reason if it cannot.
void open_device(const std::string& device);

/// The current GPU and the runtime, such as "NVIDIA H100, CUDA 13.0".
std::string device_description();

}  // namespace opsweep::cuda
