#include "kernels/checked_call.h"
#include "kernels/cpu/batch_norm/batch_norm.h"
#include "kernels/cpu/collectives/in_process.h"
#include "kernels/cpu/eigh/eigh.h"
#include "kernels/cpu/elementwise.h"
#include "ops/batch_norm/signatures.h"
#include "ops/eigh/signatures.h"
#include "opsweep/kernels.h"
#include "support/float_environment.h"

namespace opsweep {

void compute(std::string_view op, const Operands& inputs, const Operands& outputs,
             const Attributes& attributes) {
  const CleanFloatEnvironment environment;
  const Call call = checked_call(op, inputs, outputs, attributes);
  if (call.signature->is_collective) return cpu::run_collective(call);
  if (batch_norm::direction_of(*call.signature)) return cpu::run_batch_norm(call);
  if (eigh::is_eigh(*call.signature)) return cpu::run_eigh(call);
  cpu::run_elementwise(call);
}

}  // namespace opsweep
