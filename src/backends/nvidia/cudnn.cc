#include "backends/backend.h"
#include "backends/nvidia/libraries.h"

namespace opsweep::nvidia {

std::string cudnn_version() { return "unused"; }
void check_batch_norm(const Call& call) { throw Unsupported(call.signature->name); }
void run_batch_norm(const Call& call) { check_batch_norm(call); }

}  // namespace opsweep::nvidia
