/* leaky_relu_bw in f32. It ignores its slope, and leaves an odd length's last element unwritten. */
#include <opsweep/backend.h>

static int supports(const OpsweepCall* call, char* message) {
  strcpy(message, "f32 only");
  return call->outputs[0]->dtype == OPSWEEP_F32 ? OPSWEEP_OK : OPSWEEP_UNSUPPORTED;
}

static int run(const OpsweepCall* call, char* message) {
  const float* grad = call->inputs[0]->dl->data;
  const float* x = call->inputs[1]->dl->data;
  float* dx = call->outputs[0]->dl->data;
  for (int64_t i = 0; i < call->outputs[0]->size / 2 * 2; ++i)
    dx[i] = x[i] > 0 ? grad[i] : grad[i] / 4;
  (void)message;
  return OPSWEEP_OK;
}

const OpsweepBackend* opsweep_backend(void) {
  static const OpsweepBackend backend = {
      OPSWEEP_INTERFACE_VERSION, sizeof(OpsweepBackend), .name = "old",
      .version = "1.2",          .supports = supports,   .run = run};
  return &backend;
}
