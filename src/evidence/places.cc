#include "evidence/places.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "evidence/folding.h"

namespace opsweep::evidence {
namespace {

constexpr std::int64_t kMostLanes = 64;
// In a region that has several parts or a fitted edge, at least this fraction of the elements must
// be wrong. Otherwise the wrong elements may only happen to start there.
constexpr double kLeastDensity = 0.25;

using Region = std::function<bool(const Cell&)>;

// A division of the elements into numbered parts, such as shards.
struct Parts {
  std::string singular;
  std::string plural;
  std::int64_t count;
  std::function<std::int64_t(const Cell&)> part_of;
};

class PlaceSearch {
 public:
  PlaceSearch(const ErrorMap::OutputErrors& output, const Marks& marks)
      : output_(output),
        geometry_(geometry_of_marks(output)),
        matrix_(geometry_.matrix()),
        marks_(marks),
        unit_(unit_of(output)) {
    all_wrong([&](const Cell& cell) {
      if (!first_) first_ = cell;
      last_ = cell;
      first_column_ = std::min(first_column_, cell.column);
      first_row_ = std::min(first_row_, cell.row);
      return true;
    });
  }

  // Of two claims that separate equally well, the earlier wins.
  std::vector<Claim> run() && {
    const std::optional<ErrorMap::Grouping>& groups = output_.grouping;
    if (groups && groups->is_judged_whole) {
      add_flat_tail();
      add_parts({groups->singular, groups->plural, groups->count,
                 [](const Cell& cell) { return cell.position; }});
      add_lane();
      return std::move(claims_);
    }
    if (groups) {
      add_parts({groups->singular, groups->plural, groups->count, [&groups](const Cell& cell) {
                   return cell.position / groups->stride % groups->count;
                 }});
    }
    add_shards();
    if (geometry_.is_tiled()) add_tiles();
    add_faces();
    add_flat_tail();
    if (!geometry_.is_tiled()) add_row_tail();
    add_past_16_bits();
    if (!groups) {
      add_parts({"matrix", "matrices", geometry_.size() / matrix_.height / matrix_.width,
                 [](const Cell& cell) { return cell.matrix; }});
    }
    add_lane();
    add_trailing();
    return std::move(claims_);
  }

 private:
  template <class Predicate>
  bool all_wrong(const Predicate& holds) const {
    return all_cells(geometry_, [&](const Cell& cell) {
      return marks_[cell.position] != Mark::wrong || holds(cell);
    });
  }

  [[nodiscard]] bool is_dense(const Region& region) const {
    std::array<double, 3> counts{};
    all_cells(geometry_, [&](const Cell& cell) {
      if (region(cell)) ++counts.at(static_cast<std::size_t>(marks_[cell.position]));
      return true;
    });
    const auto [right, wrong, skipped] = counts;
    return wrong >= kLeastDensity * (wrong + right);
  }

  // Adds the claim if the region holds every wrong mark.
  void add(std::string label, std::string_view where, std::string detail, const Region& region,
           Claim claim = {}) {
    if (!all_wrong(region)) return;
    claim.finding.label = std::move(label);
    claim.finding.claim = fmt::format("the wrong {} lie {}", unit_, where);
    claim.finding.detail = std::move(detail);
    claim.finding.unit = unit_;
    claim.narrow = [geometry = geometry_, region](Marks& marks) {
      all_cells(geometry, [&](const Cell& cell) {
        if (!region(cell)) marks[cell.position] = Mark::skipped;
        return true;
      });
    };
    claims_.push_back(std::move(claim));
  }

  // Which parts contain a wrong element. Empty if all do.
  [[nodiscard]] std::vector<bool> wrong_parts(const Parts& parts) const {
    std::vector<bool> is_wrong(parts.count);
    std::int64_t found = 0;
    const bool spares_some = all_wrong([&](const Cell& cell) {
      auto part = is_wrong[parts.part_of(cell)];
      if (!part) ++found;
      part = true;
      return found < parts.count;
    });
    return spares_some ? is_wrong : std::vector<bool>();
  }

  void add_parts(const Parts& parts, const std::string& note = {}) {
    const std::vector<bool> is_wrong = wrong_parts(parts);
    if (is_wrong.empty()) return;
    const std::int64_t count = std::count(is_wrong.begin(), is_wrong.end(), true);
    const std::int64_t first = std::find(is_wrong.begin(), is_wrong.end(), true) - is_wrong.begin();
    const Region region = [is_wrong, part_of = parts.part_of](const Cell& cell) -> bool {
      return is_wrong[part_of(cell)];
    };
    const std::string detail =
        fmt::format("{} {} of {}{}", count == 1 ? parts.singular : parts.plural,
                    format_indices(is_wrong), parts.count, note);
    const bool are_marks = parts.plural == unit_;
    Claim claim{.finding = {.values = {static_cast<double>(first)}},
                .log_choices = log_combinations(parts.count, count)};
    if (first + count == parts.count && parts.count > 2 && (count == 1 || is_dense(region))) {
      claim.log_choices = std::log(parts.count);
      claim.fitted = are_marks && count > 1 ? 1 : 0;
      // A single wrong part is reported as "last" only for shards. In a batch, the last item is no
      // likelier to be wrong than any other.
      if (count > 1 || parts.singular == "shard") {
        return add("last-" + parts.plural,
                   are_marks ? "at the end of the batch" : "in the last " + parts.plural, detail,
                   region, claim);
      }
    }
    if (count == 1) {
      add("one-" + parts.singular,
          are_marks ? "at one place of the batch" : "in one " + parts.singular, detail, region,
          claim);
    } else if (!are_marks && is_dense(region)) {
      claim.finding.values.clear();
      add("some-" + parts.plural, "in some of the " + parts.plural, detail, region, claim);
    }
  }

  void add_shards() {
    if (geometry_.placement().sharding == Sharding::interleaved) {
      add_parts({"bank", "banks", static_cast<std::int64_t>(geometry_.buffer_count()),
                 [geometry = geometry_](const Cell& cell) {
                   return static_cast<std::int64_t>(geometry.run_at(cell.position).start.buffer);
                 }});
    }
    if (!geometry_.placement().is_sharded()) return;
    const std::vector<Shard> shards = geometry_.shards();
    const Extent shard = geometry_.shard_shape();
    const std::int64_t across = divide_up(geometry_.folded().width, shard.width);
    const auto shard_of = [=](const Cell& cell) {
      return cell.folded_row / shard.height * across + cell.column / shard.width;
    };
    const Shard& first = shards[shard_of(*first_)];
    add_parts({"shard", "shards", std::ssize(shards), shard_of},
              fmt::format(", from core {},{} and padded row {}", first.core_x, first.core_y,
                          first.first_row));
  }

  void add_tiles() {
    const std::int64_t top = (matrix_.height - 1) / kTileSide * kTileSide;
    const std::int64_t left = (matrix_.width - 1) / kTileSide * kTileSide;
    const bool is_short = matrix_.height % kTileSide != 0;
    const bool is_narrow = matrix_.width % kTileSide != 0;
    const std::string rows = fmt::format("rows from {}", top);
    const std::string columns = fmt::format("columns from {}", left);
    if (is_short || is_narrow) {
      const std::int64_t last = geometry_.size() / matrix_.height / matrix_.width - 1;
      const std::int64_t from = first_->matrix == last ? last : 0;
      add("last-partial-tile", "in the last partial tile",
          fmt::format("{} and {}{}", rows, columns, from < last ? ", in each matrix" : ""),
          [=](const Cell& c) { return c.matrix >= from && c.row >= top && c.column >= left; });
    }
    const auto add_edge = [&](const std::string& detail, const Region& region) {
      add("partial-tiles", "in partial tiles", detail, region);
    };
    if (is_short) add_edge(rows, [=](const Cell& c) { return c.row >= top; });
    if (is_narrow) add_edge(columns, [=](const Cell& c) { return c.column >= left; });
    if (is_short && is_narrow) {
      add_edge(rows + " or " + columns,
               [=](const Cell& c) { return c.row >= top || c.column >= left; });
    }
    const auto [height, width] = geometry_.folded();
    add_parts({"tile", "tiles", height * width / kTileElements,
               [across = width / kTileSide](const Cell& c) {
                 return c.folded_row / kTileSide * across + c.column / kTileSide;
               }});
  }

  // A kernel may work in tiles though the tensor is not stored in them.
  void add_faces() {
    if (!geometry_.is_tiled() && std::min(matrix_.height, matrix_.width) < kTileSide) return;
    const auto face_of = [](const Cell& c) {
      return offset_in_tile(c.row % kTileSide, c.column % kTileSide) / (kFaceSide * kFaceSide);
    };
    const std::vector<bool> is_wrong = wrong_parts({"", "", 4, face_of});
    const Region region = [=](const Cell& cell) -> bool { return is_wrong[face_of(cell)]; };
    if (is_wrong.empty() || !is_dense(region)) return;
    add("faces", "in some faces of the tiles", "of the four, " + format_indices(is_wrong), region,
        {.log_choices = std::log(14)});
  }

  // The smallest power-of-two vector width, up to `most`, whose tail in a run of `length` elements
  // includes position `first`.
  static std::optional<std::int64_t> lanes_of_tail(std::int64_t length, std::int64_t first,
                                                   std::int64_t most) {
    for (std::int64_t lanes = 2; lanes <= std::min(most, length); lanes *= 2) {
      if (first >= length - length % lanes) return lanes;
    }
    return std::nullopt;
  }

  void add_flat_tail() {
    const std::int64_t size = geometry_.size();
    const auto lanes = lanes_of_tail(size, first_->position, kTileElements);
    if (!lanes) return;
    const std::int64_t start = size - size % *lanes;
    const Region region = [=](const Cell& cell) { return cell.position >= start; };
    if (!is_dense(region)) return;
    const Claim claim{.finding = {.values = {static_cast<double>(size - start)}}};
    const std::string detail = fmt::format("the last {} of {}", size - start, size);
    if (*lanes > kMostLanes && size >= kTileElements && size % *lanes == size % kTileElements) {
      add("last-partial-tile", "in the last partial tile",
          fmt::format("{}, past a multiple of {}", detail, kTileElements), region, claim);
    } else {
      add("vector-tail", "past the last whole vector", detail, region, claim);
    }
  }

  void add_row_tail() {
    const auto lanes = lanes_of_tail(matrix_.width, first_column_, kMostLanes);
    if (!lanes || geometry_.size() == matrix_.width) return;
    const std::int64_t start = matrix_.width - matrix_.width % *lanes;
    const Region region = [=](const Cell& cell) { return cell.column >= start; };
    if (!is_dense(region)) return;
    add("row-tail", "past the last whole vector of each row",
        fmt::format("the last {} of {} columns", matrix_.width - start, matrix_.width), region,
        {.finding = {.values = {static_cast<double>(matrix_.width - start)}}});
  }

  // Checks for errors that start at element 2^15 or 2^16, where a 16-bit index wraps or a grid
  // dimension reaches its limit.
  void add_past_16_bits() {
    // The first few may be right by luck.
    constexpr std::int64_t kLatitude = 64;
    for (const std::int64_t start : {std::int64_t{1} << 15, std::int64_t{1} << 16}) {
      const Region region = [=](const Cell& cell) { return cell.position >= start; };
      if (first_->position < start || first_->position > start + kLatitude || !is_dense(region)) {
        continue;
      }
      add("past-16-bits", "past the reach of a 16-bit index", fmt::format("from element {}", start),
          region, {.finding = {.values = {static_cast<double>(start)}}});
    }
  }

  void add_lane() {
    std::int64_t lanes = kMostLanes;
    all_wrong([&](const Cell& cell) {
      while (((cell.position - first_->position) & (lanes - 1)) != 0) lanes /= 2;
      return lanes > 1;
    });
    const std::int64_t lane = first_->position % lanes;
    const Region region = [=](const Cell& cell) { return (cell.position & (lanes - 1)) == lane; };
    if (lanes == 1 || !is_dense(region)) return;
    add("one-lane", "in one lane of the vectors", fmt::format("lane {} of {}", lane, lanes), region,
        {.finding = {.values = {static_cast<double>(lane), static_cast<double>(lanes)}},
         .fitted = 1});
  }

  void add_trailing() {
    const auto add_fitted = [&](const char* what, const std::string& detail, const Region& region) {
      if (!is_dense(region)) return;
      add(fmt::format("trailing-{}", what), fmt::format("in the trailing {}", what), detail, region,
          {.fitted = 1});
    };
    const std::int64_t rows = geometry_.size() / matrix_.width;
    const std::int64_t from = first_->position / matrix_.width;
    if (rows > 1 && last_.position / matrix_.width == rows - 1) {
      add_fitted("rows", fmt::format("the last {} of {}", rows - from, rows),
                 [start = from * matrix_.width](const Cell& c) { return c.position >= start; });
      add_fitted("rows",
                 fmt::format("the last {} of {} in each matrix", matrix_.height - first_row_,
                             matrix_.height),
                 [start = first_row_](const Cell& c) { return c.row >= start; });
    }
    if (!all_wrong([&](const Cell& c) { return c.column < matrix_.width - 1; })) {
      add_fitted("columns",
                 fmt::format("the last {} of {}", matrix_.width - first_column_, matrix_.width),
                 [start = first_column_](const Cell& c) { return c.column >= start; });
    }
  }

  const ErrorMap::OutputErrors& output_;
  Geometry geometry_;
  Extent matrix_;
  const Marks& marks_;
  std::string unit_;
  // The first and last wrong element, and the lowest row and column that have one.
  std::optional<Cell> first_;
  Cell last_{};
  std::int64_t first_row_ = kMaxElements;
  std::int64_t first_column_ = kMaxElements;
  std::vector<Claim> claims_;
};

}  // namespace

ClaimSource place_claims(const ErrorMap::OutputErrors& output) {
  return [&output](const Marks& marks) { return PlaceSearch(output, marks).run(); };
}

std::optional<Finding> find_everywhere(const ErrorMap::OutputErrors& output) {
  constexpr std::int64_t kBands = 4;
  const Geometry geometry = geometry_of_marks(output);
  const std::int64_t wrong = std::ranges::count(output.marks, Mark::wrong);
  const std::int64_t right = std::ranges::count(output.marks, Mark::right);
  const std::int64_t width = geometry.matrix().width;
  const std::int64_t rows = geometry.size() / width;
  const Extent bands{std::min(rows, kBands), std::min(width, kBands)};
  std::vector<bool> is_wrong(bands.height * bands.width);
  std::size_t found = 0;
  const bool spares_some = all_cells(geometry, [&](const Cell& cell) {
    if (output.marks[cell.position] != Mark::wrong) return true;
    auto band = is_wrong[cell.position / width * bands.height / rows * bands.width +
                         cell.column * bands.width / width];
    if (!band) ++found;
    band = true;
    return found < is_wrong.size();
  });
  if (spares_some || wrong < 2) return std::nullopt;
  return Finding{
      .label = "everywhere",
      .claim = fmt::format("the wrong {} are spread over the whole output", unit_of(output)),
      .unit = unit_of(output),
      .split = {wrong, right}};
}

std::optional<Finding> find_outputs(const ErrorMap& error_map) {
  Finding finding{.label = "outputs"};
  std::vector<std::string_view> names;
  for (const std::optional<ErrorMap::OutputErrors>& output : error_map.outputs) {
    if (!output) continue;
    const std::int64_t wrong = std::ranges::count(output->marks, Mark::wrong);
    (wrong > 0 ? finding.split.right_inside : finding.split.right_outside) +=
        std::ranges::count(output->marks, Mark::right);
    finding.split.wrong_inside += wrong;
    finding.unit = unit_of(*output);
    if (wrong > 0) names.push_back(output->name);
  }
  if (names.empty() || finding.split.right_outside == 0) return std::nullopt;
  finding.subject = fmt::format("{}", fmt::join(names, "+"));
  finding.claim = names.size() == 1
                      ? fmt::format("only {} is wrong", names[0])
                      : fmt::format("only {} and {} are wrong",
                                    fmt::join(names.begin(), names.end() - 1, ", "), names.back());
  return finding;
}

std::string unit_of(const ErrorMap::OutputErrors& output) {
  return output.grouping && output.grouping->is_judged_whole ? output.grouping->plural : "elements";
}

}  // namespace opsweep::evidence
