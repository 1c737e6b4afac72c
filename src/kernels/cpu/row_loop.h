#pragma once

#include <array>
#include <optional>
#include <span>

#include "kernels/cpu/broadcast_sums.h"
#include "kernels/cpu/direct_kernel.h"
#include "tensor/codec.h"

namespace opsweep::cpu {

/// An elementwise call on f32, f16 and bf16 whose rows are long. In each operand a row is
/// contiguous or one repeated element, or else the operand is a transposed input. The loop holds no
/// address, and so can be repeated on other memory: preparing a small call takes longer than
/// running it.
class RowLoop {
 public:
  /// Nothing for any other call. It must be one that checked_call would give, with an output.
  static std::optional<RowLoop> of(const Call& call);
  static std::optional<RowLoop> of(const Call& call, const BlockMaths& maths);

  /// False once another instruction set has been chosen.
  [[nodiscard]] bool is_current() const;
  /// Takes the first element of each operand that the call had, in the signature's order.
  void run(std::span<void* const> inputs, std::span<void* const> outputs) const;
  void run(const Call& call) const;

 private:
  static constexpr std::size_t kOperands = kMaxInputs + kMaxOutputs;
  /// The inputs, and from kMaxInputs on the outputs.
  template <class Each>
  using ByOperand = std::array<Each, kOperands>;

  struct Axis {
    std::int64_t size;
    /// In bytes. Zero for an operand that is repeated, summed, a scalar or absent.
    ByOperand<std::int64_t> steps;
  };
  struct Walk;

  RowLoop(const Call& call, BlockMaths maths);
  [[nodiscard]] bool is_bias_gradient(const Call& call, std::size_t output) const;
  bool find_axes(const ByOperand<const Tensor*>& tensors);
  bool find_transposed(const ByOperand<const Tensor*>& tensors);

  void run_with_sums(Walk walk, std::span<void* const> outputs, std::int64_t pieces) const;
  void run_patches(const Walk& start, std::int64_t begin, std::int64_t end) const;
  void run_pieces(Walk walk, std::int64_t begin, std::int64_t end) const;
  void run_piece(const Walk& walk, std::int64_t first, std::int64_t end) const;
  [[nodiscard]] bool run_direct(const DirectKernel& direct, const Walk& walk, std::int64_t first,
                                std::int64_t count) const;
  void run_through_floats(const Walk& walk, std::int64_t first, std::int64_t count) const;

  BlockMaths maths_;
  std::size_t target_;
  Shape shape_;
  std::int64_t size_;
  // Innermost first, with neighbours merged where every operand allows it. The first is the row.
  std::vector<Axis> axes_;
  // Long rows are divided, so that threads can share them.
  std::int64_t pieces_in_row_ = 1;
  ByOperand<std::optional<Codec>> codecs_;
  ByOperand<bool> is_f32_{};
  // For a transposed input, the elements between neighbours in a row. `axes_` has the steps of its
  // copy.
  std::array<std::int64_t, kMaxInputs> transposed_steps_{};
  Scalars scalars_;
  std::array<std::optional<Geometry>, kMaxOutputs> summed_;
  // Those that only add up the rows of `grad`, which needs no maths.
  std::array<std::optional<Geometry>, kMaxOutputs> bias_gradients_;
  DType grad_dtype_ = DType::f32;
  bool has_sums_ = false;
  std::int64_t stripes_ = 1;
  std::optional<DirectKernel> direct_;
};

}  // namespace opsweep::cpu
