#include "inputs/mesh_inputs.h"

#include <algorithm>
#include <array>
#include <map>
#include <memory>

#include "inputs/rank_values.h"
#include "tensor/chunks.h"
#include "tensor/codec.h"
#include "tensor/raw_elements.h"

namespace opsweep {
namespace {

void round_blocks(const Geometry& geometry, Chunk chunk, float* values) {
  const Codec codec = codec_for(geometry.dtype());
  const std::int64_t width = geometry.matrix().width;
  std::vector<std::byte> tile(storage_bytes(geometry.dtype(), kTileElements));
  for (std::int64_t done = 0; done < chunk.count;) {
    const std::int64_t length =
        std::min(block_elements(geometry.dtype()), width - (chunk.first + done) % width);
    codec.encode(values + done, length, tile.data(), 0);
    codec.decode(tile.data(), 0, length, values + done);
    done += length;
  }
}

}  // namespace

void fill_rank_input(const Case& subject, std::int64_t rank, std::uint64_t seed, const Tensor& x) {
  RankValues values(subject, rank, seed);
  alignas(64) std::array<std::byte, kChunkElements * kLargestElementBytes> plain;
  for_each_chunk(x.geometry(), [&](std::int64_t first, std::int64_t count) {
    values.make({first, count}, plain.data());
    write_plain(x, first, count, plain.data());
  });
}

ChunkReader regenerated_inputs(const Case& subject, std::uint64_t seed) {
  const Geometry& geometry = subject.inputs.at(0).value().geometry;
  // Where elements share an address, only storing them shows which is kept.
  if (geometry.may_overlap_itself()) {
    return [&subject, &geometry, seed, stored = std::make_shared<std::map<std::int64_t, Tensor>>()](
               std::int64_t rank, Chunk chunk, std::byte* plain) {
      const auto [entry, is_new] = stored->try_emplace(rank, geometry);
      if (is_new) fill_rank_input(subject, rank, seed, entry->second);
      read_plain(entry->second, chunk.first, chunk.count, plain);
    };
  }
  return
      [&subject, &geometry, seed, ranks = std::make_shared<std::map<std::int64_t, RankValues>>()](
          std::int64_t rank, Chunk chunk, std::byte* plain) {
        ranks->try_emplace(rank, subject, rank, seed).first->second.make(chunk, plain);
        if (!is_block_float(geometry.dtype())) return;
        round_blocks(geometry, chunk, reinterpret_cast<float*>(plain));
      };
}

}  // namespace opsweep
