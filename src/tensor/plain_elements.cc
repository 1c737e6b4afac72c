#include "tensor/plain_elements.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "tensor/chunks.h"
#include "tensor/codec.h"
#include "tensor/exact_values.h"
#include "tensor/raw_elements.h"

namespace opsweep {
namespace {

static_assert(std::endian::native == std::endian::little);

template <class Stored>
Stored load_as(const std::byte* element) {
  Stored value;
  std::memcpy(&value, element, sizeof value);
  return value;
}

}  // namespace

std::int64_t plain_bytes(DType dtype) { return element_bits(plain_type(dtype)) / 8; }

void read_plain(const Tensor& tensor, std::int64_t first, std::int64_t count, std::byte* plain) {
  if (!is_block_float(tensor.dtype())) return read_raw(tensor, first, count, plain);
  tensor.read(first, std::span(reinterpret_cast<float*>(plain), count));
}

void write_plain(const Tensor& tensor, std::int64_t first, std::int64_t count,
                 const std::byte* plain) {
  if (!is_block_float(tensor.dtype())) return write_raw(tensor, first, count, plain);
  tensor.write(first, std::span(reinterpret_cast<const float*>(plain), count));
}

void widen_plain(DType dtype, const std::byte* plain, std::int64_t count, double* parts) {
  const DType part = plain_type(real_type(dtype));
  const std::int64_t total = count * part_count(dtype);
  if (part == DType::f64) {
    std::memcpy(parts, plain, total * sizeof(double));
  } else if (is_integral(part)) {
    const std::int64_t bytes = plain_bytes(part);
    for (std::int64_t i = 0; i < total; ++i) {
      parts[i] = static_cast<double>(load_integer(part, plain + i * bytes));
    }
  } else {
    const Codec codec = codec_for(part);
    alignas(64) std::array<float, kChunkElements> values;
    for (std::int64_t done = 0; done < total; done += kChunkElements) {
      const std::int64_t length = std::min(kChunkElements, total - done);
      codec.decode(plain, done, length, values.data());
      std::copy_n(values.begin(), length, parts + done);
    }
  }
}

std::int64_t load_integer(DType dtype, const std::byte* element) {
  switch (dtype) {
    case DType::i8: return load_as<std::int8_t>(element);
    case DType::i16: return load_as<std::int16_t>(element);
    case DType::i32: return load_as<std::int32_t>(element);
    case DType::i64: return load_as<std::int64_t>(element);
    default: return load_as<std::uint8_t>(element);
  }
}

void store_integer(DType dtype, std::int64_t value, std::byte* element) {
  std::memcpy(element, &value, plain_bytes(dtype));
}

std::int64_t largest_integer(DType dtype) {
  if (dtype == DType::boolean) return 1;
  const bool is_signed = info_of(dtype).kind == DTypeKind::signed_integer;
  return INT64_MAX >> ((is_signed ? 64 : 63) - element_bits(dtype));
}

std::int64_t saturate(DType dtype, double value) {
  if (dtype == DType::boolean) return value > 0 ? 1 : 0;
  if (std::isnan(value)) return 0;
  const std::int64_t largest = largest_integer(dtype);
  if (value >= static_cast<double>(largest)) return largest;
  const bool is_signed = info_of(dtype).kind == DTypeKind::signed_integer;
  return std::llrint(std::max(value, is_signed ? static_cast<double>(-largest - 1) : 0));
}

std::string format_plain(DType dtype, const std::byte* element) {
  if (is_integral(dtype)) return std::to_string(load_integer(dtype, element));
  std::array<double, 2> parts{};
  widen_plain(dtype, element, 1, parts.data());
  std::string text = format_exact({parts[0], parts[1]}, dtype);
  if (!std::isnan(parts[0]) && !std::isnan(parts[1])) return text;
  const std::int64_t bytes = plain_bytes(real_type(dtype));
  std::vector<std::uint64_t> bits(part_count(dtype));
  for (std::size_t i = 0; i < bits.size(); ++i) std::memcpy(&bits[i], element + i * bytes, bytes);
  return fmt::format("{} ({:#x})", text, fmt::join(bits, ", "));
}

Chunk chunk_at(const Geometry& geometry, std::int64_t position) {
  const std::int64_t width = geometry.matrix().width;
  const std::int64_t rows = std::max<std::int64_t>(kChunkElements / width, 1);
  const std::int64_t start = position - position % (rows * width);
  const std::int64_t first = position - (position - start) % kChunkElements;
  const std::int64_t end = std::min(start + rows * width, geometry.size());
  return {first, std::min(kChunkElements, end - first)};
}

}  // namespace opsweep
