#pragma once

#include <array>
#include <cstdint>

#include "kernels/cpu/batch_norm/plan.h"
#include "tensor/codec.h"

namespace opsweep::cpu::batch_norm {

/// A staging buffer: an f32 copy of one operand's part of a tile. It is used when the tile kernels
/// cannot access the operand in place, because its rows are not contiguous or its dtype is not the
/// kernels'.
class Stage {
 public:
  /// How many rows of this width fit.
  static std::int64_t rows_for(std::int64_t width);

  /// Must be called before any other use with this panel.
  void prepare(const Plan& plan, const Panel& panel, Operand operand);

  [[nodiscard]] Rows rows();
  /// `stored` is the tile's place in the operand.
  void read(const Rows& stored, std::int64_t rows, std::int64_t width);
  void write(const Rows& stored, std::int64_t rows, std::int64_t width);

 private:
  static constexpr std::int64_t kCapacity = kRowStep * (kMaxWidth + kColumnStep);

  template <bool kIsRead, class Element>
  void transfer(const Rows& stored, std::int64_t rows, std::int64_t width, Element* staged) const;

  alignas(kCacheLine) std::array<float, kCapacity> values_;
  std::array<std::uint16_t, kCapacity> halves_;
  std::array<std::int64_t, kMaxWidth> column_offsets_;
  std::int64_t pitch_;
  Codec codec_;
  bool is_half_;
  bool is_dense_;
};

}  // namespace opsweep::cpu::batch_norm
