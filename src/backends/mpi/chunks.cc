#include "backends/mpi/chunks.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>
#include <cstring>
#include <utility>

#include "kernels/cpu/collectives/box_runs.h"
#include "support/integers.h"
#include "support/threads.h"

namespace opsweep::mpi {
namespace {

// A result of this size does not stay in the caches anyway.
constexpr std::size_t kStreamedBytes = 8 << 20;

// A short memcpy reads each cache line before overwriting it. Streaming stores skip that read.
void stream_row(std::byte* to, const std::byte* from, std::size_t bytes) {
#ifdef __SSE2__
  if ((reinterpret_cast<std::uintptr_t>(to) | bytes) % sizeof(__m128i) == 0) {
    for (std::size_t done = 0; done < bytes; done += sizeof(__m128i)) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + done),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + done)));
    }
    return;
  }
#endif
  std::memcpy(to, from, bytes);
}

void finish_streaming() {
#ifdef __SSE2__
  _mm_sfence();
#endif
}

}  // namespace

Box Box::moved_by(const Shape& offset) const {
  Box moved = *this;
  for (std::size_t d = 0; d < offset.size(); ++d) moved.corner[d] += offset[d];
  return moved;
}

Chunks::Chunks(Shape piece, std::int64_t elements, DType dtype, bool is_tiled)
    : piece_(std::move(piece)), extent_(piece_.size()), counts_(piece_.size()) {
  for (std::size_t d = piece_.size(); d-- > 0;) {
    const std::size_t from_last = piece_.size() - 1 - d;
    std::int64_t wanted = std::max<std::int64_t>(elements, 1);
    if (is_tiled && from_last < 2) wanted = divide_up(wanted, kTileSide) * kTileSide;
    if (is_block_float(dtype) && from_last == 0) wanted = piece_[d];
    extent_[d] = std::min(wanted, piece_[d]);
    counts_[d] = divide_up(piece_[d], extent_[d]);
    elements /= piece_[d];
  }
}

Box Chunks::operator[](std::int64_t index) const {
  Box box{unravel(index, counts_), extent_};
  for (std::size_t d = 0; d < piece_.size(); ++d) {
    box.corner[d] *= extent_[d];
    box.extent[d] = std::min(extent_[d], piece_[d] - box.corner[d]);
  }
  return box;
}

std::int64_t contiguous_length(const Geometry& geometry, const Shape& extent) {
  if (!geometry.placement().is_strided()) return 0;
  std::int64_t length = 1;
  for (std::size_t d = extent.size(); d-- > 0;) {
    if (extent[d] > 1 && geometry.strides()[d] != length) break;
    length *= extent[d];
  }
  return length;
}

std::optional<Tensor> view_in_place(const Tensor& tensor, const Box& box) {
  const Geometry& geometry = tensor.geometry();
  if (contiguous_length(geometry, box.extent) != element_count(box.extent)) return std::nullopt;
  std::int64_t offset = geometry.origin();
  for (std::size_t d = 0; d < box.corner.size(); ++d) {
    offset += box.corner[d] * geometry.strides()[d];
  }
  return Tensor::view(tensor.address({0, offset}), {box.extent, tensor.dtype()});
}

bool copy_stretch(const Tensor& x, const Box& from, const Tensor& y, const Box& to) {
  // For larger copies, glibc's memcpy takes a path that is a third slower on AMD processors.
  constexpr std::int64_t kBlockBytes = 128 << 10;
  const std::optional<Tensor> source = view_in_place(x, from);
  const std::optional<Tensor> target = view_in_place(y, to);
  if (!source || !target) return false;
  const auto bytes = static_cast<std::int64_t>(source->geometry().total_bytes());
  parallel_ranges(bytes, 2 * kBlockBytes, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t at = begin; at < end; at += kBlockBytes) {
      std::memcpy(target->address({}) + at, source->address({}) + at,
                  std::min(kBlockBytes, end - at));
    }
  });
  return true;
}

void join_parts(const std::vector<Part>& parts, const Shape& extent, const Tensor& y) {
  // For shorter rows, one memcpy call per row is slower than cpu::copy_boxes.
  constexpr std::int64_t kShortestRow = 3;
  const std::int64_t row = contiguous_length(y.geometry(), extent);
  const bool is_plain = y.geometry().is_contiguous() && parts[0].tensor.geometry().is_contiguous();
  if (!is_plain || row < kShortestRow) return cpu::copy_boxes(parts, extent, y);
  const std::int64_t rows = element_count(extent) / row;
  const cpu::BoxRuns runs(y.shape(), Shape(extent.size()), extent);
  const std::int64_t step = rows > 1 ? runs.position_of(row) : 0;
  if (runs.position_of((rows - 1) * row) != (rows - 1) * step) {
    return cpu::copy_boxes(parts, extent, y);
  }
  std::vector<std::pair<const std::byte*, std::byte*>> ends;
  ends.reserve(parts.size());
  for (const Part& part : parts) {
    const std::int64_t first = cpu::BoxRuns(y.shape(), part.to, extent).position_of(0);
    ends.emplace_back(part.tensor.address({}), y.address({0, y.geometry().origin() + first}));
  }
  const std::int64_t bytes = element_bits(y.dtype()) / 8;
  // If the rows leave gaps in y, streaming stores would write partial cache lines, which is slow.
  const bool streams = y.geometry().total_bytes() >= kStreamedBytes &&
                       (rows == 1 || step == row * std::ssize(parts));
  for (std::int64_t i = 0; i < rows; ++i) {
    for (const auto& [from, to] : ends) {
      if (streams) {
        stream_row(to + i * step * bytes, from + i * row * bytes, row * bytes);
      } else {
        std::memcpy(to + i * step * bytes, from + i * row * bytes, row * bytes);
      }
    }
  }
  finish_streaming();
}

}  // namespace opsweep::mpi
