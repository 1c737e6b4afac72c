#include "judge/rank_inputs.h"

#include <algorithm>
#include <cstring>

namespace opsweep {

ChunkReader stored_inputs(const Call& call) {
  return [inputs = call.inputs](std::int64_t rank, Chunk chunk, std::byte* plain) {
    read_plain(inputs.at(rank).value(), chunk.first, chunk.count, plain);
  };
}

const std::byte* RankInputs::element(std::int64_t rank, std::int64_t position) {
  if (rank >= std::ssize(windows_)) windows_.resize(rank + 1);
  Window& window = windows_[rank];
  if (position < window.chunk.first || position >= window.chunk.first + window.chunk.count) {
    window.chunk = chunk_at(geometry_, position);
    window.plain.resize(window.chunk.count * bytes_);
    reader_(rank, window.chunk, window.plain.data());
  }
  return window.plain.data() + (position - window.chunk.first) * bytes_;
}

void RankInputs::read(std::int64_t rank, std::int64_t first, std::int64_t count, std::byte* plain) {
  for (std::int64_t done = 0; done < count;) {
    const std::byte* start = element(rank, first + done);
    const Chunk held = windows_[rank].chunk;
    const std::int64_t length = std::min(count - done, held.first + held.count - first - done);
    std::memcpy(plain + done * bytes_, start, length * bytes_);
    done += length;
  }
}

}  // namespace opsweep
