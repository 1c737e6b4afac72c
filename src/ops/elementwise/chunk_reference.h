#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "ops/elementwise/gradient.h"
#include "tensor/chunks.h"

namespace opsweep::elementwise {

template <class T>
struct alignas(64) ChunkOf : std::array<T, kChunkElements> {};

/// The inputs and true slopes of a call, one chunk at a time.
class ChunkReference {
 public:
  /// In `terms`, marks an element that may have several right answers.
  static constexpr double kAmbiguous = -1;

  ChunkReference(const GradientContract& contract, const Call& call, Profile profile);

  void load(std::int64_t first, std::int64_t count);

  [[nodiscard]] const Geometry& geometry() const { return grad_tensor_.geometry(); }
  [[nodiscard]] const ChunkOf<float>& grad() const { return grad_; }
  [[nodiscard]] Point point(std::int64_t i) const;
  [[nodiscard]] const ChunkOf<double>& slopes(std::size_t output) const { return slopes_[output]; }
  /// The profile's sum of terms for each slope, or kAmbiguous.
  [[nodiscard]] const ChunkOf<double>& terms(std::size_t output) const { return terms_[output]; }

 private:
  struct Entry {
    double slope;
    double terms;
  };

  void evaluate(std::int64_t i);
  void look_up(std::int64_t count);

  const GradientContract& contract_;
  const Call& call_;
  Tensor grad_tensor_;
  Profile profile_;
  Point constants_;
  std::vector<std::size_t> tensor_operands_;
  std::vector<std::array<double, 2>> kink_zones_;
  // A unary operator's slopes by the 16 bits that tell its operand's values apart.
  std::vector<std::uint32_t> table_keys_;
  std::unique_ptr<std::array<Entry, 65536>> table_;
  bool table_holds_f16_ = false;

  ChunkOf<float> grad_{};
  std::array<ChunkOf<float>, kMaxOperands> operands_{};
  std::array<ChunkOf<double>, kMaxOperands> slopes_{};
  std::array<ChunkOf<double>, kMaxOperands> terms_{};
};

}  // namespace opsweep::elementwise
