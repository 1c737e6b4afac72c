#pragma once

#include <string>

#include "kernels/cuda/eigh/cusolver.h"
#include "ops/call.h"

/// NVIDIA's libraries, called as they come, on the current device and the default stream. Each
/// `check_` throws Unsupported for a call that its library cannot express, and reads no element.
namespace opsweep::nvidia {

// cuDNN
std::string cudnn_version();
/// From now on, training and its gradient ask for CUDNN_BATCHNORM_SPATIAL_PERSISTENT.
void prefer_persistent_mode();
void check_batch_norm(const Call& call);
void run_batch_norm(const Call& call);

// cuSOLVER
std::string cusolver_version();
void choose_eigh_routine(cuda::eigh::Routine routine);
void check_eigh(const Call& call);
void run_eigh(const Call& call);

// NCCL
void check_collective(const Call& call);
void run_collective(const Call& call);

}  // namespace opsweep::nvidia
