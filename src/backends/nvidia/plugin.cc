// The backend `nvidia[:GPU][:VARIANT]`.

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "backends/c_call.h"
#include "backends/c_errors.h"
#include "backends/cuda/cuda_backend.h"
#include "backends/nccl/world.h"
#include "backends/nvidia/libraries.h"
#include "ops/built_in.h"
#include "support/text.h"

namespace opsweep::nvidia {
namespace {

OpsweepBackend table;

struct Library {
  void (*check)(const Call&);
  void (*run)(const Call&);
};

Library library_for(const Signature& signature) {
  const std::optional<Family> family = family_of(signature.name);
  if (family == Family::collectives) return {check_collective, run_collective};
  if (family == Family::batch_norm) return {check_batch_norm, run_batch_norm};
  if (family == Family::eigh) return {check_eigh, run_eigh};
  throw Unsupported("the nvidia backend has batch norm, eigh and collectives only");
}

void choose_variant(const std::string& name) {
  // The solvers are in the order of Routine.
  const std::vector<std::string> names{"syevd", "syevj", "syev_batched", "syevj_batched",
                                       "persistent"};
  const auto found = name.empty() ? names.begin() : std::ranges::find(names, name);
  if (found == names.end()) throw Error(unknown_name("variant", name, names));
  if (*found == names.back()) return prefer_persistent_mode();
  choose_eigh_routine(static_cast<cuda::eigh::Routine>(found - names.begin()));
}

int open(const char* device, char* message) {
  return report_errors(message, [&] {
    std::string variant = device;
    std::string gpu;
    if (std::isdigit(static_cast<unsigned char>(*device)) != 0) {
      gpu = variant.substr(0, variant.find(':'));
      variant.erase(0, gpu.size() + 1);
    }
    choose_variant(variant);
    static const std::string version =
        fmt::format("cuDNN {}, cuSOLVER {}, NCCL {} ({})", cudnn_version(), cusolver_version(),
                    nccl::version(), nccl::open_device_of_rank(gpu));
    table.version = version.c_str();
  });
}

int supports(const OpsweepCall* c_call, char* message) {
  return report_errors(message, [&] {
    const Call call = call_from_c(*c_call);
    library_for(*call.signature).check(call);
  });
}

int run(const OpsweepCall* c_call, char* message) {
  return report_errors(message, [&] {
    const Call call = call_from_c(*c_call);
    library_for(*call.signature).run(call);
  });
}

}  // namespace
}  // namespace opsweep::nvidia

const OpsweepBackend* opsweep_backend() {
  namespace nvidia = opsweep::nvidia;
  nvidia::table = {.interface_version = OPSWEEP_INTERFACE_VERSION,
                   .struct_size = sizeof(OpsweepBackend),
                   .name = "nvidia",
                   .takes = OPSWEEP_TAKES_STRIDES,
                   .open = nvidia::open,
                   .supports = nvidia::supports,
                   .run = nvidia::run,
                   .launch = OPSWEEP_LAUNCH_RANKS,
                   .memory = opsweep::cuda::backend().memory};
  return &nvidia::table;
}
