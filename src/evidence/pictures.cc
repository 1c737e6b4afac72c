#include "evidence/pictures.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>

#include "evidence/folding.h"

namespace opsweep::evidence {
namespace {

constexpr Extent kMostCells{16, 32};
constexpr std::size_t kFiniteBins = 16;
constexpr std::size_t kValuesForEdges = 4096;

// The log2 of a map cell's side. The side is a power of two, so cells line up with faces and tiles.
int cell_shift(std::int64_t length, std::int64_t most_cells) {
  return std::countr_zero(std::bit_ceil(static_cast<std::uint64_t>(divide_up(length, most_cells))));
}

char shade(std::int64_t wrong, std::int64_t right) {
  if (wrong == 0) return right == 0 ? ' ' : '.';
  return right == 0 ? '#' : static_cast<char>('0' + 10 * wrong / (wrong + right));
}

// Four digits keep the JSON short.
double abridged(double value) {
  const double shorter = std::strtod(fmt::format("{:.4g}", value).c_str(), nullptr);
  return std::isfinite(shorter) ? shorter : value;
}

// The edges of bins that each hold about the same number of finite values.
std::vector<double> bin_edges(const std::vector<double>& values) {
  std::vector<double> some;
  for (std::size_t i = 0; i < values.size(); i += (values.size() / kValuesForEdges) | 1) {
    if (std::isfinite(values[i])) some.push_back(values[i]);
  }
  std::ranges::sort(some);
  std::vector<double> edges;
  for (std::size_t bin = 1; bin < kFiniteBins && !some.empty(); ++bin) {
    edges.push_back(some[bin * some.size() / kFiniteBins]);
  }
  return edges;
}

}  // namespace

WrongMap draw_map(const ErrorMap::OutputErrors& output) {
  const Geometry geometry = geometry_of_marks(output);
  const Extent size = geometry.folded();
  const int down = cell_shift(size.height, kMostCells.height);
  const int across = cell_shift(size.width, kMostCells.width);
  WrongMap map{.output = output.name,
               .size = size,
               .cell = {std::int64_t{1} << down, std::int64_t{1} << across},
               .is_tiled = geometry.is_tiled()};
  if (geometry.placement().is_sharded()) map.shard = geometry.shard_shape();
  const std::int64_t columns = divide_up(size.width, map.cell.width);
  std::vector<std::array<std::int64_t, 3>> counts(divide_up(size.height, map.cell.height) *
                                                  columns);
  all_cells(geometry, [&](const Cell& cell) {
    ++counts[(cell.folded_row >> down) * columns + (cell.column >> across)]
            [static_cast<std::size_t>(output.marks[cell.position])];
    return true;
  });
  for (std::int64_t i = 0; i < std::ssize(counts); ++i) {
    if (i % columns == 0) map.rows.emplace_back();
    const auto [right, wrong, skipped] = counts[i];
    map.rows.back() += shade(wrong, right);
  }
  return map;
}

ErrorProfile profile_errors(const ErrorMap::OutputErrors& output, const Variable& variable) {
  const std::vector<double> edges = bin_edges(variable.values);
  // -Inf, the finite bins, +Inf and NaN.
  std::vector<ErrorProfile::Bin> bins(kFiniteBins + 3);
  const auto bin_of = [&](double value) -> std::size_t {
    if (std::isnan(value)) return kFiniteBins + 2;
    if (std::isinf(value)) return value < 0 ? 0 : kFiniteBins + 1;
    return 1 + std::ranges::count_if(edges, [=](double edge) { return edge <= value; });
  };
  for (std::size_t i = 0; i < output.marks.size(); ++i) {
    if (output.marks[i] == Mark::skipped) continue;
    const double value = variable.values[i];
    ErrorProfile::Bin& bin = bins[bin_of(value)];
    if (bin.right + bin.wrong == 0) bin.low = bin.high = value;
    bin.low = std::min(bin.low, value);
    bin.high = std::max(bin.high, value);
    ++(output.marks[i] == Mark::wrong ? bin.wrong : bin.right);
    bin.worst_error = std::max<double>(bin.worst_error, output.errors[i]);
  }
  std::erase_if(bins, [](const ErrorProfile::Bin& bin) { return bin.right + bin.wrong == 0; });
  for (ErrorProfile::Bin& bin : bins) {
    for (double* value : {&bin.low, &bin.high, &bin.worst_error}) *value = abridged(*value);
  }
  return {output.name, variable.name, std::move(bins)};
}

}  // namespace opsweep::evidence
