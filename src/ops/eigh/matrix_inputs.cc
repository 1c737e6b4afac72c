#include "ops/eigh/matrix_inputs.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "inputs/fill.h"
#include "ops/eigh/matrix_distributions.h"
#include "support/text.h"
#include "tensor/npy.h"

// Only exactly rounded operations are used here, since a maths library differs between machines.
namespace opsweep::eigh {
namespace {

// The members of `mixed`. Its counts of families and of scales, and the period of non-finite
// matrices, share no factor with each other or with a vector width.
constexpr std::array<std::string_view, 11> kMixedFamilies{
    "gaussian",         "identity",   "wilkinson+glued", "clustered+rotated", "zero",
    "gaussian+graded",  "arithmetic", "rank_one",        "repeated+rotated",  "gaussian+sparse",
    "geometric+rotated"};
constexpr std::array<std::optional<NamedScale>, 7> kMixedScales{
    std::nullopt,     NamedScale::eps,   NamedScale::huge, std::nullopt,
    NamedScale::tiny, NamedScale::large, NamedScale::small};
constexpr std::int64_t kNonFinitePeriod = 5;

void multiply(SquareMatrix& a, double factor) {
  for (ExactValue& entry : a.entries) entry *= factor;
}

// For entries near 1.
double largest_modulus(const SquareMatrix& a) {
  double square = 0;
  for (const ExactValue z : a.entries)
    square = std::max(square, z.real() * z.real() + z.imag() * z.imag());
  return std::sqrt(square);
}

// An upper bound on the eigenvalues, from sums of |real| + |imaginary|.
double largest_row_sum(SquareMatrix& a) {
  double largest = 0;
  for (std::int64_t i = 0; i < a.n; ++i) {
    double sum = 0;
    for (std::int64_t j = 0; j < a.n; ++j)
      sum += std::abs(a(i, j).real()) + std::abs(a(i, j).imag());
    largest = std::max(largest, sum);
  }
  return largest;
}

// For a matrix of order `n`. Those of `huge` and `max` are then divided by a norm of the matrix.
double scale_factor(NamedScale scale, const FloatFormat& format, double n) {
  using enum NamedScale;
  const double ulp = format.epsilon();
  switch (scale) {
    case least: return format.min_normal * ulp * 1024;
    case subnormal: return format.min_normal / 16;
    case tiny: return format.min_normal * 16;
    case small: return std::sqrt(format.min_normal) * n / ulp;
    case eps: return ulp;
    case large: return std::sqrt(format.max_finite) * ulp / n;
    default: return format.max_finite * 0.875;
  }
}

void apply_scale(NamedScale scale, const FloatFormat& format, SquareMatrix& a) {
  using enum NamedScale;
  const double factor = scale_factor(scale, format, static_cast<double>(a.n));
  if (scale == eps) return multiply(a, factor);
  double largest = 0;
  for (const ExactValue entry : a.entries) {
    largest = std::max({largest, std::abs(entry.real()), std::abs(entry.imag())});
  }
  if (largest == 0 || std::isinf(largest)) return;
  for (ExactValue& entry : a.entries) entry /= largest;
  if (scale == huge) return multiply(a, factor / largest_row_sum(a));
  multiply(a, scale == max ? factor / largest_modulus(a) : factor);
}

void plant(double value, Spot spot, bool is_complex, SquareMatrix& a) {
  using enum Spot;
  const std::int64_t end = a.n - 1;
  const std::int64_t step = std::min<std::int64_t>(end, 1);
  switch (spot) {
    case first: return a.set(0, 0, value);
    case middle: return a.set(a.n / 2, a.n / 2, value);
    case last: return a.set(end, end, value);
    case first_subdiagonal: return a.set(step, 0, value);
    case last_subdiagonal: return a.set(end, end - step, value);
    case corner: return a.set(end, 0, value);
    case imaginary:
      return a.set(end, end / 2, is_complex && end > 0 ? ExactValue(0, value) : value);
    case everywhere: std::ranges::fill(a.entries, value);
  }
}

void fill_unread(Unread unread, bool lower, Draws& draws, SquareMatrix& a) {
  if (unread == Unread::given) return;
  for (std::int64_t i = 0; i < a.n; ++i) {
    for (std::int64_t j = 0; j < i; ++j) {
      ExactValue& entry = lower ? a(j, i) : a(i, j);
      switch (unread) {
        case Unread::mirror: entry = std::conj(lower ? a(i, j) : a(j, i)); break;
        case Unread::poison: entry = {NAN, NAN}; break;
        case Unread::noise: entry = 100 * draws.uniform(); break;
        default: entry = 0;
      }
    }
  }
}

SquareMatrix make_member(MatrixRecipe recipe, std::int64_t index, std::int64_t n, DType dtype,
                         Draws& draws) {
  if (recipe.base != MatrixBase::mixed) return make_matrix(recipe, n, dtype, draws);
  const MatrixRecipe member =
      MatrixRecipe::find(kMixedFamilies.at(index % kMixedFamilies.size())).value();
  recipe.base = member.base;
  recipe.steps.insert(recipe.steps.begin(), member.steps.begin(), member.steps.end());
  SquareMatrix a = make_matrix(recipe, n, dtype, draws);
  if (const auto scale = kMixedScales.at(index % kMixedScales.size())) {
    apply_scale(*scale, float_format(dtype), a);
  }
  return a;
}

// The entries of matrices that do not come from a recipe. The general distributions give f32
// values, and a second draw of them is the imaginary parts.
Tensor given_entries(const Case& subject, std::size_t input, std::uint64_t seed) {
  const Operand& operand = subject.inputs[input].value();
  const Geometry& geometry = operand.geometry;
  if (operand.source.distribution == Distribution::file) return read_npy(operand.source.path);
  std::vector<ExactValue> values(geometry.size());
  if (operand.source.distribution == Distribution::literal) {
    const std::vector<ExactValue> cycle = operand.source.exact_literals(geometry.dtype());
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = cycle[i % cycle.size()];
  } else {
    const Tensor parts(Geometry(geometry.shape(), DType::f32));
    fill_from_source(subject, input, seed, parts);
    read_exact(parts, 0, values);
    if (is_complex(geometry.dtype())) {
      fill_from_source(subject, input, ~seed, parts);
      const std::vector<float> imaginary = parts.values();
      for (std::size_t i = 0; i < values.size(); ++i) values[i].imag(imaginary[i]);
    }
  }
  Tensor entries(Geometry(geometry.shape(), DType::c128));
  write_exact(entries, 0, values);
  return entries;
}

class MatrixGenerator final : public InputGenerator {
  [[nodiscard]] std::string spell_input(std::string_view text) const override {
    if (const auto recipe = MatrixRecipe::find(text)) return recipe->to_string();
    throw Error(
        unknown_name("matrix distribution", split(text, "+")[0], MatrixRecipe::base_names()));
  }

  [[nodiscard]] std::string spell_key(std::string_view key, std::string_view text) const override {
    return MatrixFinish().set(key, text);
  }

  // About the size of the largest entry, so that named scales can be ordered among factors.
  [[nodiscard]] double number_of(std::string_view key, std::string_view name,
                                 const Geometry& input) const override {
    MatrixFinish finish;
    finish.set(key, name);
    const NamedScale scale = finish.named_scale.value();
    const auto n = static_cast<double>(std::max<std::int64_t>(input.matrix().width, 1));
    const double factor = scale_factor(scale, float_format(input.dtype()), n);
    return parse_real(fmt::format("{:.1e}", scale == NamedScale::huge ? factor / n : factor));
  }

  void fill(const Case& subject, std::size_t input, std::uint64_t seed,
            const Tensor& tensor) const override {
    if (tensor.size() == 0) return;
    const Operand& operand = subject.inputs[input].value();
    const Distribution distribution = operand.source.distribution;
    MatrixFinish finish;
    for (const auto& [key, value] : operand.source.keys) finish.set(key, value);
    const std::optional<MatrixRecipe> recipe =
        distribution == Distribution::own ? MatrixRecipe::find(operand.source.name) : std::nullopt;
    const std::optional<Tensor> entries =
        recipe ? std::nullopt : std::optional(given_entries(subject, input, seed));
    const bool lower = has_choice(subject.problem.attributes, "uplo", "L");
    const RandomStream stream(seed, operand.name);
    const DType dtype = tensor.dtype();
    const std::int64_t n = tensor.shape().back();
    const std::int64_t batch = tensor.size() / (n * n);
    for (std::int64_t index = 0; index < batch; ++index) {
      Draws draws(stream.branch(std::to_string(index)));
      SquareMatrix a = recipe ? make_member(*recipe, index, n, dtype, draws) : SquareMatrix(n);
      if (entries) read_exact(*entries, index * n * n, a.entries);
      if (entries && distribution != Distribution::literal && distribution != Distribution::file) {
        fill_unread(Unread::mirror, lower, draws, a);
        for (std::int64_t i = 0; i < n; ++i) a(i, i).imag(0);
      }
      if (finish.named_scale) apply_scale(*finish.named_scale, float_format(dtype), a);
      if (finish.factor != 1) multiply(a, finish.factor);
      if (finish.non_finite && (batch == 1 || index % kNonFinitePeriod == 1)) {
        plant(*finish.non_finite, finish.spot, is_complex(dtype), a);
      }
      fill_unread(finish.unread, lower, draws, a);
      write_exact(tensor, index * n * n, a.entries);
    }
  }
};

}  // namespace

const InputGenerator& matrix_generator() {
  static const MatrixGenerator generator;
  return generator;
}

}  // namespace opsweep::eigh
