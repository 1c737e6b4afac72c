#include "kernels/cpu/collectives/boxes.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <map>

#include "kernels/cpu/collectives/box_runs.h"
#include "kernels/cpu/collectives/cells.h"
#include "support/integers.h"
#include "support/threads.h"
#include "tensor/chunks.h"
#include "tensor/plain_elements.h"
#include "tensor/raw_elements.h"

namespace opsweep::cpu {
namespace {

// Copying less than this takes less time than waking a thread.
constexpr std::int64_t kBytesPerThread = 256 << 10;
// A unit of work is one row of tiles, up to this many columns.
constexpr std::int64_t kUnitColumns = 32 * kTileSide;

std::int64_t grain_for(std::int64_t elements_each, DType dtype) {
  return divide_up(kBytesPerThread, elements_each * plain_bytes(dtype));
}

// One dimension of a copy between strided tensors.
struct CopyAxis {
  std::int64_t size = 1;
  std::int64_t from_step = 1;
  std::int64_t to_step = 1;
};

// At least two axes: sorted by y's strides, innermost first, and merged where both tensors allow.
std::vector<CopyAxis> copy_axes(const Geometry& from, const Geometry& to, const Shape& extent) {
  std::vector<CopyAxis> axes;
  for (std::size_t d = 0; d < extent.size(); ++d) {
    if (extent[d] > 1) axes.push_back({extent[d], from.strides()[d], to.strides()[d]});
  }
  std::ranges::sort(axes, {}, [](const CopyAxis& axis) { return std::abs(axis.to_step); });
  std::vector<CopyAxis> merged;
  for (const CopyAxis& axis : axes) {
    if (!merged.empty() && axis.from_step == merged.back().size * merged.back().from_step &&
        axis.to_step == merged.back().size * merged.back().to_step) {
      merged.back().size *= axis.size;
    } else {
      merged.push_back(axis);
    }
  }
  merged.resize(std::max<std::size_t>(merged.size(), 2));
  return merged;
}

Cell strided_corner(const Tensor& tensor, const Shape& corner) {
  Cell cell{tensor.address({}), tensor.geometry().origin()};
  for (std::size_t d = 0; d < corner.size(); ++d) {
    cell.offset += corner[d] * tensor.geometry().strides()[d];
  }
  return cell;
}

void copy_strided(const Part& part, const Shape& extent, const Tensor& y) {
  const std::vector<CopyAxis> axes = copy_axes(part.tensor.geometry(), y.geometry(), extent);
  const Cell source = strided_corner(part.tensor, part.from);
  const Cell target = strided_corner(y, part.to);
  const CopyAxis columns = axes[0];
  const CopyAxis rows = axes[1];
  const auto copy_range = [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t at = begin; at < end;) {
      Cell from{source.base, source.offset, {}, rows.from_step, columns.from_step};
      Cell to{target.base, target.offset, {}, rows.to_step, columns.to_step};
      std::int64_t rest = at;
      for (const CopyAxis& axis : axes) {
        from.offset += rest % axis.size * axis.from_step;
        to.offset += rest % axis.size * axis.to_step;
        rest /= axis.size;
      }
      Extent taken{1, std::min(columns.size - at % columns.size, end - at)};
      if (taken.width == columns.size) {
        taken.height =
            std::min(rows.size - at / columns.size % rows.size, (end - at) / columns.size);
      }
      copy_cell(y.dtype(), from, to, taken);
      at += taken.height * taken.width;
    }
  };
  parallel_ranges(element_count(extent), grain_for(1, y.dtype()), copy_range);
}

// Copies the rectangle from `start` up to `end`, which is at most one tile high.
void copy_unit(DType dtype, CellFinder& source, CellFinder& target, Extent start, Extent end) {
  if (source.starts_at_tile() && target.starts_at_tile() &&
      end.height - start.height == kTileSide) {
    const std::size_t bytes = storage_bytes(dtype, kTileElements);
    for (; start.width + kTileSide <= end.width; start.width += kTileSide) {
      std::memcpy(target.at(start.height, start.width).base,
                  source.at(start.height, start.width).base, bytes);
    }
  }
  Extent taken;
  for (std::int64_t row = start.height; row < end.height && start.width < end.width;
       row += taken.height) {
    for (std::int64_t column = start.width; column < end.width; column += taken.width) {
      const Cell from = source.at(row, column);
      const Cell to = target.at(row, column);
      taken = {std::min({from.extent.height, to.extent.height, end.height - row}),
               std::min({from.extent.width, to.extent.width, end.width - column})};
      copy_cell(dtype, from, to, taken);
    }
  }
}

void copy_by_cells(const Part& part, const Shape& extent, const Tensor& y) {
  const Extent matrix = last_two(extent, 1);
  const std::int64_t down = divide_up(matrix.height, kTileSide);
  const std::int64_t across = divide_up(matrix.width, kUnitColumns);
  const std::int64_t size = element_count(extent);
  const std::int64_t units = size / (matrix.height * matrix.width) * down * across;
  const auto copy_units = [&](std::int64_t begin, std::int64_t end) {
    CellFinder source(part.tensor, part.from, extent);
    CellFinder target(y, part.to, extent);
    for (std::int64_t unit = begin; unit < end; ++unit) {
      source.select_matrix(unit / across / down);
      target.select_matrix(unit / across / down);
      const Extent start{unit / across % down * kTileSide, unit % across * kUnitColumns};
      copy_unit(y.dtype(), source, target, start,
                {std::min(start.height + kTileSide, matrix.height),
                 std::min(start.width + kUnitColumns, matrix.width)});
    }
  };
  parallel_ranges(units, grain_for(size / units, y.dtype()), copy_units);
}

// Whether a part's bits can go into y as they are.
bool keeps_encoding(const Part& part, const Shape& extent, const Tensor& y) {
  if (part.tensor.dtype() != y.dtype()) return false;
  if (!is_block_float(y.dtype())) return true;
  const std::int64_t to = last_two(part.to, 0).width;
  const std::int64_t end = to + last_two(extent, 1).width;
  return last_two(part.from, 0).width % kBlockElements == 0 && to % kBlockElements == 0 &&
         (end % kBlockElements == 0 || end == y.geometry().matrix().width);
}

// For parts that cannot be copied bit for bit. Decodes all the parts that make up a row of y to
// f32, and encodes that row.
void regroup_rows(const std::vector<Part>& parts, const Shape& extent, const Tensor& y) {
  struct Source {
    const Tensor* tensor;
    BoxRuns runs;
    std::int64_t column;
  };
  std::map<Shape, std::vector<Source>> bands;
  for (const Part& part : parts) {
    Shape corner = part.to;
    if (!corner.empty()) corner.back() = 0;
    bands[corner].push_back({&part.tensor, BoxRuns(part.tensor.shape(), part.from, extent),
                             last_two(part.to, 0).width});
  }
  const std::int64_t width = last_two(extent, 1).width;
  const std::int64_t full_width = y.geometry().matrix().width;
  for (const auto& band : bands) {
    const BoxRuns targets(y.shape(), band.first, extent);
    const auto regroup = [&](std::int64_t begin, std::int64_t end) {
      std::vector<float> values(full_width);
      for (std::int64_t row = begin; row < end; ++row) {
        for (const Source& source : band.second) {
          source.tensor->read(source.runs.position_of(row * width),
                              std::span(values).subspan(source.column, width));
        }
        y.write(targets.position_of(row * width), values);
      }
    };
    parallel_ranges(element_count(extent) / width, grain_for(full_width, y.dtype()), regroup);
  }
}

// Clears what lies below or to the right of `used` in one tile.
void clear_tile_beyond(DType dtype, std::byte* tile, Extent used) {
  const int bits = element_bits(dtype);
  const bool has_exponents = is_block_float(dtype);
  std::byte* const elements = tile + (has_exponents ? kTileElements / kBlockElements : 0);
  for (std::int64_t row = 0; row < kTileSide; ++row) {
    for (const std::int64_t column : {std::int64_t{0}, kFaceSide}) {
      const std::int64_t kept =
          row < used.height ? std::clamp<std::int64_t>(used.width - column, 0, kFaceSide) : 0;
      if (kept == kFaceSide) continue;
      const std::int64_t offset = offset_in_tile(row, column);
      std::byte* const first = elements + offset * bits / 8;
      const std::int64_t kept_bytes = divide_up(kept * bits, 8);
      std::memset(first + kept_bytes, 0, kFaceSide * bits / 8 - kept_bytes);
      if (kept * bits % 8 != 0) first[kept_bytes - 1] &= std::byte{0xF};
      if (has_exponents && kept == 0) tile[offset / kBlockElements] = std::byte{0};
    }
  }
}

}  // namespace

void copy_boxes(const std::vector<Part>& parts, const Shape& extent, const Tensor& y) {
  if (element_count(extent) == 0) return;
  const auto is_kept = [&](const Part& part) { return keeps_encoding(part, extent, y); };
  if (!std::ranges::all_of(parts, is_kept)) return regroup_rows(parts, extent, y);
  for (const Part& part : parts) {
    if (part.tensor.geometry().placement().is_strided() && y.geometry().placement().is_strided()) {
      copy_strided(part, extent, y);
    } else {
      copy_by_cells(part, extent, y);
    }
  }
}

void clear_padding(const Tensor& tensor) {
  const Geometry& geometry = tensor.geometry();
  if (!geometry.is_tiled() || geometry.size() == 0) return;
  const Extent matrix = geometry.matrix();
  if (matrix.height % kTileSide == 0 && matrix.width % kTileSide == 0) return;
  const std::int64_t down = divide_up(matrix.height, kTileSide);
  const std::int64_t across = divide_up(matrix.width, kTileSide);
  const auto clear_rows = [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t row = begin; row < end; ++row) {
      const std::int64_t height = matrix.height - row % down * kTileSide;
      const std::int64_t first = height < kTileSide ? 0 : matrix.width / kTileSide;
      for (std::int64_t column = first; column < across; ++column) {
        clear_tile_beyond(tensor.dtype(),
                          tensor.address(geometry.locate_tile(row * across + column)),
                          {height, matrix.width - column * kTileSide});
      }
    }
  };
  parallel_ranges(geometry.folded().height / kTileSide, grain_for(kTileElements, tensor.dtype()),
                  clear_rows);
}

void fill_zeros(const Tensor& tensor) {
  const Geometry& geometry = tensor.geometry();
  if (geometry.placement().is_strided() && !geometry.is_contiguous()) {
    static constexpr std::array<std::byte, kChunkElements * kLargestElementBytes> kZeros{};
    for_each_chunk(geometry, [&](std::int64_t first, std::int64_t count) {
      write_raw(tensor, first, count, kZeros.data());
    });
    return;
  }
  for (std::size_t i = 0; i < geometry.buffer_count(); ++i) {
    std::ranges::fill(tensor.buffer(i), std::byte{0});
  }
}

}  // namespace opsweep::cpu
