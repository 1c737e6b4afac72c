#include "backends/backend.h"
#include "backends/nvidia/libraries.h"

namespace opsweep::nvidia {

std::string cusolver_version() { return "unused"; }
void check_eigh(const Call& call) { throw Unsupported(call.signature->name); }
void run_eigh(const Call& call) { check_eigh(call); }
void choose_eigh_routine(std::string_view /*name*/) {}
}  // namespace opsweep::nvidia
