// The default sweeps of the batch norm operators.

#include <algorithm>
#include <utility>

#include "ops/batch_norm/operators.h"
#include "ops/sweep_space.h"

namespace opsweep::batch_norm {
namespace {

using Values = std::vector<std::string>;
using Axis = Axes::value_type;

Axis modes() { return {"mode", {"spatial", "per_activation"}}; }
Axis layouts() { return {"strides", {"contiguous", "channels_last"}}; }
Axis dtypes() { return {"dtype", {"f32", "f16", "bf16"}}; }
Axis wide_dtypes() { return {"dtype", {"f32", "bf16"}}; }

class SweepBuilder {
 public:
  explicit SweepBuilder(Direction direction) : direction_(direction) {}

  SweepSpace build() && {
    declare();
    add_options();
    add_dtypes();
    add_values();
    add_shapes();
    add_strides();
    add_activations();
    add_calls();
    return std::move(space_);
  }

 private:
  [[nodiscard]] bool is_backward() const { return direction_ == Direction::backward; }

  [[nodiscard]] Axes statistics() const {
    if (direction_ == Direction::train) return {{"saved", {"yes"}}, {"running", {"yes"}}};
    return {{is_backward() ? "saved" : "running", {"yes"}}};
  }

  // A backend that has no optional statistics must meet every kind of input too.
  void add_with_and_without(const std::string& name, const Axes& axes, const Axes& statistics) {
    add(name, axes);
    add(name, axes, statistics);
  }
  void add_both(const std::string& name, const Axes& axes) {
    add_with_and_without(name, axes, statistics());
  }

  void declare() {
    // No library has these values as its defaults.
    space_.usual = {
        {"shape", "5x19x3x7"}, {"param.dtype", "f32"}, {"input", "channels"}, {"eps", "0.001"}};
    // A gradient whose mean is zero would hide the term that subtracts it.
    if (is_backward())
      space_.usual.insert(space_.usual.end(), {{"grad.input", "normal"}, {"grad.mean", "0.75"}});
    space_.scalars = {"eps"};
    if (direction_ == Direction::train) space_.usual.emplace_back("momentum", "0.3");
    using enum Limits;
    space_.forms = {shape_form({{5, batch}, {3, rows}, {3, batch}, {7, rows}}),
                    shape_form({{5, rows}, {19, row}})};
    Settings with_statistics;
    for (const auto& [key, values] : statistics()) with_statistics.emplace_back(key, values[0]);
    space_.modes = {{{}, with_statistics}, alternatives("strides", layouts().second)};
    space_.inputs = {alternatives("input", {"channels", "uniform", "heavy_tailed"}),
                     alternatives("mode", modes().second),
                     alternatives("activation", {"none", "relu"})};
    space_.judge_weight = 2;
  }

  // Keys that the axes leave out get their usual values.
  void add(std::string name, Axes axes, Axes more = {}) {
    for (const auto& [key, value] : space_.usual) more.push_back({key, {value}});
    for (const Axis& axis : more) {
      if (std::ranges::count(axes, axis.first, &Axis::first) == 0) axes.push_back(axis);
    }
    space_.suites.push_back({std::move(name), std::move(axes)});
  }

  void add_options() {
    const Values both{"no", "yes"};
    const Axis eps{"eps", {"1e-05", "0.0625", "0"}};
    if (direction_ == Direction::train) {
      add("options", {modes(), layouts(), dtypes(), {"saved", both}, {"running", both}});
      add("options", {modes(), eps});
      add("options", {modes(), {"momentum", {"0", "0.1", "0.9", "1"}}, eps}, statistics());
      return;
    }
    add_both("options", {modes(), layouts(), dtypes(), eps});
    add("options", {modes(), layouts(), dtypes(), {"saved", {"yes"}}});
    // Unrelated to x, so that a kernel that recomputes them shows.
    add("options", {modes(),
                    layouts(),
                    {"saved", {"yes"}},
                    {"saved_mean.input", {"normal"}},
                    {"saved_inv_std.input", {"positive"}}});
  }

  // With f32 parameters elsewhere, these complete MIOpen's five mixes and add PyTorch's plain one.
  void add_dtypes() {
    for (const std::string narrow : {"f16", "bf16"}) {
      add_both("dtypes", {modes(), layouts(), {"dtype", {narrow}}, {"param.dtype", {narrow}}});
      add_both("dtypes", {layouts(),
                          {"dtype", {narrow}},
                          {"param.dtype", {narrow}},
                          {"input", {"hard_channels"}}});
      Axes mix{modes(),
               layouts(),
               {"x.dtype", {narrow}},
               {"scale.dtype", {narrow}},
               {"bias.dtype", {narrow}}};
      if (is_backward()) mix.push_back({"out.dtype", {"f32"}});
      if (direction_ == Direction::train) {
        mix.insert(mix.end(), {{"saved_mean.dtype", {"f32"}}, {"saved_inv_std.dtype", {"f32"}}});
      }
      add_both("dtypes", mix);
    }
  }

  void add_values() {
    Axes fitted = statistics();
    if (direction_ == Direction::infer) {
      fitted.insert(fitted.end(),
                    {{"running_mean.input", {"derived"}}, {"running_var.input", {"derived"}}});
    }
    const Axis usual_eps{"eps", {"1e-05"}};
    const Axis families{"input",
                        {"hard_channels", "non_finite_channels", "heavy_tailed", "uniform"}};
    const Axis extremes{"input", {"extreme_channels"}};
    // In a smaller batch, some large values would be all equal, which no bound can judge.
    const Axis per_activation{"mode", {"per_activation"}};
    const Axis long_batch{"shape", {"24x20x2x2"}};
    add_with_and_without(
        "values", {layouts(), dtypes(), usual_eps, {"shape", {"4x20x2x2", "9x20x5x8"}}, families},
        fitted);
    add_with_and_without(
        "values", {per_activation, layouts(), dtypes(), usual_eps, long_batch, families}, fitted);
    add_with_and_without("values",
                         {layouts(),
                          usual_eps,
                          {"shape", {"4x3x2x2", "8x3x6x8", "8x3x32x32"}},
                          {"input", {"normal"}},
                          {"x.mean", {"100", "-1000", "10000"}},
                          {"x.std", {"1"}}},
                         fitted);
    add_both("range", {layouts(), dtypes(), usual_eps, extremes});
    add_both("range", {per_activation, layouts(), dtypes(), usual_eps, long_batch, extremes});
    add_both("values", {layouts(), {"scale.input", {"0", "[1,0,-1]", "loss_scaled"}}});
    if (!is_backward()) return;
    add_both("values", {layouts(),
                        dtypes(),
                        {"grad.input",
                         {"1", "gradient", "loss_scaled", "heavy_tailed", "non_finite_channels"}}});
  }

  void add_shapes() {
    add_both("shapes",
             {modes(),
              layouts(),
              wide_dtypes(),
              {"shape",
               {"2x1", "3x5", "67x33", "2x3x17", "4x16x1", "2x256x1x1", "3x1x5x5", "2x15x1x9",
                "2x17x7x7", "3x64x4x4", "2x65x3x11", "2x3x4x5x6", "3x8x1x1x1", "2x0x3x3"}}});
    add_both(
        "shapes",
        {layouts(), wide_dtypes(), {"shape", {"1x2x24x16", "1x3x2", "1x33x1x31", "1x2x3x1x5"}}});
    if (direction_ == Direction::infer) {
      add("shapes", {modes(), {"running", {"yes"}}, {"shape", {"1x5", "1x256x1x1", "0x3x2x2"}}});
    }
    add_both("large",
             {layouts(), wide_dtypes(), {"shape", {"16x40x28x28", "3x2051x7x7", "20011x3"}}});
    add_both("large", {layouts(),
                       {"shape", {"4x2x512x512"}},
                       {"input", {"uniform"}},
                       {"low", {"0"}},
                       {"high", {"2"}}});
    // The error of the mean moves dscale in proportion to dbias, which is small here.
    if (is_backward()) add("large", {layouts(), {"shape", {"2x2x256x256"}}, {"grad.mean", {"0"}}});
  }

  void add_strides() {
    add_both("strides", {{"x.strides", {"channels_last"}}, {"out.strides", {"contiguous"}}});
    add_both("strides", {{is_backward() ? "dx.strides" : "y.strides", {"channels_last"}}});
    add_both("strides",
             {modes(), layouts(), {"param.strides", {"stepped", "flipped", "column_major"}}});
    add_both("strides", {wide_dtypes(), layouts(), {"offset", {"1"}}, {"param.offset", {"3"}}});
    // Ends on a 64-byte boundary, so that even a short vector load past the tail meets the fence.
    add("strides", {wide_dtypes(), layouts(), {"offset", {"21"}}, {"param.offset", {"13"}}});
    // Every order of the dimensions of 3x4x5 in memory.
    const Values orders{"20x5x1", "20x1x4", "5x15x1", "1x15x3", "4x1x12", "1x3x12"};
    add_both("strides", {modes(), {"shape", {"3x4x5"}}, {"x.strides", orders}});
    // A dimension of size 1 may have any stride, which misleads a test for a layout.
    const std::vector<std::pair<std::string, Values>> free_strides{
        {"1x4x3x5", {"1x15x5x1", "0x1x20x4", "4x1x20x4", "977x15x5x1"}},
        {"3x1x4x5", {"20x1x5x1", "20x20x5x1", "20x0x5x1", "20x977x5x1"}},
        {"3x4x1x1", {"4x1x1x1", "4x1x4x4", "1x3x977x0"}},
        {"3x4x1x5", {"20x5x1x1", "20x1x1x4", "20x1x20x4", "20x5x977x1"}}};
    for (const auto& [shape, strides] : free_strides) {
      Axes axes{{"shape", {shape}}, {"x.strides", strides}};
      if (is_backward()) axes.emplace_back("grad.strides", strides);
      add_both("strides", axes);
    }
    if (!is_backward()) return;
    add_both("strides", {modes(),
                         wide_dtypes(),
                         {"x.strides", layouts().second},
                         {"grad.strides",
                          {"contiguous", "channels_last", "transposed", "broadcast", "0x0x0x0"}}});
    add("strides", {{"shape", {"3x4x5"}}, {"x.strides", orders}, {"grad.strides", orders}});
  }

  void add_activations() {
    const Axis activations{"activation", {"relu", "clip", "clamp"}};
    const Axes limits{{"min_val", {"-0.75"}}, {"max_val", {"2.5"}}};
    add_both("activations", {modes(), layouts(), dtypes(), activations, limits[0], limits[1]});
    add_both("activations", {layouts(),
                             activations,
                             limits[0],
                             limits[1],
                             {"input", {"hard_channels", "non_finite_channels"}}});
  }

  void add_calls() {
    // Large enough to be split among threads.
    add_both("state", {layouts(), {"shape", {"8x24x20x20"}}, {"repeat", {"3"}}});
    if (direction_ == Direction::infer) return;
    const Values subsets = is_backward() ? Values{"dx", "dscale", "dbias", "dscale+dbias"}
                                         : Values{"y+saved_inv_std", "new_running_var"};
    add("outputs", {layouts(), {"outputs", subsets}}, statistics());
    if (is_backward()) add("outputs", {layouts(), {"outputs", subsets}});
  }

  Direction direction_;
  SweepSpace space_ = space_of(make_signature(direction_));
};

}  // namespace

SweepSpace sweep_space(Direction direction) { return SweepBuilder(direction).build(); }

}  // namespace opsweep::batch_norm
