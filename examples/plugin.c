/* A backend with two f32 kernels. elu_bw is right, and celu_bw has a common mistake.
 *
 *   cc -shared -fPIC -O2 -Iinclude examples/plugin.c -lm -o plugin.so
 *   opsweep run elu_bw celu_bw --backend plugin.so --profile strict
 */
#include <math.h>
#include <opsweep/backend.h>
#include <stdio.h>

/* exp(t), kept above zero for a finite t so that an infinite gradient stays infinite. */
static double decay(double t) { return exp(isfinite(t) && t < -600 ? -600 : t); }

static float elu_bw(float grad, float x, double alpha) {
  return x > 0 ? grad : (float)(grad * alpha * decay(x));
}

/* The mistake: this should be decay(x / alpha). With the default alpha of 1, nothing shows. */
static float celu_bw(float grad, float x, double alpha) {
  (void)alpha;
  return x > 0 ? grad : (float)(grad * decay(x));
}

typedef float (*Kernel)(float grad, float x, double alpha);

static Kernel find_kernel(const char* op) {
  if (strcmp(op, "elu_bw") == 0) return elu_bw;
  if (strcmp(op, "celu_bw") == 0) return celu_bw;
  return NULL;
}

static int decline(char* message, const char* reason) {
  snprintf(message, OPSWEEP_MESSAGE_BYTES, "%s", reason);
  return OPSWEEP_UNSUPPORTED;
}

static int supports(const OpsweepCall* call, char* message) {
  if (find_kernel(call->op) == NULL) return decline(message, "no such kernel");
  if (call->inputs[0]->dtype != OPSWEEP_F32 || call->inputs[1]->dtype != OPSWEEP_F32 ||
      call->outputs[0]->dtype != OPSWEEP_F32) {
    return decline(message, "f32 only");
  }
  return OPSWEEP_OK;
}

/* The backend leaves `takes` at zero, so every tensor here is contiguous. */
static int run(const OpsweepCall* call, char* message) {
  const Kernel kernel = find_kernel(call->op);
  const double alpha = opsweep_attribute(call, "alpha")->number;
  const float* grad = call->inputs[0]->dl->data;
  const float* x = call->inputs[1]->dl->data;
  float* dx = call->outputs[0]->dl->data;
  for (int64_t i = 0; i < call->outputs[0]->size; ++i) dx[i] = kernel(grad[i], x[i], alpha);
  (void)message;
  return OPSWEEP_OK;
}

const OpsweepBackend* opsweep_backend(void) {
  static const OpsweepBackend backend = {.interface_version = OPSWEEP_INTERFACE_VERSION,
                                         .struct_size = sizeof(OpsweepBackend),
                                         .name = "example",
                                         .version = "1",
                                         .supports = supports,
                                         .run = run};
  return &backend;
}
