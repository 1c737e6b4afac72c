/* A backend with elu_bw for sharded bf16 tiles, and a mistake that most shapes hide.
 *
 *   cc -shared -fPIC -O2 -Iinclude examples/sharded.c -lm -o sharded.so
 *   opsweep run sweeps/sharded_backward.toml --backend sharded.so
 */
#include <math.h>
#include <opsweep/backend.h>
#include <stdio.h>

enum { kTile = 32 };

static int64_t round_up(int64_t value, int64_t step) { return (value + step - 1) / step * step; }

static float from_bf16(uint16_t half) {
  const uint32_t bits = (uint32_t)half << 16;
  float value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static uint16_t to_bf16(float value) {
  uint32_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return isnan(value) ? 0x7FC0 : (uint16_t)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

/* The rows of all matrices, one below the other. The mistake: each matrix is padded to whole tiles
 * before they are stacked, so this should start from round_up(rows, kTile). */
static int64_t height_of(const DLTensor* tensor) {
  const int64_t rows = tensor->shape[tensor->ndim - 2];
  int64_t height = rows;
  for (int d = 0; d < tensor->ndim - 2; ++d) height *= tensor->shape[d];
  return height;
}

static int64_t cores_down(const OpsweepPlacement* placement) {
  if (placement->sharding == OPSWEEP_SHARD_WIDTH) return 1;
  if (placement->sharding == OPSWEEP_SHARD_HEIGHT) return placement->grid_x * placement->grid_y;
  return placement->orientation == OPSWEEP_ORIENTATION_ROW_MAJOR ? placement->grid_y
                                                                 : placement->grid_x;
}

static int lies_like(const OpsweepTensor* tensor, const OpsweepPlacement* other) {
  const OpsweepPlacement* own = tensor->placement;
  return tensor->dtype == OPSWEEP_BF16 && tensor->dl->ndim >= 2 && own->layout == OPSWEEP_TILE &&
         own->sharding >= OPSWEEP_SHARD_HEIGHT && own->sharding == other->sharding &&
         own->orientation == other->orientation && own->grid_x == other->grid_x &&
         own->grid_y == other->grid_y && own->shard_height == other->shard_height &&
         own->shard_width == other->shard_width;
}

static int supports(const OpsweepCall* call, char* message) {
  const OpsweepPlacement* placement = call->inputs[0]->placement;
  if (strcmp(call->op, "elu_bw") == 0 && lies_like(call->inputs[0], placement) &&
      lies_like(call->inputs[1], placement) && lies_like(call->outputs[0], placement)) {
    return OPSWEEP_OK;
  }
  snprintf(message, OPSWEEP_MESSAGE_BYTES, "only elu_bw, in bf16 tiles that are sharded alike");
  return OPSWEEP_UNSUPPORTED;
}

static int run(const OpsweepCall* call, char* message) {
  const OpsweepTensor* result = call->outputs[0];
  const OpsweepPlacement* placement = result->placement;
  const double alpha = opsweep_attribute(call, "alpha")->number;
  /* Each row of cores takes an equal share of whole tiles. */
  const int64_t rows_dealt = round_up(height_of(result->dl), cores_down(placement) * kTile);
  for (size_t core = 0; core < result->buffer_count; ++core) {
    const OpsweepBuffer* shard = result->buffers[core];
    if (shard->bytes == 0) continue;
    const uint16_t* grad = call->inputs[0]->buffers[core]->data;
    const uint16_t* x = call->inputs[1]->buffers[core]->data;
    uint16_t* dx = shard->data;
    const int64_t left = rows_dealt - shard->first_row;
    const int64_t rows = left < placement->shard_height ? left : placement->shard_height;
    for (int64_t i = 0; i < rows * placement->shard_width; ++i) {
      const double at = from_bf16(x[i]);
      dx[i] = at > 0 ? grad[i] : to_bf16((float)(from_bf16(grad[i]) * alpha * exp(at)));
    }
  }
  (void)message;
  return OPSWEEP_OK;
}

const OpsweepBackend* opsweep_backend(void) {
  static const OpsweepBackend backend = {.interface_version = OPSWEEP_INTERFACE_VERSION,
                                         .struct_size = sizeof(OpsweepBackend),
                                         .name = "sharded",
                                         .version = "1",
                                         .takes = OPSWEEP_TAKES_TILES | OPSWEEP_TAKES_SHARDS,
                                         .supports = supports,
                                         .run = run};
  return &backend;
}
