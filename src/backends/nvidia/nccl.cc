#include "backends/backend.h"
#include "backends/nvidia/libraries.h"

namespace opsweep::nvidia {

std::string nccl_version() { return "unused"; }
void check_collective(const Call& call) { throw Unsupported(call.signature->name); }
void run_collective(const Call& call) { check_collective(call); }

}  // namespace opsweep::nvidia
