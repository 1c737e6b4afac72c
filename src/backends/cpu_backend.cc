#include "backends/cpu_backend.h"

#include <string>

#include "backends/c_call.h"
#include "backends/c_errors.h"
#include "kernels/cpu/batch_norm/batch_norm.h"
#include "kernels/cpu/eigh/eigh.h"
#include "ops/batch_norm/signatures.h"
#include "ops/eigh/signatures.h"
#include "opsweep/kernels.h"

namespace opsweep {
namespace {

int open(const char* device, char* message);

int supports(const OpsweepCall* c_call, char* message) {
  const int status = report_errors(message, [&] {
    const Signature& signature = find_signature(c_call->op);
    if (batch_norm::direction_of(signature)) cpu::check_batch_norm_placements(call_from_c(*c_call));
    if (eigh::is_eigh(signature)) cpu::check_eigh_placements(call_from_c(*c_call));
  });
  return status == OPSWEEP_OK ? OPSWEEP_OK : OPSWEEP_UNSUPPORTED;
}

int run(const OpsweepCall* c_call, char* message) {
  return report_errors(message, [&] {
    const Call call = call_from_c(*c_call);
    compute(c_call->op, call.inputs, call.outputs, call.attributes);
  });
}

OpsweepBackend table{.interface_version = OPSWEEP_INTERFACE_VERSION,
                     .struct_size = sizeof(OpsweepBackend),
                     .name = "cpu",
                     .takes = OPSWEEP_TAKES_STRIDES | OPSWEEP_TAKES_TILES | OPSWEEP_TAKES_SHARDS |
                              OPSWEEP_TAKES_BLOCK_FLOATS | OPSWEEP_TAKES_MESHES |
                              OPSWEEP_TAKES_BROADCASTS,
                     .open = open,
                     .supports = supports,
                     .run = run};

int open(const char* device, char* message) {
  return report_errors(message, [&] {
    if (*device != '\0') use_instruction_set(device);
    thread_count();  // a bad OPSWEEP_THREADS is the user's mistake, not a failure of every case
    static std::string version;
    version = OPSWEEP_VERSION "+" + instruction_set();
    table.version = version.c_str();
  });
}

}  // namespace

const OpsweepBackend& cpu_backend() { return table; }

}  // namespace opsweep
