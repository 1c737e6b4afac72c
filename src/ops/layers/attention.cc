// Attention, rotary position embedding, and the gated units between them.

#include <cmath>
#include <numbers>

#include "ops/layers/layer.h"

namespace opsweep::layers {
namespace {

Shape attention_shape(const Shapes& in) {
  const std::int64_t heads = in[0][1];
  const std::int64_t kv_heads = in[1][1];
  require(kv_heads > 0 && heads % kv_heads == 0, "heads={} is not a multiple of kv_heads={}", heads,
          kv_heads);
  require(in[1][2] > 0 && in[0][3] > 0, "kv_length and width must be at least 1");
  require(!in.flag("causal") || !in.operands[3], "causal and mask exclude each other");
  require(number_or(in.attributes, "window", 1) >= 1, "window must be at least 1");
  require(std::isfinite(number_or(in.attributes, "scale", 1)), "scale must be finite");
  return {in[0][0], heads, in[0][2], in[2][3]};
}

// The pairs that `causal` and `window` leave out are not counted.
double attention_products(const Shapes& in, const Shape& result) {
  const auto queries = static_cast<double>(in[0][2]);
  const auto keys = static_cast<double>(in[1][2]);
  // The pairs whose key is at least this far after the query.
  const auto past = [](double distance, double rows, double columns) {
    const double longest = std::max(columns - distance, 0.0);
    const double count = std::min(longest, rows);
    return count * (longest - (count - 1) / 2);
  };
  const double window = number_or(in.attributes, "window", HUGE_VAL);
  const double pairs = queries * keys - past(in.flag("causal") ? 1 : window, queries, keys) -
                       past(window, keys, queries);
  return pairs * static_cast<double>(result[0] * result[1]) *
         static_cast<double>(in[0][3] + result[3]);
}

// The two forms differ for a NaN that is masked: one adds -inf to it, and the other replaces it.
Value attention(const Arguments& in) {
  graph::Tape& tape = in[0].tape();
  const Shape q = in[0].shape();
  const std::int64_t kv_heads = in[1].extent(1);
  const std::int64_t keys = in[1].extent(2);
  const Shape grouped{q[0], kv_heads, q[1] / kv_heads, q[2], keys};
  const double scale = number_or(in.attributes, "scale", 1 / std::sqrt(q[3]));
  Value scores = matmul(in[0].reshape({q[0], kv_heads, q[1] / kv_heads, q[2], q[3]}),
                        in[1].unsqueeze(2).transposed()) *
                 scale;
  const Value hidden = tape.constant(-HUGE_VAL);
  const auto keep = [&](const Value& is_seen) {
    scores = select(is_seen, scores, in.form == 0 ? hidden : scores.detached() + hidden);
  };
  const Value ahead = tape.iota(keys, 1, 2) - tape.iota(q[2], 0, 2);
  if (in.flag("causal")) keep(ahead < ahead.scalar(1));
  const bool has_window = in.attributes.contains("window");
  if (has_window) keep(ahead.apply("abs") < ahead.scalar(in.number("window")));
  if (in.operands[3]) {
    Shape own = in[3].shape();
    own.insert(own.begin(), 4 - own.size(), 1);
    const bool has_heads = own[1] > 1;
    const Value mask = in[3].reshape(
        {own[0], has_heads ? kv_heads : 1, has_heads ? grouped[2] : 1, own[2], own[3]});
    if (!is_floating(tape.builder().dtype(in[3].node()))) {
      keep(mask);
    } else {
      scores = scores + mask;
    }
  }
  return matmul(softmax(scores, -1, has_window || in.operands[3]), in[2].unsqueeze(2));
}

Shape rope_shape(const Shapes& in) {
  require(2 * in[1][1] <= in[0][3], "rotated={} is more than width={}", 2 * in[1][1], in[0][3]);
  require(in[1][1] > 0, "rotated must be at least 2");
  return in[0];
}

Value rope(const Arguments& in) {
  const std::int64_t pairs = in[1].extent(1);
  const std::int64_t width = in[0].extent(3);
  const std::int64_t axis = in.flag("interleaved") ? -1 : -2;
  Shape split = in[0].shape();
  split.back() = pairs;
  split.insert(split.end() + axis + 1, 2);
  const Value x = in[0].slice(3, 0, 2 * pairs).reshape(split);
  const Value first = x.slice(axis, 0, 1);
  const Value second = x.slice(axis, 1, 1);
  const Value cos = in[1].unsqueeze(axis);
  const Value sin = in[2].unsqueeze(axis);
  const Value turned = (first * cos - second * sin).concat(second * cos + first * sin, axis);
  return turned.flatten(3).concat(in[0].slice(3, 2 * pairs, width - 2 * pairs), 3);
}

Value gelu(const Value& x, bool uses_tanh) {
  constexpr double kSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Value odd = uses_tanh ? tanh((x + square(x) * x * 0.044715) * kSlope)
                              : erf(x * (1 / std::numbers::sqrt2));
  return x * 0.5 * (odd + 1);
}

Layer gated_unit(std::string name, std::string summary,
                 std::function<Value(const Arguments&)> forward) {
  return {.name = std::move(name),
          .summary = std::move(summary),
          .parameters = {{"gate"}, {"up", {}, [](const Shapes& in) { return in[0]; }}},
          .forward = std::move(forward),
          .works_in_place = true,
          .sweep = {.shapes = {{{5, Limits::batch}, {37, Limits::row}}},
                    .cases = {"shape=0x3", "shape=67", "shape=2x3x5x7",
                              "shape=64x257 gate.input=uniform"}}};
}

}  // namespace

void define_attention(Layers& layers) {
  const std::vector<std::int64_t> widths{1,  2,  8,  16,  24,  32,  40, 64,
                                         72, 80, 96, 128, 160, 192, 256};
  layers.push_back(
      {.name = "attention",
       .summary = "softmax(scale * q @ k^T + mask) @ v",
       .dims = {{"batch", 2, Limits::batch},
                {"heads", 2, Limits::batch},
                {"length", 11, Limits::rows},
                {"width", 16, Limits::listed, true, {}, widths},
                {"kv_heads", 2, Limits::listed, false, "heads", {1}},
                {"kv_length", 11, Limits::rows, true, "length"},
                {"v_width", 16, Limits::listed, false, "width", {1, 8, 40, 128}}},
       .parameters = {{"q", "batch,heads,length,width"},
                      {"k", "batch,kv_heads,kv_length,width"},
                      {"v", "batch,kv_heads,kv_length,v_width"},
                      {.name = "mask",
                       .axes = "batch,heads,length,kv_length",
                       .broadcast_rank = 2,
                       .role = Role::condition,
                       .is_optional = true}},
       .attributes = {flag_attribute("causal"), {"scale"}, {"window", AttributeType::size}},
       .result = attention_shape,
       .products = attention_products,
       .forward = attention,
       .forms = 2,
       .sweep = {
           .modes = {modes({"causal=yes", "causal=yes window=5", "window=3", "mask=yes",
                            "mask=yes mask.input=band", "mask=yes mask.input=key_padding",
                            "mask=yes mask.input=masked_rows",
                            "mask=yes mask.dtype=f32 mask.input=masked_rows"}),
                     modes({"kv_heads=1", "heads=6 kv_heads=2", "kv_length=35", "kv_length=6",
                            "scale=0.5"})},
           .families = {"spike"},
           .cases = {"scale=1",
                     "scale=0",
                     "scale=-0.25",
                     "scale=4",
                     "batch=0",
                     "length=0 kv_length=3",
                     "length=1 kv_length=300 heads=8 kv_heads=2",
                     "length=1 kv_length=300 causal=yes",
                     "length=1 kv_length=35 k.strides=transposed v.strides=padded",
                     "length=1 kv_length=35 k.strides=padded v.strides=transposed",
                     "batch=1 length=70 kv_length=200 causal=yes",
                     "batch=1 length=200 kv_length=70 causal=yes",
                     "batch=1 length=200 kv_length=70 window=8",
                     "batch=1 heads=1 length=300 causal=yes window=16",
                     "batch=1 heads=1 length=300 window=129",
                     "batch=1 heads=1 length=300 mask=yes mask.input=band",
                     "batch=1 heads=1 length=300 mask=yes mask.input=band mask.dtype=f32",
                     "heads=1 length=3 kv_length=1600 mask=yes mask.shape=2x1x1x1600 "
                     "mask.input=key_padding",
                     "heads=4 kv_heads=2 mask=yes mask.shape=2x4x11x11",
                     "heads=4 kv_heads=2 mask=yes mask.shape=1x4x11x11 mask.dtype=f32 "
                     "mask.input=scaled_normal",
                     "batch=1 heads=1 length=4 kv_length=4100 input=unit_uniform"},
           // Large queries make rows one-hot, and little of their gradient outlasts rounding.
           .left_out_backward = {"width=1 q.input=spike", "width=1 q.input=negative_mean",
                                 "dtype=bf16 q.input=spike", "dtype=bf16 q.input=negative_mean"},
           .long_extent = 260}});

  const Parameter table{.axes = "length,rotated/2", .has_gradient = false};
  Layer& rotary = layers.emplace_back(Layer{
      .name = "rope",
      .summary = "x with pairs of its first `rotated` features turned by each position's angles",
      .dims = {{"batch", 2, Limits::batch},
               {"heads", 3, Limits::batch},
               {"length", 7, Limits::rows},
               {"width", 16, Limits::listed, false, {}, widths},
               {"rotated", 16, Limits::listed, false, "width", {2, 6, 8}}},
      .parameters = {{"x", "batch,heads,length,width"}, table, table},
      .attributes = {flag_attribute("interleaved")},
      .result = rope_shape,
      .forward = rope,
      .works_in_place = true,
      .sweep = {.modes = {modes({"interleaved=yes"}), modes({"rotated=4"})},
                .cases = {"length=0"}}});
  rotary.parameters[1].name = "cos";
  rotary.parameters[2].name = "sin";

  layers.push_back(gated_unit("swiglu", "silu(gate) * up",
                              [](const Arguments& in) { return in[0] * sigmoid(in[0]) * in[1]; }));
  Layer& geglu =
      layers.emplace_back(gated_unit("geglu", "gelu(gate) * up", [](const Arguments& in) {
        return gelu(in[0], has_choice(in.attributes, "approximate", "tanh")) * in[1];
      }));
  geglu.attributes = {{"approximate", AttributeType::choice, "none", {"none", "tanh"}}};
  geglu.sweep.modes = {modes({"approximate=tanh"})};
}

}  // namespace opsweep::layers
