#pragma once

#include <nccl.h>

#include <cstdint>
#include <string>

#include "ops/call.h"

/// NCCL among the workers of one group. Rank r uses the r-th GPU, counting from the selected one.
namespace opsweep::nccl {

/// Throws cuda::DeviceError, with NCCL's message, unless `status` is ncclSuccess.
void check(ncclResult_t status);

/// Such as "2.28.3".
std::string version();

/// As cuda::open_device, for this rank's GPU. Returns the description of `first_gpu`.
std::string open_device_of_rank(const std::string& first_gpu);

/// Throws Unsupported if a collective's ranks outnumber the GPUs, as NCCL cannot share one.
void check_enough_gpus(const Call& call);

/// The communicator of all ranks. The first call blocks until every rank has called it.
ncclComm_t world();

/// Runs `post` inside one NCCL group, so that no send blocks on a receive that is posted after it.
template <class Post>
void in_one_group(const Post& post) {
  check(ncclGroupStart());
  post();
  check(ncclGroupEnd());
}

}  // namespace opsweep::nccl
