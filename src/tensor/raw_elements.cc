#include "tensor/raw_elements.h"

#include <algorithm>
#include <cstring>

#include "tensor/sparse.h"

namespace opsweep {
namespace {

template <std::int64_t kBytes>
void move_sized(const std::byte* from, std::int64_t from_step, std::byte* to, std::int64_t to_step,
                std::int64_t count) {
  if (from_step == 1 && to_step == 1) {
    std::memcpy(to, from, static_cast<std::size_t>(count * kBytes));
    return;
  }
  for (std::int64_t i = 0; i < count; ++i) {
    std::memcpy(to + i * to_step * kBytes, from + i * from_step * kBytes, kBytes);
  }
}

auto mover_for(std::int64_t bytes) {
  switch (bytes) {
    case 1: return move_sized<1>;
    case 2: return move_sized<2>;
    case 4: return move_sized<4>;
    case 8: return move_sized<8>;
    default: return move_sized<16>;
  }
}

}  // namespace

void read_raw(const Tensor& tensor, std::int64_t first, std::int64_t count, std::byte* packed) {
  const std::int64_t bytes = element_bits(tensor.dtype()) / 8;
  const auto move = mover_for(bytes);
  tensor.geometry().for_each_run(first, count, [&](const Run& run, std::int64_t done) {
    move(tensor.address(run.start), run.step, packed + done * bytes, 1, run.length);
  });
}

void write_raw(const Tensor& tensor, std::int64_t first, std::int64_t count,
               const std::byte* packed) {
  const std::int64_t bytes = element_bits(tensor.dtype()) / 8;
  const auto move = mover_for(bytes);
  tensor.geometry().for_each_run(first, count, [&](const Run& run, std::int64_t done) {
    move(packed + done * bytes, 1, tensor.address(run.start), run.step, run.length);
  });
}

bool has_same_bytes(const Tensor& a, const Tensor& b) {
  return std::ranges::equal(used_bytes(a), used_bytes(b), [](auto first, auto second) {
    return first.empty() || std::memcmp(first.data(), second.data(), first.size()) == 0;
  });
}

void copy_bytes(const Tensor& from, const Tensor& to) {
  const std::vector<std::span<std::byte>> targets = used_bytes(to);
  auto target = targets.begin();
  for (const std::span<std::byte> piece : used_bytes(from)) {
    std::ranges::copy(piece, (target++)->begin());
  }
}

}  // namespace opsweep
