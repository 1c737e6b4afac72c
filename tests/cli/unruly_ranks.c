/* The example's all_gather, in which rank 1 misbehaves in a way that the length of x chooses. Every
 * rank adds a line to the file `calls` for each call: the length, its rank and its process. */

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define opsweep_backend example_backend
#include "../../examples/mpi_plugin.c" /* NOLINT(bugprone-suspicious-include) */
#undef opsweep_backend

enum { kHangs = 11, kDies, kRaises, kStale, kDeclines, kSkips, kOverruns, kAborts, kBacksOut };

static int64_t habit(const OpsweepCall* call) {
  return call->mesh != NULL && call->mesh->rank == 1 ? call->inputs[0]->size : 0;
}

static int unruly_supports(const OpsweepCall* call, char* message) {
  if (call->mesh == NULL) return OPSWEEP_OK;
  return habit(call) == kDeclines ? decline(message, "not today") : supports(call, message);
}

static int unruly_run(const OpsweepCall* call, char* message) {
  const OpsweepBuffer* y = call->outputs[0]->buffers[0];
  if (call->mesh == NULL) {
    memset(y->data, 0, y->bytes); /* floor_bw */
    return getenv("OPSWEEP_RANK") == NULL ? OPSWEEP_OK : OPSWEEP_ERROR;
  }
  FILE* calls = fopen("calls", "a");
  fprintf(calls, "%d %d %d\n", (int)call->inputs[0]->size, (int)call->mesh->rank, getpid());
  fclose(calls);
  printf("rank %d at work\n", (int)call->mesh->rank);

  switch (habit(call)) {
    case kHangs: sleep(1000); break;
    case kDies: raise(SIGSEGV); break;
    case kAborts: MPI_Abort(MPI_COMM_WORLD, 7); break;
    case kRaises: decline(message, "link down"); return OPSWEEP_ERROR;
    case kBacksOut: return decline(message, "on second thoughts");
    case kSkips: return OPSWEEP_OK;
    default: break;
  }
  char before[1024];
  if (habit(call) == kStale) memcpy(before, y->data, y->bytes);
  const int code = run(call, message);
  if (habit(call) == kStale) memcpy(y->data, before, y->bytes);
  if (habit(call) == kOverruns) ((char*)y->data)[y->bytes] = 0;
  return code;
}

const OpsweepBackend* opsweep_backend(void) {
  static OpsweepBackend backend;
  backend = *example_backend();
  backend.supports = unruly_supports;
  backend.run = unruly_run;
  return &backend;
}
