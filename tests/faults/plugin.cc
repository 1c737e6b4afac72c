// The planted faults behind the C interface. The device names one of them, or the controls.

#include <algorithm>
#include <cstdio>
#include <exception>

#include "backends/c_call.h"
#include "faults/planted/fault.h"
#include "support/text.h"

namespace opsweep::faults {
namespace {

// The kernels of the open device, by operator.
decltype(Catalogue::controls) kernels;

int refuse(int code, const std::string& reason, char* message) {
  std::snprintf(message, OPSWEEP_MESSAGE_BYTES, "%s", reason.c_str());
  return code;
}

int open(const char* device, char* message) {
  std::vector<std::string> names{std::string(kControl)};
  if (device == kControl) kernels = catalogue().controls;
  for (const Fault& fault : catalogue().faults) {
    names.push_back(fault.name);
    if (fault.name == device) kernels = {{fault.op, fault.kernel}};
  }
  if (!kernels.empty()) return OPSWEEP_OK;
  return refuse(OPSWEEP_ERROR, unknown_name("fault", device, names), message);
}

int supports(const OpsweepCall* call, char* message) {
  if (kernels.contains(call->op)) return OPSWEEP_OK;
  return refuse(OPSWEEP_UNSUPPORTED, "this device has no kernel for the operator", message);
}

int run(const OpsweepCall* call, char* message) {
  try {
    kernels.at(call->op)(call_from_c(*call));
    return OPSWEEP_OK;
  } catch (const std::exception& error) {
    return refuse(OPSWEEP_ERROR, error.what(), message);
  }
}

const OpsweepBackend kTable{.interface_version = OPSWEEP_INTERFACE_VERSION,
                            .struct_size = sizeof(OpsweepBackend),
                            .name = "faults",
                            .version = OPSWEEP_VERSION,
                            .takes = OPSWEEP_TAKES_STRIDES | OPSWEEP_TAKES_TILES |
                                     OPSWEEP_TAKES_SHARDS | OPSWEEP_TAKES_BLOCK_FLOATS |
                                     OPSWEEP_TAKES_MESHES,
                            .open = open,
                            .supports = supports,
                            .run = run};

}  // namespace
}  // namespace opsweep::faults

const OpsweepBackend* opsweep_backend() { return &opsweep::faults::kTable; }
