#pragma once

#include <string>
#include <string_view>

#include "ops/signature.h"

/// NVIDIA's libraries, called as they come, on the current device and the default stream. Each
/// `check_` throws Unsupported for a call that its library cannot express, and reads no element.
namespace opsweep::nvidia {

// cuDNN
std::string cudnn_version();
void check_batch_norm(const Call& call);
void run_batch_norm(const Call& call);

// cuSOLVER
std::string cusolver_version();
/// Chooses a routine by name, or the usual one for "". Throws Error for any other name.
void choose_eigh_routine(std::string_view name);
void check_eigh(const Call& call);
void run_eigh(const Call& call);

// NCCL
void check_collective(const Call& call);
void run_collective(const Call& call);

}  // namespace opsweep::nvidia
