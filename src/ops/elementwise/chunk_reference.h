#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "ops/elementwise/contract.h"
#include "tensor/broadcast.h"
#include "tensor/chunks.h"

namespace opsweep::elementwise {

template <class T>
struct alignas(64) ChunkOf : std::array<T, kChunkElements> {};

/// The inputs and true factors of a call, one chunk of its whole shape at a time.
class ChunkReference {
 public:
  /// In `terms`, marks an element that may have several right answers.
  static constexpr double kAmbiguous = -1;
  /// In `terms`, marks finite operands outside the function's domain, whose result is NaN.
  static constexpr double kOutsideDomain = -2;

  ChunkReference(const Contract& contract, const Call& call, Profile profile);

  void load(std::int64_t first, std::int64_t count);

  [[nodiscard]] const Geometry& geometry() const { return geometry_; }
  /// All 1 for a forward operator.
  [[nodiscard]] const ChunkOf<float>& grad() const { return grad_; }
  /// Zero for an input that is not a tensor.
  [[nodiscard]] float input(std::size_t index, std::int64_t i) const;
  [[nodiscard]] Point point(std::int64_t i) const;
  [[nodiscard]] const ChunkOf<double>& factors(std::size_t output) const {
    return factors_[output];
  }
  /// The profile's sum of terms for each factor, or one of the marks above.
  [[nodiscard]] const ChunkOf<double>& terms(std::size_t output) const { return terms_[output]; }

 private:
  struct Entry {
    double factor;
    double terms;
  };

  [[nodiscard]] bool has_one_answer(std::int64_t count) const;
  [[nodiscard]] bool is_near_kink(const Point& at) const;
  std::span<const std::int32_t> order_by_sign(std::int64_t count);
  void evaluate(std::int64_t i, Point& at, Truths& truths);
  void look_up(std::int64_t count);

  const Contract& contract_;
  Geometry geometry_;
  Profile profile_;
  std::size_t output_count_;
  Point constants_;
  std::vector<std::size_t> tensor_operands_;
  // For the gradient, if any, and then for each tensor operand.
  std::vector<BroadcastReader> readers_;
  // Set if an element within one of its ULPs of a kink has several answers.
  std::optional<FloatFormat> kink_format_;
  // A lone operand's factors by the 16 bits that tell its values apart.
  std::vector<std::uint32_t> table_keys_;
  std::unique_ptr<std::array<Entry, 65536>> table_;
  bool table_holds_f16_ = false;

  ChunkOf<std::int32_t> order_{};
  ChunkOf<float> grad_{};
  std::array<ChunkOf<float>, kMaxOperands> operands_{};
  std::array<ChunkOf<double>, kMaxOperands> factors_{};
  std::array<ChunkOf<double>, kMaxOperands> terms_{};
};

}  // namespace opsweep::elementwise
