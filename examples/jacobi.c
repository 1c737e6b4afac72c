/* A backend with a Jacobi eigensolver for f32, and a mistake that only a small norm shows.
 * docs/guides/debug-a-failure.md follows it from the first failure to the fix.
 *
 *   cc -shared -fPIC -O2 -Iinclude examples/jacobi.c -lm -o jacobi.so
 *   opsweep run eigh --backend jacobi.so
 */
#include <float.h>
#include <math.h>
#include <opsweep/backend.h>
#include <stdio.h>
#include <stdlib.h>

enum { kMostSweeps = 50 };

/* The mistake: entries count as zero below a fixed size. This should be FLT_EPSILON * largest. */
static double tolerance_for(double largest) {
  (void)largest;
  return FLT_EPSILON;
}

static void rotate(double* x, double* y, int64_t n, int64_t step, double cosine, double sine) {
  for (int64_t i = 0; i < n * step; i += step) {
    const double first = x[i];
    x[i] = cosine * first - sine * y[i];
    y[i] = sine * first + cosine * y[i];
  }
}

/* Leaves the eigenvalues on the diagonal of a. The rows of v, the identity, become the vectors. */
static void diagonalise(double* a, double* v, int64_t n, double tolerance) {
  for (int sweep = 0, rotated = 1; rotated && sweep < kMostSweeps; ++sweep) {
    rotated = 0;
    for (int64_t p = 0; p < n; ++p) {
      for (int64_t q = p + 1; q < n; ++q) {
        if (fabs(a[p * n + q]) <= tolerance) continue;
        const double angle = atan(2 * a[p * n + q] / (a[q * n + q] - a[p * n + p])) / 2;
        rotate(a + p * n, a + q * n, n, 1, cos(angle), sin(angle));
        rotate(a + p, a + q, n, n, cos(angle), sin(angle));
        rotate(v + p * n, v + q * n, n, 1, cos(angle), sin(angle));
        rotated = 1;
      }
    }
  }
}

/* Returns 0 if an entry is not finite. `work` has room for two matrices. */
static int solve(const float* given, int lower, int64_t n, double* work, float* w, float* vectors) {
  double* a = work;
  double* v = work + n * n;
  double largest = 0;
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = 0; j < n; ++j) {
      a[i * n + j] = (j <= i) == lower ? given[i * n + j] : given[j * n + i];
      v[i * n + j] = i == j;
      if (!isfinite(a[i * n + j])) return 0;
      largest = fmax(largest, fabs(a[i * n + j]));
    }
  }
  diagonalise(a, v, n, tolerance_for(largest));
  for (int64_t k = 0; k < n; ++k) {
    int64_t least = 0;
    for (int64_t i = 1; i < n; ++i) least = a[i * n + i] < a[least * n + least] ? i : least;
    w[k] = (float)a[least * n + least];
    for (int64_t i = 0; i < n; ++i) vectors[i * n + k] = (float)v[least * n + i];
    a[least * n + least] = INFINITY;
  }
  return 1;
}

static int refuse(int code, char* message, const char* reason) {
  snprintf(message, OPSWEEP_MESSAGE_BYTES, "%s", reason);
  return code;
}

static int supports(const OpsweepCall* call, char* message) {
  if (strcmp(call->op, "eigh") == 0 && call->inputs[0]->dtype == OPSWEEP_F32 && call->outputs[0] &&
      call->outputs[1] && call->outputs[1]->size == call->inputs[0]->size) {
    return OPSWEEP_OK;
  }
  return refuse(OPSWEEP_UNSUPPORTED, message, "only eigh in f32, with all values and vectors");
}

static int run(const OpsweepCall* call, char* message) {
  const OpsweepTensor* a = call->inputs[0];
  if (a->size == 0) return OPSWEEP_OK;
  const int64_t n = a->dl->shape[a->dl->ndim - 1];
  const int lower = strcmp(opsweep_attribute(call, "uplo")->text, "L") == 0;
  const float* given = a->dl->data;
  float* w = call->outputs[0]->dl->data;
  float* v = call->outputs[1]->dl->data;
  double* work = malloc(2 * n * n * sizeof(double));
  if (work == NULL) return refuse(OPSWEEP_ERROR, message, "out of memory");
  int solved = 1;
  for (int64_t m = 0; solved && m * n * n < a->size; ++m) {
    solved = solve(given + m * n * n, lower, n, work, w + m * n, v + m * n * n);
  }
  free(work);
  return solved ? OPSWEEP_OK : refuse(OPSWEEP_REJECTED, message, "the matrix is not finite");
}

const OpsweepBackend* opsweep_backend(void) {
  static const OpsweepBackend backend = {.interface_version = OPSWEEP_INTERFACE_VERSION,
                                         .struct_size = sizeof(OpsweepBackend),
                                         .name = "jacobi",
                                         .version = "1",
                                         .supports = supports,
                                         .run = run};
  return &backend;
}
