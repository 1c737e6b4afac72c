#include "ops/elementwise/chunk_reference.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <iterator>

#include "ops/elementwise/element_rule.h"

namespace opsweep::elementwise::inline OPSWEEP_PRECISION {
namespace {

// Below this many elements, too few values repeat to pay for clearing the lookup table.
constexpr std::int64_t kSmallestTabulated = 8192;
// Marks an empty slot. No value of a type narrower than f32 has these f32 bits.
constexpr std::uint32_t kNoKey = 1;

// Lists the place of every value, those with their sign bit set first. Many formulas branch on
// the sign, which the processor cannot foresee in random input.
void order_by_sign(std::span<const Stored> values, std::span<std::int32_t> places) {
  std::ptrdiff_t front = 0;
  std::ptrdiff_t back = std::ssize(values) - 1;
  for (std::int32_t i = 0; i < std::ssize(values); ++i) {
    const int is_negative = std::signbit(values[i]) ? 1 : 0;
    places[front] = places[back] = i;
    front += is_negative;
    back -= 1 - is_negative;
  }
}

}  // namespace

ChunkReference::ChunkReference(const Contract& contract, const Call& call, Profile profile)
    : contract_(contract),
      geometry_(broadcast_shape(call.inputs), DType::f32),
      output_count_(call.outputs.size()),
      batch_{.constants = contract.constants(call), .profile = profile},
      tensor_operands_(contract.tensor_operands(call)) {
  for (const std::optional<Tensor>& input : call.inputs) {
    if (input) readers_.emplace_back(*input, geometry_.shape());
  }
  for (const std::size_t k : tensor_operands_) batch_.numbers[k] = operands_[k].data();
  for (std::size_t k = 0; k < kMaxOperands; ++k) {
    batch_.values[k] = factors_[k].data();
    batch_.terms[k] = terms_[k].data();
  }
  if (!contract.is_gradient()) grad_.fill(1);
  if (contract.kinks.size() > 0 && profile == Profile::standard) {
    kink_format_ = coarsest_format(call.inputs);
  }
  const DType dtype = call.inputs[contract.first_operand()].value().dtype();
  if (!kJudgesF64 && tensor_operands_.size() == 1 && output_count_ == 1 && dtype != DType::f32 &&
      geometry_.size() >= kSmallestTabulated) {
    table_ = std::make_unique_for_overwrite<std::array<Entry, 65536>>();
    table_keys_.assign(table_->size(), kNoKey);
    table_holds_f16_ = dtype == DType::f16;
  }
}

void ChunkReference::load(std::int64_t first, std::int64_t count) {
  auto reader = readers_.begin();
  if (contract_.is_gradient()) (reader++)->read(first, std::span(grad_).first(count));
  for (const std::size_t k : tensor_operands_) {
    (reader++)->read(first, std::span(operands_[k]).first(count));
  }
  if (table_) return look_up(count);
  const bool are_all_finite = are_finite(count);
  // A constant slope is the same for all operands that are finite, in the domain and off any kink.
  const bool has_one_answer = contract_.factors.is_constant() && are_all_finite && !kink_format_ &&
                              !contract_.domain.has_an_end();
  if (has_one_answer && count <= filled_alike_) return;
  filled_alike_ = has_one_answer ? count : 0;
  order_by_sign(std::span(operands_[0]).first(count), order_);
  evaluate(std::span(order_).first(count), are_all_finite, may_meet_kinks(count));
}

bool ChunkReference::are_finite(std::int64_t count) const {
  int not_finite = 0;
  for (const std::size_t k : tensor_operands_) {
    for (std::int64_t i = 0; i < count; ++i) not_finite += !std::isfinite(operands_[k][i]);
  }
  return not_finite == 0;
}

// Kinks at fixed places are ruled out for a whole chunk by a loop that is vectorised.
bool ChunkReference::may_meet_kinks(std::int64_t count) const {
  if (!kink_format_ || !contract_.kinks.is_constant()) return kink_format_.has_value();
  int near = 0;
  contract_.for_each_kink(batch_.constants, [&, format = *kink_format_](Real kink) {
    // Twice the distance that counts, which covers the rounding of this test.
    const auto reach = static_cast<Stored>(2 * format.ulp(kink));
    const auto place = static_cast<Stored>(kink);
    for (std::int64_t i = 0; i < count; ++i) near += std::abs(operands_[0][i] - place) <= reach;
  });
  return near > 0;
}

Stored ChunkReference::input(std::size_t index, std::int64_t i) const {
  const std::size_t first = contract_.first_operand();
  return index < first ? grad_[i] : operands_[index - first][i];
}

Point ChunkReference::point(std::int64_t i) const {
  Point point = batch_.constants;
  for (const std::size_t k : tensor_operands_) point[k] = operands_[k][i];
  return point;
}

// Appends the elements within a ULP of a kink to `ambiguous_`. Uses `factors_` as scratch.
void ChunkReference::find_kinks(Places places) {
  contract_.kinks(batch_, places);
  const Format format = kink_format_.value();
  for (const ChunkOf<Real>& kinks : std::span(factors_).first(contract_.kinks.size())) {
    for (const std::int32_t i : places) {
      // The first test is a cheap filter, which saves most elements the call to ulp().
      const Real distance = std::abs(operands_[0][i] - kinks[i]);
      if (distance <= std::abs(kinks[i]) / 64 + format.min_normal && std::isfinite(kinks[i]) &&
          distance <= format.ulp(kinks[i])) [[unlikely]] {
        ambiguous_.push_back(i);
      }
    }
  }
}

// Evaluates the reference at these indices, and may reorder them.
void ChunkReference::evaluate(std::span<std::int32_t> places, bool are_all_finite, bool has_kinks) {
  ambiguous_.clear();
  if (has_kinks) find_kinks(places);
  if (!are_all_finite) {
    for (const std::size_t k : tensor_operands_) {
      std::ranges::copy_if(places, std::back_inserter(ambiguous_),
                           [&](std::int32_t i) { return !std::isfinite(operands_[k][i]); });
    }
  }
  has_met_ambiguous_ |= !ambiguous_.empty();
  auto outside = places.end();
  if (contract_.domain.has_an_end()) {
    outside = std::partition(places.begin(), places.end(), [&](std::int32_t i) {
      return !contract_.domain.excludes(operands_[0][i]);
    });
  }
  contract_.factors(batch_, Places(places.begin(), outside));
  for (std::size_t k = 0; k < output_count_; ++k) {
    for (const std::int32_t i : Places(outside, places.end())) batch_.store(k, i, kNoValue);
    for (const std::int32_t i : ambiguous_) {
      if (terms_[k][i] != Batch::kExactTruth) terms_[k][i] = Batch::kAmbiguous;
    }
  }
}

void ChunkReference::look_up(std::int64_t count) {
  std::uint32_t* const keys = table_keys_.data();
  Entry* const entries = table_->data();
  const auto key_at = [&](std::int32_t i) {
    return std::bit_cast<std::uint32_t>(static_cast<float>(operands_[0][i]));
  };
  // The slot is the sign bit, and either bf16's other 15 bits or, for f16, the low five exponent
  // bits and the mantissa.
  const auto slot_of = [shift = table_holds_f16_ ? 13 : 16](std::uint32_t key) {
    return (key >> shift & 0x7FFF) | (key >> 16 & 0x8000);
  };
  std::size_t missing = 0;
  for (std::int32_t i = 0; i < count; ++i) {
    const std::uint32_t slot = slot_of(key_at(i));
    if (keys[slot] != key_at(i)) [[unlikely]] {
      order_[missing++] = i;
      continue;
    }
    factors_[0][i] = entries[slot].factor;
    terms_[0][i] = entries[slot].terms;
  }
  evaluate(std::span(order_).first(missing), false, kink_format_.has_value());
  for (const std::int32_t i : std::span(order_).first(missing)) {
    const std::uint32_t slot = slot_of(key_at(i));
    keys[slot] = key_at(i);
    entries[slot] = {factors_[0][i], terms_[0][i]};
  }
}

}  // namespace opsweep::elementwise::inline OPSWEEP_PRECISION
