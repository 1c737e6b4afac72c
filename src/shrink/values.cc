#include "shrink/values.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "inputs/fill.h"
#include "tensor/exact_values.h"
#include "tensor/npy.h"

namespace opsweep::shrinking {
namespace {

using Values = std::vector<ExactValue>;
using Indices = std::vector<std::int64_t>;

// Over all inputs. More literals than the first are worth their length only for a smaller case.
constexpr std::int64_t kFewLiterals = 100;
constexpr std::int64_t kMostLiterals = 2048;
// Larger inputs are not made in this process merely to be cropped.
constexpr std::int64_t kMostFilled = 1 << 22;
// Up to this length, each index of an axis is tried alone.
constexpr std::int64_t kShortAxis = 16;

double to_digits(double value, int digits) {
  return std::strtod(fmt::format("{:.{}g}", value, digits).c_str(), nullptr);
}

// The number with the fewest digits that the type stores as `value`.
double shortest(double value, DType dtype) {
  const bool is_plain = is_floating(real_type(dtype)) && !is_block_float(dtype);
  const FloatFormat format = float_format(is_plain ? dtype : DType::f32);
  for (int digits = 1; digits < 17 && std::isfinite(value); ++digits) {
    if (const double near = to_digits(value, digits); format.round(near) == value) return near;
  }
  return value;
}

std::string text_of(ExactValue value) {
  const auto unsigned_nan = [](double part) { return std::isnan(part) ? std::abs(part) : part; };
  const std::string real = fmt::format("{}", unsigned_nan(value.real()));
  return value.imag() == 0 ? real : fmt::format("{}{:+}i", real, unsigned_nan(value.imag()));
}

CaseLine with_literals(const CaseLine& line, const std::string& input, const Values& values) {
  std::vector<std::string> texts;
  std::ranges::transform(values, std::back_inserter(texts), text_of);
  if (std::ranges::count(texts, texts.at(0)) == std::ssize(texts)) texts.resize(1);
  return with(line, input + ".input", fmt::format("[{}]", fmt::join(texts, ",")));
}

bool has_own_values(const std::optional<Operand>& operand) {
  return operand && !operand->alias && operand->source.distribution != Distribution::derived &&
         operand->geometry.size() > 0;
}

std::int64_t count_values(const Case& subject) {
  std::int64_t count = 0;
  for (const std::optional<Operand>& input : subject.inputs) {
    if (has_own_values(input)) count += input->geometry.size();
  }
  return count;
}

// The ranks of a collective differ in their values, which a line cannot say.
bool can_be_literal(const Case& subject) { return !subject.problem.mesh; }

std::vector<Values> stored_values(const Case& subject) {
  Call call{
      &subject.op->signature(), {}, Operands(subject.outputs.size()), subject.problem.attributes};
  for (const std::optional<Operand>& input : subject.inputs) {
    call.inputs.push_back(input ? std::optional(Tensor(input->geometry)) : std::nullopt);
  }
  fill_inputs(subject, subject.seed, call);
  std::vector<Values> all;
  for (const std::optional<Tensor>& tensor : call.inputs) {
    Values& values = all.emplace_back(tensor ? tensor->size() : 0);
    if (tensor) read_exact(*tensor, 0, values);
  }
  return all;
}

// Stored values have had the operator's input keys applied to them already.
CaseLine without_input_keys(const Case& subject, CaseLine line) {
  return without_properties(*subject.op, std::move(line), Property::first_input_key, std::nullopt);
}

CaseLine with_stored(CaseLine line, const Case& subject, const std::vector<Values>& all) {
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (!has_own_values(subject.inputs[i])) continue;
    const DType dtype = subject.inputs[i]->geometry.dtype();
    Values values = all[i];
    for (ExactValue& z : values) z = {shortest(z.real(), dtype), shortest(z.imag(), dtype)};
    line = with_literals(line, subject.inputs[i]->name, values);
  }
  return line;
}

// Keeps those indices on each axis whose length differs between the shapes.
Values select(const Values& values, const Shape& from, const Shape& to, const Indices& kept) {
  const Strides strides = contiguous_strides(from);
  Values selected;
  for (std::int64_t position = 0; position < element_count(to); ++position) {
    const Shape index = unravel(position, to);
    std::int64_t source = 0;
    for (std::size_t d = 0; d < index.size(); ++d) {
      source += strides[d] * (from[d] == to[d] ? index[d] : kept[index[d]]);
    }
    selected.push_back(values[source]);
  }
  return selected;
}

// An index into the cropped dimension follows its element, or else points to the first.
void renumber(Values& indices, const Indices& kept) {
  for (ExactValue& index : indices) {
    const auto place = std::ranges::find(kept, static_cast<std::int64_t>(index.real()));
    index = place == kept.end() ? 0 : static_cast<double>(place - kept.begin());
  }
}

// Single indices, the worst element's first; then halves; then all but a quarter, or but one.
std::vector<Indices> subsets(std::int64_t length, const Verdict& verdict) {
  std::vector<Indices> all;
  for (const Element& element : verdict.worst) {
    for (const std::int64_t index : element.index) {
      if (element.fault && index < length) all.push_back({index});
    }
  }
  for (std::int64_t index = 0; index < length && length <= kShortAxis; ++index)
    all.push_back({index});
  for (const std::int64_t pieces :
       {std::int64_t{2}, std::int64_t{4}, std::min(length, kShortAxis)}) {
    for (std::int64_t piece = 0; piece < pieces; ++piece) {
      Indices& kept = all.emplace_back();
      for (std::int64_t index = 0; index < length; ++index) {
        if (index * pieces / length != piece) kept.push_back(index);
      }
    }
  }
  std::erase_if(all,
                [&](const Indices& kept) { return kept.empty() || std::ssize(kept) == length; });
  return all;
}

struct Literals {
  Values values;
  /// The order of a square input that is written out in full, or zero.
  std::int64_t order = 0;
};

Literals literals_of(const Case& subject, const std::string& input) {
  for (std::size_t i = 0; i < subject.inputs.size(); ++i) {
    const std::optional<Operand>& operand = subject.inputs[i];
    if (!operand || operand->name != input || operand->source.distribution != Distribution::literal)
      continue;
    const Geometry& geometry = operand->geometry;
    Values values = operand->source.exact_literals(
        is_floating(real_type(geometry.dtype())) ? geometry.dtype() : DType::f32);
    const std::vector<DimId>& axes = subject.problem.inputs[i].value().axes;
    const bool is_matrix = axes.size() >= 2 && axes.back() == axes[axes.size() - 2] &&
                           std::ssize(values) == geometry.size();
    return {std::move(values), is_matrix ? geometry.shape().back() : 0};
  }
  return {};
}

// Lower is simpler: zero, one, a power of ten, and then by digits.
int complexity(ExactValue value) {
  const auto of_part = [](double part) {
    if (part == 0) return std::signbit(part) ? 1 : 0;
    if (!std::isfinite(part)) return 4;
    int digits = 1;
    while (to_digits(part, digits) != part) ++digits;
    const bool is_power = fmt::format("{:.0e}", std::abs(part)).starts_with('1') && digits == 1;
    return (std::abs(part) == 1 ? 2 : is_power ? 4 : 4 + 2 * digits) + (part < 0 ? 1 : 0);
  };
  return of_part(value.real()) + of_part(value.imag());
}

ExactValue rounded(ExactValue value, int digits) {
  const auto of_part = [&](double part) {
    if (digits > 0 || part == 0 || !std::isfinite(part))
      return to_digits(part, std::max(digits, 1));
    return std::copysign(to_digits(std::pow(10, std::round(std::log10(std::abs(part)))), 1), part);
  };
  return {of_part(value.real()), of_part(value.imag())};
}

}  // namespace

Candidates pinned_to_worst(const Case& subject, const Verdict& verdict) {
  const CaseLine line = line_of(subject);
  std::vector<std::pair<std::string, double>> shown;
  if (!verdict.worst.empty() && verdict.worst[0].fault) shown = verdict.worst[0].inputs;
  CaseLine pinned = line;
  for (const std::optional<Operand>& input : subject.inputs) {
    if (!input) continue;
    const auto value = std::ranges::find(shown, input->name, &decltype(shown)::value_type::first);
    if (value == shown.end() || !can_be_literal(subject)) return {};
    pinned = with_literals(pinned, input->name, {shortest(value->second, input->geometry.dtype())});
  }
  return {pinned};
}

CaseLine with_values(const Case& subject, const std::string& input,
                     std::span<const double> values) {
  Values literals;
  for (const std::optional<Operand>& operand : subject.inputs) {
    if (!operand || operand->name != input) continue;
    for (const double value : values)
      literals.emplace_back(shortest(value, operand->geometry.dtype()));
  }
  return with_literals(line_of(subject), input, literals);
}

Candidates neutral_parameter(const Case& subject, const std::string& input) {
  const CaseLine line = line_of(subject);
  const std::vector<Input>& inputs = subject.op->signature().inputs;
  const CaseLine one = with_literals(line, input, {1});
  if (std::ranges::find(inputs, Role::parameter, &Input::role)->name == input) return {one};
  return {with_literals(line, input, {0}), one};
}

Candidates cropped(const Case& subject, DimId dim, const Verdict& verdict) {
  const std::vector<Dim>& dims = subject.problem.dims;
  Candidates candidates;
  const bool is_empty = std::ranges::count(dims, 0, &Dim::extent) > 0;
  if (!can_be_literal(subject) || count_values(subject) > kMostFilled || is_empty)
    return candidates;
  std::vector<Values> stored;
  for (const Indices& kept : subsets(dims[dim].extent, verdict)) {
    CaseLine candidate = without_input_keys(subject, with_extent(subject, dim, std::ssize(kept)));
    // A file would fix the shape, and a literal index may be past the new extent.
    for (auto& [key, value] : candidate.settings) value = is_npy_path(value) ? "0" : value;
    for (std::size_t i = 0; i < subject.inputs.size(); ++i) {
      const std::optional<OperandSpec>& input = subject.problem.inputs[i];
      if (input && input->indexes)
        candidate = with_literals(candidate, subject.inputs[i].value().name, {0});
    }
    const std::optional<Case> part = valid_case(*subject.op, candidate);
    if (!part || count_values(*part) > kMostLiterals) continue;
    if (stored.empty()) stored = stored_values(subject);
    std::vector<Values> selected(stored.size());
    for (std::size_t i = 0; i < stored.size(); ++i) {
      if (!has_own_values(part->inputs[i])) continue;
      selected[i] = select(stored[i], subject.inputs[i]->geometry.shape(),
                           part->inputs[i]->geometry.shape(), kept);
      if (subject.problem.inputs[i].value().indexes == dim) renumber(selected[i], kept);
    }
    candidates.push_back(with_stored(candidate, *part, selected));
  }
  return candidates;
}

Candidates spelt_out(const Case& subject) {
  const CaseLine line = line_of(subject);
  const bool is_spelt_out =
      std::ranges::all_of(subject.inputs, [](const std::optional<Operand>& input) {
        if (!has_own_values(input)) return true;
        const std::int64_t count = std::ssize(input->source.literals);
        return count == 1 || count == input->geometry.size();
      });
  if (is_spelt_out || !can_be_literal(subject) || count_values(subject) > kFewLiterals) return {};
  // A number, such as a scale, says more as a key of its own than it does within each value.
  const CaseLine bare = without_input_keys(subject, line);
  CaseLine with_numbers = bare;
  CaseLine without_numbers = line;
  for (const InputKey& key : subject.op->signature().input_keys) {
    if (!key.is_number) continue;
    with_numbers = with(with_numbers, key.name, value_of(line, key.name));
    without_numbers = with(without_numbers, key.name, "");
  }
  return {with_stored(with_numbers, subject,
                      stored_values(make_case(*subject.op, without_numbers.settings))),
          with_stored(bare, subject, stored_values(subject))};
}

Candidates rounder_input(const Case& subject, const std::string& input) {
  const CaseLine line = line_of(subject);
  const auto operand =
      std::ranges::find_if(subject.inputs, [&](const std::optional<Operand>& each) {
        return has_own_values(each) && each->name == input;
      });
  if (operand == subject.inputs.end() || !can_be_literal(subject)) return {};
  const Values values = literals_of(subject, input).values;
  if (values.size() == 1) return {};
  Candidates candidates{with_literals(line, input, {1}), with_literals(line, input, {0})};
  if (values.empty()) return candidates;
  candidates.push_back(with_literals(line, input, {values[0]}));
  for (const int digits : {1, 2, 3, 5}) {
    Values shorter = values;
    for (ExactValue& value : shorter) value = rounded(value, digits);
    candidates.push_back(with_literals(line, input, shorter));
  }
  return candidates;
}

std::size_t literal_count(const Case& subject, const std::string& input) {
  const std::size_t count = literals_of(subject, input).values.size();
  return count <= kFewLiterals ? count : 0;
}

Candidates rounder_literal(const Case& subject, const std::string& input, std::size_t index) {
  const CaseLine line = line_of(subject);
  const auto [values, order] = literals_of(subject, input);
  const ExactValue value = values.at(index);
  // A matrix that is Hermitian stays so, since some backends read both triangles of one.
  const auto position = static_cast<std::int64_t>(index);
  const std::int64_t row = order == 0 ? 0 : position / order % order;
  const std::int64_t column = order == 0 ? 0 : position % order;
  const std::int64_t mirror = position + (column - row) * (order - 1);
  const bool is_mirrored = text_of(values[mirror]) == text_of(std::conj(value));
  // Zero is a special value for most operators, so a lone input stops at one.
  Values simpler = values.size() == 1 ? Values{1, -1} : Values{0, 1, -1};
  simpler.emplace_back(value.real());
  for (const int digits : {0, 1, 2, 3, 4, 6}) simpler.push_back(rounded(value, digits));
  Candidates candidates;
  for (const ExactValue replacement : simpler) {
    if (complexity(replacement) >= complexity(value)) continue;
    Values changed = values;
    if (is_mirrored) changed[mirror] = std::conj(replacement);
    changed[index] = replacement;
    candidates.push_back(with_literals(line, input, changed));
  }
  return candidates;
}

}  // namespace opsweep::shrinking
