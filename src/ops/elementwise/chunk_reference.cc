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

ChunkReference::ChunkReference(const GradientContract& contract, const Call& call, Profile profile)
    : contract_(contract),
      call_(call),
      grad_tensor_(call.inputs[0].value()),
      profile_(profile),
      constants_(make_point(contract.signature, call.attributes)) {
  for (std::size_t i = 1; i < call.inputs.size(); ++i) {
    if (call.inputs[i]) tensor_operands_.push_back(i - 1);
  }
  if (contract.kinks != nullptr && profile == Profile::standard) {
    for (const Kink& kink : contract.kinks(constants_)) {
      kink_zones_.push_back({kink.at, coarsest_format(call.inputs).ulp(kink.at)});
    }
  }
  const DType dtype = call.inputs[1].value().dtype();
  if (call.inputs.size() == 2 && dtype != DType::f32 && geometry().size() >= kSmallestTabulated) {
    table_ = std::make_unique_for_overwrite<std::array<Entry, 65536>>();
    table_keys_.assign(table_->size(), kNoKey);
    table_holds_f16_ = dtype == DType::f16;
  }
}

void ChunkReference::load(std::int64_t first, std::int64_t count) {
  grad_tensor_.read(first, std::span(grad_).first(count));
  for (const std::size_t k : tensor_operands_) {
    call_.inputs[k + 1].value().read(first, std::span(operands_[k]).first(count));
  }
  if (table_) {
    look_up(count);
  } else {
    for (std::int64_t i = 0; i < count; ++i) evaluate(i);
  }
}

Point ChunkReference::point(std::int64_t i) const {
  Point point = constants_;
  for (const std::size_t k : tensor_operands_) point.operands[k] = operands_[k][i];
  return point;
}

void ChunkReference::evaluate(std::int64_t i) {
  const Point at = point(i);
  Slopes slopes;
  contract_.slopes(at, slopes);
  bool ambiguous = !std::isfinite(at.operands[0] + at.operands[1] + at.operands[2]);
  for (const auto [kink, reach] : kink_zones_)
    ambiguous |= std::abs(at.operands[0] - kink) <= reach;
  for (std::size_t k = 0; k < call_.outputs.size(); ++k) {
    slopes_[k][i] = slopes[k].value;
    terms_[k][i] = ambiguous ? kAmbiguous : terms_of(slopes[k], profile_);
  }
}

void ChunkReference::look_up(std::int64_t count) {
  std::uint32_t* const keys = table_keys_.data();
  Entry* const entries = table_->data();
  // The sign, then bf16's other 15 bits, or the low five exponent bits and mantissa of f16.
  const int shift = table_holds_f16_ ? 13 : 16;
  for (std::int64_t i = 0; i < count; ++i) {
    const auto key = std::bit_cast<std::uint32_t>(operands_[0][i]);
    const std::uint32_t slot = (key >> shift & 0x7FFF) | (key >> 16 & 0x8000);
    if (keys[slot] != key) [[unlikely]] {
      evaluate(i);
      keys[slot] = key;
      entries[slot] = {slopes_[0][i], terms_[0][i]};
    }
    slopes_[0][i] = entries[slot].slope;
    terms_[0][i] = entries[slot].terms;
  }
}

}  // namespace opsweep::elementwise
