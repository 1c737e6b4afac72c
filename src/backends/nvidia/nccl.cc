#include <fmt/format.h>

#include <map>
#include <optional>

#include "backends/backend.h"
#include "backends/nccl/world.h"
#include "backends/nvidia/libraries.h"
#include "kernels/cuda/runtime.h"
#include "ops/collectives/collective.h"

namespace opsweep::nvidia {
namespace {

using collectives::Collective;
using collectives::Operation;

// A complex number counts as two reals.
std::optional<ncclDataType_t> nccl_type(DType dtype) {
  static const std::map<DType, ncclDataType_t> kTypes{
      {DType::f64, ncclFloat64},   {DType::f32, ncclFloat32}, {DType::f16, ncclFloat16},
      {DType::bf16, ncclBfloat16}, {DType::i8, ncclInt8},     {DType::u8, ncclUint8},
      {DType::i32, ncclInt32},     {DType::i64, ncclInt64}};
  const auto found = kTypes.find(real_type(dtype));
  return found == kTypes.end() ? std::nullopt : std::optional(found->second);
}

ncclRedOp_t nccl_operator(collectives::Reduction reduction) {
  if (reduction == collectives::Reduction::sum) return ncclSum;
  return reduction == collectives::Reduction::min ? ncclMin : ncclMax;
}

// NCCL cuts and joins whole buffers, so it is called for each index of the dimensions before `dim`.
std::int64_t rows_before(const Shape& piece, std::optional<std::size_t> dim) {
  return element_count({piece.begin(), piece.begin() + dim.value_or(0)});
}

// Its ranks are the positions in this rank's group.
ncclComm_t communicator_for(const Collective& collective, std::int64_t rank) {
  static std::map<std::pair<Shape, ClusterAxis>, ncclComm_t> communicators;
  if (collective.group_size() == collective.mesh.size()) return nccl::world();
  ncclComm_t& communicator = communicators[{collective.mesh.shape(), collective.cluster_axis}];
  if (communicator == nullptr) {
    nccl::check(ncclCommSplit(nccl::world(), static_cast<int>(collective.group(rank).front()),
                              static_cast<int>(collective.position(rank)), &communicator, nullptr));
  }
  return communicator;
}

// The calls for one row, in which a piece has `bytes`.
void post_row(const Collective& collective, const Call& call, const std::byte* x, std::byte* y,
              std::size_t bytes, ncclComm_t group) {
  const DType dtype = call.inputs[0]->dtype();
  const ncclDataType_t type = nccl_type(dtype).value_or(ncclUint8);
  const std::size_t count = nccl_type(dtype) ? bytes * 8 / element_bits(real_type(dtype)) : bytes;
  const auto send = [&](const std::byte* from, std::int64_t position) {
    nccl::check(ncclSend(from, count, type, static_cast<int>(position), group, nullptr));
  };
  const auto receive = [&](std::byte* to, std::int64_t position) {
    nccl::check(ncclRecv(to, count, type, static_cast<int>(position), group, nullptr));
  };
  switch (collective.operation) {
    case Operation::all_gather:
      return nccl::check(ncclAllGather(x, y, count, type, group, nullptr));
    case Operation::all_reduce:
    case Operation::reduce_scatter: {
      const auto reduce =
          collective.operation == Operation::all_reduce ? ncclAllReduce : ncclReduceScatter;
      return nccl::check(
          reduce(x, y, count, type, nccl_operator(*collective.reduction), group, nullptr));
    }
    case Operation::broadcast:
      return nccl::check(
          ncclBroadcast(x, y, count, type, static_cast<int>(collective.root), group, nullptr));
    case Operation::all_to_all:
      for (std::int64_t position = 0; position < collective.group_size(); ++position) {
        send(x + position * bytes, position);
        receive(y + position * bytes, position);
      }
      return;
    default:
      for (const auto& [source, target] : collective.source_target_pairs) {
        if (source == collective.position(*call.rank)) send(x, target);
        if (target == collective.position(*call.rank)) receive(y, source);
      }
  }
}

}  // namespace

void check_collective(const Call& call) {
  nccl::check_enough_gpus(call);
  const Collective collective(call);
  const Tensor& x = *call.inputs[0];
  if (collective.operation == Operation::mesh_shard) throw Unsupported("NCCL has no mesh_shard");
  if (!call.outputs[0] || !x.geometry().is_contiguous() ||
      !call.outputs[0]->geometry().is_contiguous()) {
    throw Unsupported("NCCL needs a contiguous x and y");
  }
  if (collective.reduction && !nccl_type(x.dtype())) {
    throw Unsupported(fmt::format("NCCL cannot reduce {}", to_string(x.dtype())));
  }
  if (collective.operation == Operation::all_to_all &&
      rows_before(collective.piece, collective.split_dim) !=
          rows_before(collective.piece, collective.concat_dim)) {
    throw Unsupported("NCCL cannot cut along one dimension and join along another");
  }
}

void run_collective(const Call& call) {
  const Collective collective(call);
  const std::span<std::byte> x = call.inputs[0]->buffer(0);
  const std::span<std::byte> y = call.outputs[0]->buffer(0);
  if (y.empty()) return;
  if (collective.operation == Operation::collective_permute) {
    cuda::check(cudaMemsetAsync(y.data(), 0, y.size(), nullptr));
  }
  const std::int64_t rows = rows_before(
      collective.piece, collective.split_dim ? collective.split_dim : collective.concat_dim);
  const std::size_t bytes =
      element_count(collective.piece) / rows * element_bits(call.inputs[0]->dtype()) / 8;
  ncclComm_t group = communicator_for(collective, *call.rank);
  for (std::int64_t row = 0; row < rows; ++row) {
    nccl::in_one_group([&] {
      post_row(collective, call, &x[x.size() / rows * row], &y[y.size() / rows * row], bytes,
               group);
    });
  }
}

}  // namespace opsweep::nvidia
