#include "backends/nccl/transport.h"

#include <algorithm>
#include <list>
#include <map>
#include <vector>

#include "backends/nccl/world.h"
#include "kernels/cuda/collectives/boxes.h"
#include "support/integers.h"

namespace opsweep::nccl {
namespace {

using collectives::Collective;

// A batch of sends and receives of contiguous tensors, which must not change until `exchange`.
class Post {
 public:
  Post(DType dtype, cudaStream_t stream) : dtype_(dtype), stream_(stream) {}

  Tensor allocate(const Shape& shape) {
    return scratch_.emplace_back(shape, dtype_, stream_).tensor();
  }

  // Copies the box into a contiguous tensor, unless x is contiguous and is exactly that box.
  Tensor packed(const Tensor& x, const Shape& corner, const Shape& extent) {
    if (x.geometry().is_contiguous() && x.shape() == extent) return x;
    const Tensor message = allocate(extent);
    cuda::copy_box(x, corner, message, stream_);
    return message;
  }

  void send(const Tensor& message, std::int64_t rank) { sends_.push_back({message, rank}); }
  void receive(const Tensor& message, std::int64_t rank) { receives_.push_back({message, rank}); }

  void exchange() {
    ncclComm_t all = world();
    const auto post = [&](auto function, std::vector<Letter>& letters) {
      for (const auto& [message, rank] : letters) {
        const std::span<std::byte> bytes = message.buffer(0);
        if (bytes.empty()) continue;
        check(
            function(bytes.data(), bytes.size(), ncclUint8, static_cast<int>(rank), all, stream_));
      }
      letters.clear();
    };
    in_one_group([&] {
      post(ncclSend, sends_);
      post(ncclRecv, receives_);
    });
  }

 private:
  struct Letter {
    Tensor message;
    std::int64_t rank;
  };

  DType dtype_;
  cudaStream_t stream_;
  std::list<cuda::Scratch> scratch_;
  std::vector<Letter> sends_;
  std::vector<Letter> receives_;
};

// Each piece goes straight from the rank that has it to the rank that needs it.
void exchange_pieces(const Collective& collective, const Call& call, cudaStream_t stream) {
  const Tensor& x = *call.inputs[0];
  const std::int64_t rank = *call.rank;
  Post post(x.dtype(), stream);
  std::map<Shape, Tensor> pieces;
  for (std::int64_t other = 0; other < collective.mesh.size(); ++other) {
    for (const Transfer& transfer : transfers_to(collective, other)) {
      if (transfer.source != rank || other == rank) continue;
      if (!pieces.contains(transfer.from)) {
        pieces.emplace(transfer.from, post.packed(x, transfer.from, collective.piece));
      }
      post.send(pieces.at(transfer.from), other);
    }
  }
  std::vector<Part> parts;
  for (const Transfer& transfer : transfers_to(collective, rank)) {
    if (transfer.source == rank) {
      parts.push_back({x, transfer.from, transfer.to});
      continue;
    }
    parts.push_back({post.allocate(collective.piece), Shape(collective.piece.size()), transfer.to});
    post.receive(parts.back().tensor, transfer.source);
  }
  post.exchange();
  if (!call.outputs[0]) return;
  cuda::assemble(parts, collective.piece, collective.reduction, *call.outputs[0], stream);
}

// Each rank reduces one chunk and sends it to the others, so no rank receives more than twice the
// size of its x.
void reduce_in_chunks(const Collective& collective, const Call& call, cudaStream_t stream) {
  const Tensor& x = *call.inputs[0];
  const Shape origin(x.shape().size());
  const std::vector<std::int64_t> group = collective.group(*call.rank);
  const std::int64_t own = collective.position(*call.rank);
  const std::int64_t length = round_up(divide_up(x.size(), std::ssize(group)), 16);
  const auto chunk = [&](const Tensor& whole, std::int64_t position) {
    const std::int64_t first = std::min(position * length, x.size());
    return Tensor::view(whole.address({0, first}),
                        Geometry({std::min(length, x.size() - first)}, whole.dtype()));
  };
  Post post(x.dtype(), stream);
  const Tensor terms = post.packed(x, origin, x.shape());
  const Tensor totals = post.allocate(x.shape());
  const Tensor total = chunk(totals, own);
  std::vector<Part> parts;
  for (std::int64_t position = 0; position < std::ssize(group); ++position) {
    parts.push_back({position == own ? chunk(terms, own) : post.allocate(total.shape()), {0}, {0}});
    if (position == own) continue;
    post.send(chunk(terms, position), group[position]);
    post.receive(parts.back().tensor, group[position]);
  }
  post.exchange();
  cuda::assemble(parts, total.shape(), collective.reduction, total, stream);
  for (std::int64_t position = 0; position < std::ssize(group); ++position) {
    if (position == own) continue;
    post.send(total, group[position]);
    post.receive(chunk(totals, position), group[position]);
  }
  post.exchange();
  if (call.outputs[0]) cuda::copy_box(totals, origin, *call.outputs[0], stream);
}

}  // namespace

void run_native_collective(const Call& call, cudaStream_t stream) {
  const Collective collective(call);
  if (element_count(collective.output_shape) == 0) return;
  const bool is_all_reduce = collective.operation == collectives::Operation::all_reduce;
  (is_all_reduce ? reduce_in_chunks : exchange_pieces)(collective, call, stream);
}

}  // namespace opsweep::nccl
