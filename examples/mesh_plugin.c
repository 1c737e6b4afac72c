/* A backend that holds a whole mesh in one process, as the host of several devices does.
 *
 *   cc -shared -fPIC -O2 -Iinclude examples/mesh_plugin.c -o mesh_plugin.so
 *   opsweep run all_gather --backend mesh_plugin.so
 */

#include <opsweep/backend.h>
#include <stdio.h>

static int supports(const OpsweepCall* call, char* message) {
  if (strcmp(call->op, "all_gather") == 0) return OPSWEEP_OK;
  snprintf(message, OPSWEEP_MESSAGE_BYTES, "all_gather only");
  return OPSWEEP_UNSUPPORTED;
}

/* For each index of the dimensions before `dim`, one run of bytes from each rank of the group. */
static int run(const OpsweepCall* call, char* message) {
  (void)message;
  const DLTensor* x = call->inputs[0]->dl;
  const int dim = ((int)opsweep_attribute(call, "dim")->number + x->ndim) % x->ndim;
  int64_t count = 1;
  int64_t bytes = x->dtype.bits / 8;
  for (int d = 0; d < x->ndim; ++d) *(d < dim ? &count : &bytes) *= x->shape[d];
  if (bytes == 0) return OPSWEEP_OK;

  const OpsweepMesh* mesh = call->mesh;
  for (int64_t member = 0; member < mesh->size; ++member) {
    const int64_t* group = mesh->groups + member - member % mesh->group_size;
    char* to = call->outputs[mesh->groups[member]]->dl->data;
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t position = 0; position < mesh->group_size; ++position, to += bytes) {
        memcpy(to, (const char*)call->inputs[group[position]]->dl->data + i * bytes, bytes);
      }
    }
  }
  return OPSWEEP_OK;
}

static const OpsweepBackend kBackend = {.interface_version = OPSWEEP_INTERFACE_VERSION,
                                        .struct_size = sizeof(OpsweepBackend),
                                        .name = "mesh-example",
                                        .version = "1",
                                        .takes = OPSWEEP_TAKES_MESHES,
                                        .supports = supports,
                                        .run = run};

const OpsweepBackend* opsweep_backend(void) { return &kBackend; }
