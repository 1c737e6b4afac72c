#include "kernels/cpu/batch_norm/stage.h"

#include <cstdlib>

namespace opsweep::cpu::batch_norm {
namespace {

std::int64_t pitch_for(std::int64_t width) { return round_up(width, kColumnStep / 2); }

}  // namespace

std::int64_t Stage::rows_for(std::int64_t width) {
  return kCapacity / pitch_for(width) / kRowStep * kRowStep;
}

void Stage::prepare(const Plan& plan, const Panel& panel, Operand operand) {
  const Storage& storage = plan.storage[operand];
  pitch_ = pitch_for(panel.pattern.width());
  codec_ = codec_for(storage.dtype);
  is_half_ = storage.dtype != DType::f32;
  is_dense_ = storage.has_dense_rows;
  if (is_dense_) return;
  const std::int64_t corner = offset_in(plan.statistics, operand, panel.first);
  std::int64_t* next = column_offsets_.data();
  for (std::int64_t k = 0; k < panel.pattern.fold; ++k) {
    for (std::int64_t s = 0; s < panel.size(); ++s) {
      const std::int64_t start = k * plan.run.strides[operand] +
                                 offset_in(plan.statistics, operand, panel.first + s) - corner;
      for (std::int64_t j = 0; j < panel.pattern.repeat; ++j) {
        *next++ = start + j * plan.repeated.strides[operand];
      }
    }
  }
}

Rows Stage::rows() {
  return {reinterpret_cast<std::byte*>(values_.data()), pitch_ * std::int64_t{sizeof(float)}};
}

template <bool kIsRead, class Element>
void Stage::transfer(const Rows& stored, std::int64_t rows, std::int64_t width,
                     Element* staged) const {
  auto* const corner = reinterpret_cast<Element*>(stored.data);
  const std::int64_t stored_pitch = stored.pitch / std::int64_t{sizeof(Element)};
  const auto move = [&](std::int64_t row, std::int64_t column) {
    Element& there = corner[row * stored_pitch + column_offsets_[column]];
    Element& here = staged[row * pitch_ + column];
    (kIsRead ? here : there) = kIsRead ? there : here;
  };
  // The inner loop runs along the operand's smaller stride.
  if (width > 1 && std::abs(stored_pitch) < std::abs(column_offsets_[1])) {
    for (std::int64_t column = 0; column < width; ++column) {
      for (std::int64_t row = 0; row < rows; ++row) move(row, column);
    }
  } else {
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t column = 0; column < width; ++column) move(row, column);
    }
  }
}

void Stage::read(const Rows& stored, std::int64_t rows, std::int64_t width) {
  if (is_dense_) {
    for (std::int64_t row = 0; row < rows; ++row) {
      codec_.decode(stored.data + row * stored.pitch, 0, width, &values_[row * pitch_]);
    }
  } else if (is_half_) {
    transfer<true>(stored, rows, width, halves_.data());
    codec_.decode(reinterpret_cast<std::byte*>(halves_.data()), 0, rows * pitch_, values_.data());
  } else {
    transfer<true>(stored, rows, width, values_.data());
  }
}

void Stage::write(const Rows& stored, std::int64_t rows, std::int64_t width) {
  if (is_dense_) {
    for (std::int64_t row = 0; row < rows; ++row) {
      codec_.encode(&values_[row * pitch_], width, stored.data + row * stored.pitch, 0);
    }
  } else if (is_half_) {
    codec_.encode(values_.data(), rows * pitch_, reinterpret_cast<std::byte*>(halves_.data()), 0);
    transfer<false>(stored, rows, width, halves_.data());
  } else {
    transfer<false>(stored, rows, width, values_.data());
  }
}

}  // namespace opsweep::cpu::batch_norm
