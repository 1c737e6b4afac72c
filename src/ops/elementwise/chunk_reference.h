#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "ops/elementwise/contract.h"
#include "tensor/broadcast.h"
#include "tensor/chunks.h"

namespace opsweep::elementwise::inline OPSWEEP_PRECISION {

template <class T>
struct alignas(64) ChunkOf : std::array<T, kChunkElements> {};

/// A call's inputs and reference factors, one chunk of its broadcast shape at a time. A factor is
/// what multiplies grad: the derivative, or for a forward operator the value itself.
class ChunkReference {
 public:
  ChunkReference(const Contract& contract, const Call& call, Profile profile);
  ChunkReference(const ChunkReference&) = delete;
  ChunkReference& operator=(const ChunkReference&) = delete;

  void load(std::int64_t first, std::int64_t count);

  [[nodiscard]] const Geometry& geometry() const { return geometry_; }
  /// All 1 for a forward operator.
  [[nodiscard]] const ChunkOf<Stored>& grad() const { return grad_; }
  /// Zero for an input that is not a tensor.
  [[nodiscard]] Stored input(std::size_t index, std::int64_t i) const;
  [[nodiscard]] Point point(std::int64_t i) const;
  [[nodiscard]] const ChunkOf<Real>& factors(std::size_t output) const { return factors_[output]; }
  /// For each factor, the profile's sum of absolute terms, or a negative marker from Batch.
  [[nodiscard]] const ChunkOf<Real>& terms(std::size_t output) const { return terms_[output]; }

  /// Whether any element so far was near a kink, or had an operand that is not finite.
  [[nodiscard]] bool has_met_ambiguous() const { return has_met_ambiguous_; }

 private:
  struct Entry {
    Real factor;
    Real terms;
  };

  [[nodiscard]] bool are_finite(std::int64_t count) const;
  [[nodiscard]] bool may_meet_kinks(std::int64_t count) const;
  void find_kinks(Places places);
  void evaluate(std::span<std::int32_t> places, bool are_all_finite, bool has_kinks);
  void look_up(std::int64_t count);

  const Contract& contract_;
  Geometry geometry_;
  std::size_t output_count_;
  // Points into the arrays below.
  Batch batch_;
  std::vector<std::size_t> tensor_operands_;
  // The reader of grad, if there is one, and then one for each tensor operand.
  std::vector<BroadcastReader<Stored>> readers_;
  // If set, an element within one ULP of a kink, in this format, has several right answers.
  std::optional<Format> kink_format_;
  std::vector<std::int32_t> ambiguous_;
  bool has_met_ambiguous_ = false;
  // How many elements already hold the constant slope, from an earlier chunk.
  std::int64_t filled_alike_ = 0;
  // A cache of factors for a single operand narrower than f32, indexed by 16 bits of its value.
  std::vector<std::uint32_t> table_keys_;
  std::unique_ptr<std::array<Entry, 65536>> table_;
  bool table_holds_f16_ = false;

  ChunkOf<std::int32_t> order_{};
  ChunkOf<Stored> grad_{};
  std::array<ChunkOf<Stored>, kMaxOperands> operands_{};
  std::array<ChunkOf<Real>, kMaxOperands> factors_{};
  std::array<ChunkOf<Real>, kMaxOperands> terms_{};
};

}  // namespace opsweep::elementwise::inline OPSWEEP_PRECISION
