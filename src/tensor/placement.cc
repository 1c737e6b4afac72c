#include "opsweep/placement.h"

#include <fmt/format.h>

#include "support/text.h"

namespace opsweep {
namespace {

const NameTable<Layout>& layout_names() {
  using enum Layout;
  static const NameTable<Layout> table("layout", {{"row_major", row_major},
                                                  {"tile", tile},
                                                  {"row", row_major},
                                                  {"row-major", row_major},
                                                  {"tiled", tile}});
  return table;
}

const NameTable<Sharding>& sharding_names() {
  using enum Sharding;
  static const NameTable<Sharding> table("sharding", {{"none", none},
                                                      {"interleaved", interleaved},
                                                      {"height", height},
                                                      {"width", width},
                                                      {"block", block},
                                                      {"matrix", matrix},
                                                      {"tensor_wh", matrix}});
  return table;
}

const NameTable<Orientation>& orientation_names() {
  using enum Orientation;
  static const NameTable<Orientation> table("orientation", {{"row_major", row_major},
                                                            {"col_major", col_major},
                                                            {"row", row_major},
                                                            {"col", col_major},
                                                            {"column_major", col_major}});
  return table;
}

}  // namespace

std::string_view to_string(Layout layout) { return layout_names().name(layout); }
std::string_view to_string(Sharding sharding) { return sharding_names().name(sharding); }
std::string_view to_string(Orientation orientation) {
  return orientation_names().name(orientation);
}

std::string to_string(const Placement& placement) {
  std::string text = fmt::format("layout={}", to_string(placement.layout));
  if (placement.sharding != Sharding::none) {
    text += fmt::format(" shard={}", to_string(placement.sharding));
  }
  if (placement.sharding == Sharding::interleaved) {
    text += fmt::format(" banks={}", placement.banks);
  }
  if (placement.is_sharded()) {
    text += fmt::format(" grid={}x{} orientation={}", placement.grid.x, placement.grid.y,
                        to_string(placement.orientation));
    if (const auto& shard = placement.shard_shape) {
      text += fmt::format(" shard_shape={}x{}", shard->height, shard->width);
    }
  }
  if (placement.strides) text += " strides=" + format_dims(*placement.strides);
  return text;
}

Layout parse_layout(std::string_view text) { return layout_names().parse(text); }
Sharding parse_sharding(std::string_view text) { return sharding_names().parse(text); }
Orientation parse_orientation(std::string_view text) { return orientation_names().parse(text); }

}  // namespace opsweep
