#include "backends/mpi/transport.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "backends/mpi/chunks.h"
#include "kernels/cpu/collectives/boxes.h"
#include "kernels/transfers.h"

namespace opsweep::mpi {
namespace {

// Data that must be packed, unpacked or reduced moves in chunks that fit in the L2 cache.
constexpr std::int64_t kCachedBytes = SharedStaging::kShelfBytes;

class RankCall {
 public:
  RankCall(const Call& call, Exchange& exchange, const SharedStaging& staging)
      : collective_(call),
        rank_(call.rank.value()),
        x_(call.inputs.at(0).value()),
        y_(call.outputs.at(0).value()),
        origin_(collective_.piece.size()),
        packed_(message_geometry(collective_, x_.dtype())),
        sources_(transfers_to(collective_, rank_)),
        exchange_(exchange),
        staging_(staging) {
    for (const std::int64_t other : collective_.group(rank_)) {
      if (other == rank_) continue;
      for (Transfer& transfer : transfers_to(collective_, other)) {
        if (transfer.source == rank_) targets_.push_back({other, std::move(transfer.from)});
      }
    }
  }

  void run(std::int64_t message_bytes) {
    if (packed_.size() == 0) return;
    if (sources_.empty()) cpu::fill_zeros(y_);
    if (!gather_through_shelves(message_bytes)) exchange_chunks(message_bytes);
    cpu::clear_padding(y_);
  }

 private:
  struct Target {
    std::int64_t rank;
    Shape from;
  };

  // Runs an all_gather through the shared staging buffers. Returns false, on every rank, for other
  // operators, for contiguous runs long enough to send directly from x to y, and for block floats
  // whose rows do not fit in a buffer.
  bool gather_through_shelves(std::int64_t message_bytes) {
    if (collective_.operation != collectives::Operation::all_gather) return false;
    if (bytes_in_place() >= kCachedBytes) return false;
    const Chunks chunks = cut(std::min(kCachedBytes, message_bytes));
    if (std::cmp_greater(packed(chunks[0]).total_bytes(), SharedStaging::kShelfBytes)) return false;
    for (std::int64_t round = 0; round < chunks.count(); ++round) {
      const Box chunk = chunks[round];
      const Geometry geometry = packed(chunk);
      const auto shown_by = [&](std::int64_t rank) {
        return Tensor(geometry, {staging_.shelf(rank, round)});
      };
      cpu::copy_boxes({{x_, chunk.corner, origin_}}, chunk.extent, shown_by(rank_));
      meet_targets();
      std::vector<Part> parts;
      parts.reserve(sources_.size());
      for (const Transfer& transfer : sources_) {
        parts.push_back({shown_by(transfer.source), origin_, chunk.moved_by(transfer.to).corner});
      }
      join_parts(parts, chunk.extent, y_);
    }
    // The next call may use another group, and must not refill a buffer that is still being read.
    meet_targets();
    return true;
  }

  void meet_targets() {
    staging_.synchronise();
    for (const Target& target : targets_) exchange_.meet(target.rank);
    exchange_.wait();
    staging_.synchronise();
  }

  void exchange_chunks(std::int64_t message_bytes) {
    const Chunks chunks = cut(std::min(std::max(bytes_in_place(), kCachedBytes), message_bytes));
    const bool is_all_reduce = collective_.operation == collectives::Operation::all_reduce;
    const std::int64_t step = is_all_reduce ? collective_.group_size() : 1;
    for (std::int64_t index = 0; index < chunks.count(); index += step) {
      exchange_.recycle();
      if (is_all_reduce) {
        reduce_and_share(chunks, index);
      } else if (collective_.reduction) {
        reduce_own(chunks[index]);
      } else {
        move(chunks[index]);
      }
    }
  }

  [[nodiscard]] std::int64_t bytes_each() const {
    return std::max(element_bits(packed_.dtype()) / 8, 1);
  }

  // The bytes in the longest run that is contiguous in both x and y. Zero for a reduction.
  [[nodiscard]] std::int64_t bytes_in_place() const {
    if (collective_.reduction) return 0;
    return bytes_each() * std::min(contiguous_length(x_.geometry(), collective_.piece),
                                   contiguous_length(y_.geometry(), collective_.piece));
  }

  // Every rank has the same geometries, so all ranks compute the same chunks.
  [[nodiscard]] Chunks cut(std::int64_t bytes) const {
    return {collective_.piece, bytes / bytes_each(), x_.dtype(),
            x_.geometry().is_tiled() || y_.geometry().is_tiled()};
  }

  [[nodiscard]] Geometry packed(const Box& box) const {
    return {box.extent, packed_.dtype(), packed_.placement()};
  }

  Tensor allocate(const Box& box) { return exchange_.allocate(packed(box)); }

  Tensor pack(const Box& box) {
    if (std::optional<Tensor> view = view_in_place(x_, box)) return std::move(*view);
    Tensor message = allocate(box);
    cpu::copy_boxes({{x_, box.corner, origin_}}, box.extent, message);
    return message;
  }

  void send_to_targets(const Box& chunk) {
    std::optional<Tensor> message;
    for (std::size_t i = 0; i < targets_.size(); ++i) {
      const Shape& from = targets_[i].from;
      if (i == 0 || from != targets_[i - 1].from) message = pack(chunk.moved_by(from));
      exchange_.send(*message, targets_[i].rank);
    }
  }

  // Receives directly into y if the box is contiguous there. Otherwise receives into a buffer, and
  // appends that to `parts` for the caller to copy into y.
  void receive_for_y(const Box& box, std::int64_t source, std::vector<Part>& parts) {
    const std::optional<Tensor> view = view_in_place(y_, box);
    if (!view) parts.push_back({allocate(box), origin_, box.corner});
    exchange_.receive(view ? *view : parts.back().tensor, source);
  }

  void move(const Box& chunk) {
    std::vector<Part> parts;
    for (const Transfer& transfer : sources_) {
      const Box box = chunk.moved_by(transfer.to);
      if (transfer.source != rank_) {
        receive_for_y(box, transfer.source, parts);
      } else if (!copy_stretch(x_, chunk.moved_by(transfer.from), y_, box)) {
        parts.push_back({x_, chunk.moved_by(transfer.from).corner, box.corner});
      }
    }
    send_to_targets(chunk);
    exchange_.wait();
    cpu::copy_boxes(parts, chunk.extent, y_);
  }

  // Receives the other ranks' terms, waits for all pending messages, and reduces into y. Returns
  // that chunk of y, in one buffer.
  Tensor reduce(const Box& chunk) {
    std::vector<Part> parts;
    for (const Transfer& transfer : sources_) {
      if (transfer.source == rank_) {
        parts.push_back({x_, chunk.moved_by(transfer.from).corner, origin_});
      } else {
        parts.push_back({allocate(chunk), origin_, origin_});
        exchange_.receive(parts.back().tensor, transfer.source);
      }
    }
    exchange_.wait();
    const std::optional<Tensor> view = view_in_place(y_, chunk);
    const Placement placement{.layout =
                                  is_block_float(y_.dtype()) ? Layout::tile : Layout::row_major};
    Tensor result = view ? *view : exchange_.allocate({chunk.extent, y_.dtype(), placement});
    cpu::reduce_boxes(collective_.reduction.value(), parts, result);
    if (!view) cpu::copy_boxes({{result, origin_, chunk.corner}}, chunk.extent, y_);
    return result;
  }

  void reduce_own(const Box& chunk) {
    send_to_targets(chunk);
    reduce(chunk);
  }

  // Each rank of the group reduces one chunk, from `first` on, and gives the others the result.
  void reduce_and_share(const Chunks& chunks, std::int64_t first) {
    const std::vector<std::int64_t> group = collective_.group(rank_);
    const std::int64_t own = collective_.position(rank_);
    const std::int64_t count = std::min(std::ssize(group), chunks.count() - first);
    for (std::int64_t owner = 0; owner < count; ++owner) {
      if (owner != own) exchange_.send(pack(chunks[first + owner]), group[owner]);
    }
    if (own < count) {
      const Tensor result = reduce(chunks[first + own]);
      for (const Target& target : targets_) exchange_.send(result, target.rank);
    }
    std::vector<Part> parts;
    for (std::int64_t owner = 0; owner < count; ++owner) {
      if (owner != own) receive_for_y(chunks[first + owner], group[owner], parts);
    }
    exchange_.wait();
    for (const Part& part : parts) cpu::copy_boxes({part}, part.tensor.shape(), y_);
  }

  collectives::Collective collective_;
  std::int64_t rank_;
  const Tensor& x_;
  const Tensor& y_;
  Shape origin_;
  Geometry packed_;
  std::vector<Transfer> sources_;
  std::vector<Target> targets_;
  Exchange& exchange_;
  const SharedStaging& staging_;
};

}  // namespace

void Transport::run(const Call& call) { RankCall(call, exchange_, staging_).run(message_bytes_); }

}  // namespace opsweep::mpi
