#pragma once

#include <nccl.h>

#include <cstdint>
#include <string>

#include "ops/signature.h"

/// NCCL among the workers of one group, of which rank r has the r-th GPU from the chosen one.
namespace opsweep::nccl {

/// Throws cuda::DeviceError, with NCCL's words.
void check(ncclResult_t status);

/// Such as "2.28.3".
std::string version();

/// As cuda::open_device, for this worker's own GPU. Returns the chosen one's description.
std::string open_device_of_rank(const std::string& first_gpu);

/// Throws Unsupported if a collective's ranks outnumber the GPUs, as NCCL cannot share one.
void check_enough_gpus(const Call& call);

/// All ranks. The first call waits for the others to make theirs.
ncclComm_t world();

/// Makes the calls of `post` as one, so that no send waits for a receive that comes after it.
template <class Post>
void in_one_group(const Post& post) {
  check(ncclGroupStart());
  post();
  check(ncclGroupEnd());
}

}  // namespace opsweep::nccl
