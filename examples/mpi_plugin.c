/* A backend that runs one process per rank and calls MPI itself. docs/operators/collectives.md
 * walks through it.
 *
 *   mpicc -shared -fPIC -O2 -Iinclude examples/mpi_plugin.c -o mpi_plugin.so
 *   opsweep run all_gather --backend mpi_plugin.so
 */

#include <limits.h>
#include <mpi.h>
#include <opsweep/backend.h>
#include <stdio.h>

static int open_world(const char* device, char* message) {
  (void)device;
  (void)message;
  return MPI_Init(NULL, NULL) == MPI_SUCCESS ? OPSWEEP_OK : OPSWEEP_ERROR;
}

static int decline(char* message, const char* reason) {
  snprintf(message, OPSWEEP_MESSAGE_BYTES, "%s", reason);
  return OPSWEEP_UNSUPPORTED;
}

static int supports(const OpsweepCall* call, char* message) {
  if (strcmp(call->op, "all_gather") != 0) return decline(message, "all_gather only");
  if (call->outputs[0]->buffers[0]->bytes > INT_MAX) return decline(message, "2 GiB at most");
  return OPSWEEP_OK;
}

/* One gather for each index of the dimensions before `dim`. */
static int run(const OpsweepCall* call, char* message) {
  (void)message;
  const DLTensor* x = call->inputs[0]->dl;
  const char* from = x->data;
  char* to = call->outputs[0]->dl->data;
  const int dim = ((int)opsweep_attribute(call, "dim")->number + x->ndim) % x->ndim;
  int64_t count = 1;
  int64_t bytes = x->dtype.bits / 8;
  for (int d = 0; d < x->ndim; ++d) *(d < dim ? &count : &bytes) *= x->shape[d];

  const OpsweepMesh* mesh = call->mesh;
  MPI_Comm group;
  MPI_Comm_split(MPI_COMM_WORLD, (int)mesh->group, (int)mesh->position, &group);
  for (int64_t i = 0; i < count; ++i) {
    MPI_Allgather(from + i * bytes, (int)bytes, MPI_BYTE, to + i * bytes * mesh->group_size,
                  (int)bytes, MPI_BYTE, group);
  }
  MPI_Comm_free(&group);
  return OPSWEEP_OK;
}

static const OpsweepBackend kBackend = {.interface_version = OPSWEEP_INTERFACE_VERSION,
                                        .struct_size = sizeof(OpsweepBackend),
                                        .name = "mpi-example",
                                        .version = "1",
                                        .open = open_world,
                                        .supports = supports,
                                        .run = run,
                                        .launch = OPSWEEP_LAUNCH_MPI_RANKS};

const OpsweepBackend* opsweep_backend(void) { return &kBackend; }
