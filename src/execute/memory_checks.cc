#include "execute/memory_checks.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "support/float_environment.h"
#include "tensor/chunks.h"
#include "tensor/plain_elements.h"
#include "tensor/raw_elements.h"

namespace opsweep {
namespace {

void copy_buffers(const Tensor& from, const Tensor& to) {
  for (std::size_t i = 0; i < from.geometry().buffer_count(); ++i) {
    std::ranges::copy(from.buffer(i), to.buffer(i).begin());
  }
}

void copy_back(const Operands& copies, const Operands& tensors) {
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i]) copy_buffers(copies[i].value(), tensors[i].value());
  }
}

Tensor clone(const Tensor& tensor) {
  Tensor result(tensor.geometry());
  copy_buffers(tensor, result);
  return result;
}

// NaNs are alike, whatever their bits.
bool is_same(DType dtype, const std::byte* a, const std::byte* b) {
  if (std::memcmp(a, b, plain_bytes(dtype)) == 0) return true;
  if (is_integral(dtype)) return false;
  std::array<double, 2> first{};
  std::array<double, 2> second{};
  widen_plain(dtype, a, 1, first.data());
  widen_plain(dtype, b, 1, second.data());
  return std::ranges::equal(first, second, [](double x, double y) {
    return std::bit_cast<std::uint64_t>(x) == std::bit_cast<std::uint64_t>(y) ||
           (std::isnan(x) && std::isnan(y));
  });
}

// "x[3,17] went from 1 to 2", for the first element that differs.
std::optional<std::string> first_difference(std::string_view name, const Tensor& before,
                                            const Tensor& after) {
  if (has_same_bytes(before, after)) return std::nullopt;
  const CleanFloatEnvironment environment;
  std::optional<std::string> found;
  const DType dtype = before.dtype();
  const std::int64_t bytes = plain_bytes(dtype);
  std::vector<std::byte> old_bits(kChunkElements * bytes);
  std::vector<std::byte> new_bits(kChunkElements * bytes);
  for_each_chunk(before.geometry(), [&](std::int64_t first, std::int64_t count) {
    if (found) return;
    read_plain(before, first, count, old_bits.data());
    read_plain(after, first, count, new_bits.data());
    for (std::int64_t i = 0; i < count && !found; ++i) {
      const std::byte* a = &old_bits[i * bytes];
      const std::byte* b = &new_bits[i * bytes];
      if (is_same(dtype, a, b)) continue;
      found = fmt::format("{}[{}] went from {} to {}", name,
                          fmt::join(unravel(first + i, before.shape()), ","),
                          format_plain(dtype, a), format_plain(dtype, b));
    }
  });
  return found;
}

}  // namespace

void InputSnapshot::take(const Call& call) {
  std::size_t total = 0;
  for (const auto& tensor : call.inputs) total += tensor ? tensor->geometry().total_bytes() : 0;
  if (total > capacity_) {
    bytes_.reset();  // so that the old and the new are not held together
    capacity_ = 0;
    bytes_ = std::make_unique_for_overwrite<std::byte[]>(total);
    capacity_ = total;
  }
  copies_.assign(call.inputs.size(), std::nullopt);
  std::byte* next = bytes_.get();
  for (std::size_t input = 0; input < call.inputs.size(); ++input) {
    const std::optional<Tensor>& tensor = call.inputs[input];
    if (!tensor) continue;
    std::vector<std::byte*> buffers(tensor->geometry().buffer_count());
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      buffers[i] = std::exchange(next, next + tensor->buffer(i).size());
    }
    copy_buffers(*tensor, copies_[input].emplace(tensor->geometry(), std::move(buffers)));
  }
}

void InputSnapshot::restore(const Call& call) const { copy_back(copies_, call.inputs); }

std::optional<std::string> InputSnapshot::find_change(const Call& call) const {
  for (std::size_t input = 0; input < call.inputs.size(); ++input) {
    const std::optional<Tensor>& tensor = call.inputs[input];
    if (!tensor || has_same_bytes(copies_[input].value(), *tensor)) continue;
    const std::string name = call.input_name(input);
    const auto element = first_difference(name, copies_[input].value(), *tensor);
    return element ? "an input was overwritten: " + *element
                   : fmt::format("{} was overwritten in its padding or the bits of a NaN", name);
  }
  return std::nullopt;
}

std::optional<std::string> find_written_gap(const Call& call, Poison poison) {
  for (std::size_t output = 0; output < call.outputs.size(); ++output) {
    const std::optional<Tensor>& tensor = call.outputs[output];
    if (!tensor || !tensor->geometry().placement().is_strided()) continue;
    if (tensor->buffer(0).size() == storage_bytes(tensor->dtype(), tensor->size())) continue;
    const Tensor masked = clone(*tensor);
    const std::vector<std::byte> blank(kChunkElements * kLargestElementBytes,
                                       std::byte{poison_byte(tensor->dtype(), poison)});
    for_each_chunk(masked.geometry(), [&](std::int64_t first, std::int64_t count) {
      write_raw(masked, first, count, blank.data());
    });
    const std::span<std::byte> bytes = masked.buffer(0);
    const auto written = std::ranges::find_if(bytes, [&](std::byte b) { return b != blank[0]; });
    if (written == bytes.end()) continue;
    return fmt::format("wrote between the elements of {}, whose strides are {}: byte {}",
                       call.output_name(output), format_dims(tensor->geometry().strides()),
                       written - bytes.begin());
  }
  return std::nullopt;
}

Comparison find_unwritten(const Call& call, Poison poison, const Operands& earlier_outputs,
                          Poison earlier_poison) {
  Comparison found;
  std::string where;
  std::vector<std::byte> bits(kChunkElements * kLargestElementBytes);
  std::vector<std::byte> earlier_bits(bits.size());
  for (std::size_t output = 0; output < call.outputs.size(); ++output) {
    const std::optional<Tensor>& tensor = call.outputs[output];
    if (!tensor || is_block_float(tensor->dtype())) continue;
    found.elements += tensor->size();
    const std::int64_t bytes = plain_bytes(tensor->dtype());
    const auto holds = [&](const std::vector<std::byte>& all, std::int64_t i, Poison which) {
      const std::byte byte{poison_byte(tensor->dtype(), which)};
      return std::ranges::all_of(std::span(all).subspan(i * bytes, bytes),
                                 [&](std::byte each) { return each == byte; });
    };
    for_each_chunk(tensor->geometry(), [&](std::int64_t first, std::int64_t count) {
      read_raw(*tensor, first, count, bits.data());
      read_raw(earlier_outputs[output].value(), first, count, earlier_bits.data());
      for (std::int64_t i = 0; i < count; ++i) {
        if (!holds(bits, i, poison) || !holds(earlier_bits, i, earlier_poison)) continue;
        found.add_wrong(Kind::unwritten, 0, 0, tensor->dtype());
        if (!where.empty()) continue;
        where = fmt::format("{}[{}]", call.output_name(output),
                            fmt::join(unravel(first + i, tensor->shape()), ","));
      }
    });
  }
  if (found.wrong == 0) return found;
  found.kind = Kind::unwritten;
  found.reason = fmt::format("{} of {} elements are wrong: {} was not written", found.wrong,
                             found.elements, where);
  return found;
}

Operands copy_outputs(const Call& call) {
  Operands copies;
  for (const std::optional<Tensor>& tensor : call.outputs) {
    copies.push_back(tensor ? std::optional(clone(*tensor)) : std::nullopt);
  }
  return copies;
}

void restore_outputs(const Call& call, const Operands& copies) { copy_back(copies, call.outputs); }

std::optional<std::string> find_difference(const Call& call, const Operands& earlier_outputs) {
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    if (!call.outputs[i]) continue;
    auto found =
        first_difference(call.output_name(i), earlier_outputs[i].value(), call.outputs[i].value());
    if (found) return found;
  }
  return std::nullopt;
}

}  // namespace opsweep
