#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "inputs/fill.h"
#include "inputs/random_stream.h"
#include "tensor/plain_elements.h"

namespace opsweep {

/// The x of one rank of a valid collective, any chunk of which can be made by itself.
class RankValues {
 public:
  /// The case must outlive it.
  RankValues(const Case& subject, std::int64_t rank, std::uint64_t seed);

  /// Gives plain elements. A block float's have yet to be rounded.
  void make(Chunk chunk, std::byte* plain);

 private:
  void make_traced(Chunk chunk, std::byte* plain);
  void make_legible(Chunk chunk);
  void make_summands(Chunk chunk);
  void make_wide_uniform(Chunk chunk);
  void make_random_bits(Chunk chunk, std::byte* plain);
  void make_special(Chunk chunk);
  void make_literal(Chunk chunk);
  void make_general(Chunk chunk, std::byte* plain);
  std::span<const std::uint32_t> draw(const RandomStream& stream, std::int64_t first,
                                      std::int64_t count);
  void store_parts(std::byte* plain);

  const Case& subject_;
  const Operand& x_;
  DType dtype_;
  std::int64_t rank_;
  std::uint64_t seed_;
  RandomStream own_;
  RandomStream shared_;
  std::vector<ValueMaker> makers_;  // one for each real part
  std::vector<double> choices_;
  std::optional<Tensor> file_;

  std::vector<std::uint32_t> words_;
  std::vector<float> floats_;
  std::vector<double> parts_;
};

}  // namespace opsweep
