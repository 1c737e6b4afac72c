#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "ops/call.h"
#include "tensor/plain_elements.h"

namespace opsweep {

/// Gives one piece of for_each_chunk of a rank's input, as plain elements.
using ChunkReader = std::function<void(std::int64_t rank, Chunk chunk, std::byte* plain)>;

/// The input of every rank, whether or not this process holds it.
struct MeshInputs {
  ChunkReader now;
  /// Those of the call before, if there was one on other data.
  ChunkReader earlier;
  /// The two bytes that repeat in their padding, if it is poisoned.
  std::optional<std::uint16_t> padding;
};

/// For a call that holds every rank's operands.
ChunkReader stored_inputs(const Call& call);

/// Reads any stretch of any rank's input, and keeps one chunk of each.
class RankInputs {
 public:
  /// The arguments must outlive it.
  RankInputs(const Geometry& geometry, const ChunkReader& reader)
      : geometry_(geometry), reader_(reader), bytes_(plain_bytes(geometry.dtype())) {}

  [[nodiscard]] const Geometry& geometry() const { return geometry_; }

  void read(std::int64_t rank, std::int64_t first, std::int64_t count, std::byte* plain);
  /// Valid until the next read from that rank.
  const std::byte* element(std::int64_t rank, std::int64_t position);

 private:
  struct Window {
    Chunk chunk;
    std::vector<std::byte> plain;
  };

  const Geometry& geometry_;
  const ChunkReader& reader_;
  std::int64_t bytes_;
  std::vector<Window> windows_;
};

}  // namespace opsweep
