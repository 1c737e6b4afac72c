#include "ops/elementwise/chunk_reference.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ops/elementwise/element_rule.h"

namespace opsweep::elementwise {
namespace {

// Below this size too few values repeat to pay for clearing the table.
constexpr std::int64_t kSmallestTabulated = 8192;
// No type narrower than f32 has a value with these bits.
constexpr std::uint32_t kNoKey = 1;

}  // namespace

ChunkReference::ChunkReference(const Contract& contract, const Call& call, Profile profile)
    : contract_(contract),
      geometry_(contract.signature.call_shape(call.inputs), DType::f32),
      profile_(profile),
      output_count_(call.outputs.size()),
      constants_(contract.constants(call)),
      tensor_operands_(contract.tensor_operands(call)) {
  for (const std::optional<Tensor>& input : call.inputs) {
    if (input) readers_.emplace_back(*input, geometry_.shape());
  }
  if (!contract.is_gradient()) grad_.fill(1);
  if (contract.kinks.size() > 0 && profile == Profile::standard) {
    kink_format_ = coarsest_format(call.inputs);
  }
  const DType dtype = call.inputs[contract.first_operand()].value().dtype();
  if (tensor_operands_.size() == 1 && output_count_ == 1 && dtype != DType::f32 &&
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
  Point at = constants_;
  Truths truths;
  if (count > 0 && has_one_answer(count)) {
    evaluate(0, at, truths);
    for (std::size_t k = 0; k < output_count_; ++k) {
      std::fill_n(factors_[k].begin(), count, double{factors_[k][0]});
      std::fill_n(terms_[k].begin(), count, double{terms_[k][0]});
    }
    return;
  }
  for (const std::int32_t i : order_by_sign(count)) evaluate(i, at, truths);
}

// Many formulas branch on the sign, which the processor cannot foresee in random input.
std::span<const std::int32_t> ChunkReference::order_by_sign(std::int64_t count) {
  std::int64_t front = 0;
  std::int64_t back = count - 1;
  for (std::int32_t i = 0; i < count; ++i) {
    const bool is_negative = std::signbit(operands_[0][i]);
    order_[front] = order_[back] = i;
    front += is_negative;
    back -= !is_negative;
  }
  return std::span(order_).first(count);
}

// A constant slope is the same for all operands that are finite, in the domain and off any kink.
bool ChunkReference::has_one_answer(std::int64_t count) const {
  const auto [low, high] = contract_.domain;
  if (!contract_.factors.is_constant() || kink_format_ || std::isfinite(low) || std::isfinite(high))
    return false;
  int not_finite = 0;
  for (const std::size_t k : tensor_operands_) {
    for (std::int64_t i = 0; i < count; ++i) not_finite += !std::isfinite(operands_[k][i]);
  }
  return not_finite == 0;
}

float ChunkReference::input(std::size_t index, std::int64_t i) const {
  const std::size_t first = contract_.first_operand();
  return index < first ? grad_[i] : operands_[index - first][i];
}

Point ChunkReference::point(std::int64_t i) const {
  Point point = constants_;
  for (const std::size_t k : tensor_operands_) point[k] = operands_[k][i];
  return point;
}

bool ChunkReference::is_near_kink(const Point& at) const {
  bool is_near = false;
  contract_.for_each_kink(at, [&](double kink) {
    // The first test spares most elements the call.
    const double distance = std::abs(at[0] - kink);
    is_near |= distance <= std::abs(kink) / 64 + kink_format_->min_normal &&
               distance <= kink_format_->ulp(kink);
  });
  return is_near;
}

inline void ChunkReference::evaluate(std::int64_t i, Point& at, Truths& truths) {
  double sum = 0;
  for (const std::size_t k : tensor_operands_) sum += at[k] = operands_[k][i];
  contract_.evaluate(at, truths);
  const bool is_ambiguous = !std::isfinite(sum) || (kink_format_ && is_near_kink(at));
  for (std::size_t k = 0; k < output_count_; ++k) {
    const Truth& truth = truths[k];
    factors_[k][i] = truth.value;
    terms_[k][i] = terms_of(truth, profile_);
    if (is_ambiguous || truth.form > Truth::Form::straight) [[unlikely]] {
      const bool is_outside =
          !is_ambiguous && truth.form == Truth::Form::undefined && std::isnan(truth.value);
      terms_[k][i] = is_outside ? kOutsideDomain : kAmbiguous;
    }
  }
}

void ChunkReference::look_up(std::int64_t count) {
  std::uint32_t* const keys = table_keys_.data();
  Entry* const entries = table_->data();
  // The sign, then bf16's other 15 bits, or the low five exponent bits and mantissa of f16.
  const int shift = table_holds_f16_ ? 13 : 16;
  Point at = constants_;
  Truths truths;
  for (std::int64_t i = 0; i < count; ++i) {
    const auto key = std::bit_cast<std::uint32_t>(operands_[0][i]);
    const std::uint32_t slot = (key >> shift & 0x7FFF) | (key >> 16 & 0x8000);
    if (keys[slot] != key) [[unlikely]] {
      evaluate(i, at, truths);
      keys[slot] = key;
      entries[slot] = {factors_[0][i], terms_[0][i]};
    }
    factors_[0][i] = entries[slot].factor;
    terms_[0][i] = entries[slot].terms;
  }
}

}  // namespace opsweep::elementwise
