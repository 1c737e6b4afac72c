/* The interface between opsweep and a backend in a shared library. C99 and C++.
 *
 * Define opsweep_backend(), build with -shared -fPIC, and pass `--backend FILE.so`. Nothing needs
 * to be linked. The library is loaded in a worker process, and its functions are called from one
 * thread, one at a time.
 *
 * Within one interface version, structures only grow at the end, and are only ever reached through
 * pointers. A library built against an earlier header therefore keeps working.
 */
#ifndef OPSWEEP_BACKEND_H
#define OPSWEEP_BACKEND_H

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#define OPSWEEP_INTERFACE_VERSION 1

/* Element types. DLPack has none for block floats, so a tensor's `dtype` is one of these. */
#define OPSWEEP_F64 0
#define OPSWEEP_F32 1
#define OPSWEEP_F16 2
#define OPSWEEP_BF16 3
#define OPSWEEP_BFP8 4 /* a tile is 64 shared exponents, then 1024 bytes */
#define OPSWEEP_BFP4 5 /* a tile is 64 shared exponents, then 512 bytes, low nibble first */
#define OPSWEEP_BOOL 6 /* one byte, 0 or 1 */
#define OPSWEEP_I8 7
#define OPSWEEP_U8 8
#define OPSWEEP_I16 9
#define OPSWEEP_I32 10
#define OPSWEEP_I64 11
#define OPSWEEP_C64 12  /* two f32: the real part, then the imaginary */
#define OPSWEEP_C128 13 /* two f64 */
/* The narrow formats. A backend gets only those that it names in `narrow_dtypes`. */
#define OPSWEEP_E4M3 14
#define OPSWEEP_E5M2 15
#define OPSWEEP_E4M3FNUZ 16
#define OPSWEEP_E5M2FNUZ 17
#define OPSWEEP_E8M0 18
/* These three are contiguous, and their rows are whole blocks. buffers[0], which is dl->data too,
 * has the elements; two of fp4 share a byte, the first in the low half. buffers[1] has one byte for
 * each block, in the same order: element i is to be multiplied by scale i / 32, or i / 16. */
#define OPSWEEP_MXFP8 19 /* 32 e4m3 elements to an e8m0 scale */
#define OPSWEEP_MXFP4 20 /* 32 e2m1 elements to an e8m0 scale */
#define OPSWEEP_NVFP4 21 /* 16 e2m1 elements to an e4m3 scale */
#define OPSWEEP_DTYPE_BIT(dtype) (UINT64_C(1) << (dtype))
#define OPSWEEP_ALL_NARROW_DTYPES \
  (OPSWEEP_DTYPE_BIT(OPSWEEP_NVFP4 + 1) - OPSWEEP_DTYPE_BIT(OPSWEEP_E4M3))

/* Layouts. For tiles, each of the last two dimensions is padded to a multiple of 32, and the outer
 * ones then multiply the height. Tiles follow each other row by row, and each is four row-major
 * 16x16 faces: top left, top right, bottom left, bottom right. */
#define OPSWEEP_ROW_MAJOR 0
#define OPSWEEP_TILE 1

/* How a tensor is divided among buffers. */
#define OPSWEEP_SHARD_NONE 0        /* one buffer */
#define OPSWEEP_SHARD_INTERLEAVED 1 /* page p (a row or a tile) is in buffer p % buffer_count */
#define OPSWEEP_SHARD_HEIGHT 2
#define OPSWEEP_SHARD_WIDTH 3
#define OPSWEEP_SHARD_BLOCK 4
#define OPSWEEP_SHARD_MATRIX 5 /* block sharding in which the last two dimensions are a shard */

/* The order in which shards are handed to cores. */
#define OPSWEEP_ORIENTATION_ROW_MAJOR 0
#define OPSWEEP_ORIENTATION_COL_MAJOR 1

/* What a backend can address besides contiguous row-major tensors. A case that needs more than
 * the backend has declared is `unsupported`, and the backend never sees it. */
#define OPSWEEP_TAKES_STRIDES 1
#define OPSWEEP_TAKES_TILES 2
#define OPSWEEP_TAKES_SHARDS 4       /* interleaved pages too */
#define OPSWEEP_TAKES_BLOCK_FLOATS 8 /* bfp8 and bfp4 */
#define OPSWEEP_TAKES_MESHES 16      /* collectives: see OpsweepMesh */
/* Elementwise inputs whose shapes differ, by NumPy's rule. The gradient of an input has that
   input's shape, and is summed over the rest. */
#define OPSWEEP_TAKES_BROADCASTS 32
/* An output that is the very same view as an input. Without it, no output overlaps another operand.
   Two inputs may be one tensor for any backend. */
#define OPSWEEP_TAKES_IN_PLACE 64
/* The dtypes that an elementwise operator has besides f32 and narrower floats: f64, integers, bool
   values and complex numbers. `supports` may still decline any of them. */
#define OPSWEEP_TAKES_EXTRA_DTYPES 128

/* How a backend runs a collective. */
#define OPSWEEP_LAUNCH_SINGLE 0    /* the whole mesh in one process */
#define OPSWEEP_LAUNCH_RANKS 1     /* one process a rank */
#define OPSWEEP_LAUNCH_MPI_RANKS 2 /* one process a rank, under mpirun */

typedef struct OpsweepBuffer {
  void* data;
  size_t bytes; /* zero for a core without a shard */
  /* For a shard, the corner of the padded, folded tensor at which it starts. */
  int64_t first_row;
  int64_t first_column;
} OpsweepBuffer;

typedef struct OpsweepPlacement {
  int32_t layout;
  int32_t sharding;
  /* The rest is for sharded tensors. The buffer of core (x, y) has the index y * grid_x + x. */
  int32_t orientation;
  int64_t grid_x;
  int64_t grid_y;
  /* Every shard is stored at this size, even an uneven last one. */
  int64_t shard_height;
  int64_t shard_width;
} OpsweepPlacement;

typedef struct OpsweepTensor {
  const char* name;
  /* `shape` is always set. For a row-major tensor in one buffer, `data` is the first element and
   * `strides` are set, in elements, and may be zero or negative. Otherwise both are null. Data is
   * aligned to its element size at least. */
  const DLTensor* dl;
  int32_t dtype;
  int64_t size; /* elements, without padding */
  const OpsweepPlacement* placement;
  size_t buffer_count;
  const OpsweepBuffer* const* buffers;
} OpsweepTensor;

typedef struct OpsweepAttribute {
  const char* name;
  double number;
  const char* text; /* null for a number */
  /* The numbers of a list, such as shard_dims; two for each of source_target_pairs. */
  size_t integer_count;
  const int64_t* integers;
} OpsweepAttribute;

#define OPSWEEP_ALL_RANKS (-1)

/* The ranks of a collective, which count in row-major order over the mesh. */
typedef struct OpsweepMesh {
  int32_t ndim; /* 1 or 2 */
  const int64_t* shape;
  int64_t size;
  /* The rank of this process, whose operands alone the call holds. Under OPSWEEP_LAUNCH_SINGLE it
   * is OPSWEEP_ALL_RANKS, and the call holds the operands of every rank, one rank after another:
   * inputs[r] is the x of rank r. */
  int64_t rank;
  /* The ranks that communicate: a line along cluster_axis, or else the whole mesh. The rank at
   * position p of group g is groups[g * group_size + p]. */
  int64_t group_count;
  int64_t group_size;
  const int64_t* groups;
  /* The g and p of `rank`, or OPSWEEP_ALL_RANKS. */
  int64_t group;
  int64_t position;
} OpsweepMesh;

/* Operands come in the order that `opsweep ops` prints. An input is null when an attribute of its
 * name stands for it, and an output is null when it is not wanted. Attributes have their defaults
 * filled in. No pointer outlives the call. */
typedef struct OpsweepCall {
  const char* op;
  size_t input_count;
  const OpsweepTensor* const* inputs;
  size_t output_count;
  const OpsweepTensor* const* outputs;
  size_t attribute_count;
  const OpsweepAttribute* const* attributes;
  const OpsweepMesh* mesh; /* null unless the operator is a collective */
} OpsweepCall;

#define OPSWEEP_OK 0
#define OPSWEEP_UNSUPPORTED 1
#define OPSWEEP_ERROR 2
/* From `run`: the input's values have no answer, as when an eigensolver meets a NaN or does not
 * converge. It is an error unless the operator's contract allows it for those values. */
#define OPSWEEP_REJECTED 3
/* From `run`: there is no memory for the work. The case is inconclusive. It fails if its operands
 * take at most 16 MiB, or an eighth of those of a case that the backend handles in the same run. */
#define OPSWEEP_OUT_OF_MEMORY 4

/* A function that does not return OPSWEEP_OK should write the reason to `message`, which has room
 * for this many bytes. */
#define OPSWEEP_MESSAGE_BYTES 1024

/* The memory of a device, for a backend whose kernels cannot reach the host's. Before each call,
 * opsweep copies the operands there, with their guard zones and poison, and afterwards it copies
 * all of that back and checks it. Every pointer to elements in a call is then the device's.
 * opsweep/cuda_backend.h fills this in for CUDA. */
typedef struct OpsweepMemory {
  DLDevice device; /* what each DLTensor says */
  /* Null if there is no room. The address is a multiple of 256. */
  void* (*allocate)(size_t bytes);
  void (*release)(void* data);
  /* These two return once the bytes have arrived. */
  int (*to_device)(void* device, const void* host, size_t bytes, char* message);
  int (*to_host)(void* host, const void* device, size_t bytes, char* message);
  /* Waits for all work on the device. It is called after each `run`, which therefore need not wait.
   * If it or a copy fails, the device counts as lost: the case is a crash, and a new worker takes
   * over. */
  int (*synchronize)(char* message);

  /* The rest is optional, and for `bench`. This one starts a copy between parts of the device's
   * memory that do not overlap. Its speed is the ceiling against which kernels are measured. */
  int (*copy)(void* to, const void* from, size_t bytes, char* message);
  /* Waits for all work, and gives the seconds since its last call by the device's own clock. */
  int (*lap)(double* seconds, char* message);
} OpsweepMemory;

typedef struct OpsweepBackend {
  uint32_t interface_version; /* OPSWEEP_INTERFACE_VERSION */
  uint32_t struct_size;       /* sizeof(OpsweepBackend) */
  const char* name;
  const char* version; /* stored with the results; read after `open` */
  uint64_t takes;      /* OPSWEEP_TAKES_ flags */
  uint64_t flushes;    /* OPSWEEP_DTYPE_BIT of each type whose subnormals may become zero */

  /* Optional. Called once, first. `device` is what follows the colon in FILE.so:DEVICE, or "". */
  int (*open)(const char* device, char* message);
  /* Optional. Called before the tensors are filled, so it may look at all but their elements. With
   * device memory, only the alignment of an address means anything yet. */
  int (*supports)(const OpsweepCall* call, char* message);
  /* Writes every element of every wanted output, and returns once they can be read. Padding in
   * the inputs holds rubbish; padding in the outputs may be left or overwritten. */
  int (*run)(const OpsweepCall* call, char* message);

  /* An OPSWEEP_LAUNCH_ value. With one process a rank, every rank gets the same calls in the same
   * order, and `supports` must give the same answer on all of them. */
  uint32_t launch;

  /* Null for the host's memory. Read after `open`. */
  const OpsweepMemory* memory;

  /* OPSWEEP_DTYPE_BIT of each narrow format that it takes. A case with another is `unsupported`. */
  uint64_t narrow_dtypes;
} OpsweepBackend;

/* The one symbol that a backend exports. The structure must outlive the call. */
__attribute__((visibility("default"))) const OpsweepBackend* opsweep_backend(void);

/* The attribute of that name, or null. */
static inline const OpsweepAttribute* opsweep_attribute(const OpsweepCall* call, const char* name) {
  for (size_t i = 0; i < call->attribute_count; ++i) {
    if (strcmp(call->attributes[i]->name, name) == 0) return call->attributes[i];
  }
  return NULL; /* NOLINT(modernize-use-nullptr) */
}

#ifdef __cplusplus
}
#endif

#endif
