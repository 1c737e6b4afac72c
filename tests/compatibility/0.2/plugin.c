/* Row sums in f32 that leave out a last odd column, and a relu that stops at 6. */
#include <opsweep/backend.h>

static int supports(const OpsweepCall* call, char* message) {
  strcpy(message, "f32 only");
  return call->outputs[0]->dtype == OPSWEEP_F32 ? OPSWEEP_OK : OPSWEEP_UNSUPPORTED;
}

static int run(const OpsweepCall* call, char* message) {
  const float* x = call->inputs[0]->dl->data;
  float* y = call->outputs[0]->dl->data;
  const int64_t width = call->inputs[0]->size / call->outputs[0]->size;
  for (int64_t i = 0; i < call->outputs[0]->size; ++i) {
    if (strcmp(call->op, "relu") == 0) {
      y[i] = x[i] < 0 ? 0 : x[i] > 6 ? 6 : x[i];
      continue;
    }
    double sum = 0;
    for (int64_t k = 0; k < width / 2 * 2; ++k) sum += x[i * width + k];
    y[i] = (float)sum;
  }
  (void)message;
  return OPSWEEP_OK;
}

const OpsweepBackend* opsweep_backend(void) {
  static const OpsweepBackend backend = {
      OPSWEEP_INTERFACE_VERSION, sizeof(OpsweepBackend), .name = "old",
      .version = "2.0",          .supports = supports,   .run = run};
  return &backend;
}
