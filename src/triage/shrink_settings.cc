#include "triage/shrink_settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <set>
#include <span>

#include "opsweep/error.h"
#include "support/text.h"
#include "sweep/keys.h"

namespace opsweep::shrinking {
namespace {

// Keys whose numbers are sizes, so that less is simpler whatever the default is.
constexpr std::array<std::string_view, 9> kSizeKeys{
    "grid", "banks", "mesh", "shard_shape", "offset", "warmups", "repeat", "first", "last"};

// Rising. Faults start at a power of two, just past one, or at a threshold that halving finds.
std::set<std::int64_t> sizes_below(std::int64_t size) {
  std::set<std::int64_t> sizes{3};
  for (std::int64_t power = 1; power < size; power *= 2)
    sizes.insert({power, power + 1, size - power});
  sizes.erase(sizes.lower_bound(size), sizes.end());
  return sizes;
}

// `change` gets the shape of the case, and that of each broadcast operand at the same rank.
template <class Change>
CaseLine with_shapes(CaseLine line, const Change& change) {
  const std::size_t rank = shape_of(line).size();
  for (auto& [key, value] : line.settings) {
    if (bare_key(key) != "shape") continue;
    Shape shape = parse_dims(value);
    const std::size_t missing = rank - shape.size();
    shape.insert(shape.begin(), missing, 1);
    change(shape);
    for (std::size_t i = 0; i < missing && !shape.empty() && shape[0] == 1; ++i) {
      shape.erase(shape.begin());
    }
    value = format_dims(shape);
  }
  return line;
}

// Attributes that name an axis after the one that went must follow it.
CaseLine renumber_axes(CaseLine line, std::size_t removed) {
  const auto rank = std::ssize(shape_of(line)) + 1;
  for (const Attribute& attribute : find_signature(line.op).attributes) {
    const std::string value = value_of(line, attribute.name);
    if (value.empty() || !attribute.is_integer || !attribute.name.ends_with("dim")) continue;
    const std::int64_t axis = (parse_integer(value) + rank) % rank;
    line = with(line, attribute.name,
                std::to_string(axis > static_cast<std::int64_t>(removed) ? axis - 1 : axis));
  }
  return line;
}

CaseLine without_properties(CaseLine line, Property first, Property last) {
  const auto* const begin = kPropertyKeys.begin() + static_cast<int>(first);
  const auto* const end = kPropertyKeys.begin() + static_cast<int>(last) + 1;
  std::erase_if(line.settings, [&](const auto& setting) {
    return std::find(begin, end, bare_key(setting.first)) != end;
  });
  return line;
}

void add_smaller_sizes(const CaseLine& line, const std::string& key, Candidates& candidates) {
  const std::string value = value_of(line, key);
  if (std::isdigit(static_cast<unsigned char>(value[0])) == 0) return;
  const Shape sizes = parse_dims(value);
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    for (const std::int64_t size : sizes_below(sizes[i])) {
      Shape smaller = sizes;
      smaller[i] = size;
      candidates.push_back(with(line, key, format_dims(smaller)));
    }
  }
}

// One pair alone, or half of them. Fewer pairs let the mesh shrink too.
void add_fewer_pairs(const CaseLine& line, const std::string& key, Candidates& candidates) {
  constexpr std::size_t kMostAlone = 8;
  const std::string value = value_of(line, key);
  const std::vector<std::string_view> pairs = split(value, "+");
  if (pairs.size() < 2) return;
  const auto add = [&](std::size_t first, std::size_t end) {
    const auto kept = std::span(pairs).subspan(first, end - first);
    candidates.push_back(with(line, key, fmt::format("{}", fmt::join(kept, "+"))));
  };
  for (std::size_t i = 0; i < std::min(pairs.size(), kMostAlone); ++i) add(i, i + 1);
  add(0, pairs.size() / 2);
  add(pairs.size() / 2, pairs.size());
}

bool holds_pairs(const CaseLine& line, const std::string& key) {
  return std::ranges::any_of(find_signature(line.op).attributes, [&](const Attribute& attribute) {
    return attribute.name == key && attribute.list == ListForm::pairs;
  });
}

}  // namespace

std::optional<Case> valid_case(const CaseLine& line) {
  try {
    Case subject = parse_case(line.to_string());
    if (!subject.invalid && subject.line.size() <= kLongestLine) return subject;
  } catch (const Error&) {
    return std::nullopt;
  }
  return std::nullopt;
}

std::string value_of(const CaseLine& line, std::string_view key) {
  const auto found = std::ranges::find(line.settings, key, &Settings::value_type::first);
  return found == line.settings.end() ? "" : found->second;
}

CaseLine with(CaseLine line, const std::string& key, const std::string& value) {
  std::erase_if(line.settings, [&](const auto& setting) { return setting.first == key; });
  if (!value.empty()) line.settings.emplace_back(key, value);
  return line;
}

Shape shape_of(const CaseLine& line) { return parse_dims(value_of(line, "shape")); }

std::vector<std::size_t> linked_axes(const CaseLine& line, std::size_t axis) {
  const std::size_t rank = shape_of(line).size();
  const bool is_square = takes_matrices(find_signature(line.op));
  if (is_square && axis + 2 >= rank) return {rank - 2, rank - 1};
  return {axis};
}

Candidates fewer_dimensions(const CaseLine& line) {
  const Shape shape = shape_of(line);
  Candidates candidates;
  // One element in a vector is as small as a scalar, and less likely to take a path of its own.
  if (shape.size() < 2) return candidates;
  if (element_count(shape) > 0) {
    candidates.push_back(with_shapes(line, [](Shape& each) { each = {1}; }));
  }
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0) continue;
    const auto drop = [&](Shape& each) { each.erase(each.begin() + axis); };
    candidates.push_back(renumber_axes(with_shapes(line, drop), axis));
  }
  for (std::size_t axis = 0; axis + 1 < shape.size(); ++axis) {
    const auto merge = [&](Shape& each) {
      each[axis + 1] *= each[axis];
      each.erase(each.begin() + axis);
    };
    candidates.push_back(renumber_axes(with_shapes(line, merge), axis));
  }
  return candidates;
}

CaseLine with_length(const CaseLine& line, std::size_t axis, std::int64_t length) {
  const std::int64_t before = shape_of(line)[axis];
  return with_shapes(line, [&](Shape& each) {
    for (const std::size_t linked : linked_axes(line, axis)) {
      if (each[linked] == before) each[linked] = length;
    }
  });
}

Candidates shorter_dimension(const CaseLine& line, std::size_t axis) {
  Candidates candidates;
  for (const std::int64_t size : sizes_below(shape_of(line)[axis])) {
    candidates.push_back(with_length(line, axis, size));
  }
  return candidates;
}

Candidates failing_slice(const CaseLine& line, const Verdict& verdict) {
  const std::string key(kSliceKey);
  const std::size_t start = verdict.reason.rfind(key + "=");
  if (start == std::string::npos) return {};
  const std::string rest = verdict.reason.substr(start + key.size() + 1);
  return {with(line, key, rest.substr(0, rest.find(')')))};
}

Candidates plainer_placements(const CaseLine& line) {
  using enum Property;
  return {without_properties(line, dtype, offset), without_properties(line, layout, offset),
          without_properties(line, shard, banks), without_properties(line, strides, offset)};
}

Candidates simpler_setting(const CaseLine& line, const std::string& key) {
  const std::string value = value_of(line, key);
  const std::string_view bare = bare_key(key);
  Candidates candidates;
  if (value.empty() || key == "shape" || key == "outputs") return candidates;
  if (bare == "input") {
    const bool is_matrix = takes_matrices(find_signature(line.op));
    const Family family = InputSource::parse(value, is_matrix).family;
    if (family == Family::literal || family == Family::file) return candidates;
    if (value.find('+') != std::string::npos) {
      return {with(line, key, ""), with(line, key, value.substr(0, value.rfind('+')))};
    }
  }
  // The defaults of these may be larger than what the line has.
  if (bare != "grid" && bare != "banks" && bare != "mesh" && !holds_pairs(line, key)) {
    candidates.push_back(with(line, key, ""));
  }
  if (std::ranges::count(kSizeKeys, bare) > 0) add_smaller_sizes(line, key, candidates);
  if (holds_pairs(line, key)) add_fewer_pairs(line, key, candidates);
  if (bare == "dtype" && is_block_float(parse_dtype(value)))
    candidates.push_back(with(line, key, "bf16"));
  if (bare == "shard" && (value == "block" || value == "matrix")) {
    candidates.insert(candidates.end(), {with(line, key, "height"), with(line, key, "width")});
  }
  return candidates;
}

Candidates fewer_outputs(const CaseLine& line) {
  std::vector<std::string> wanted;
  const Case subject = parse_case(line.to_string());
  for (const std::optional<Operand>& output : subject.outputs) {
    if (output) wanted.push_back(output->name);
  }
  Candidates candidates;
  if (wanted.size() < 2) return candidates;
  for (const std::string& name : wanted) candidates.push_back(with(line, "outputs", name));
  for (const std::string& name : wanted) {
    std::vector<std::string> others = wanted;
    std::erase(others, name);
    candidates.push_back(with(line, "outputs", fmt::format("{}", fmt::join(others, "+"))));
  }
  return candidates;
}

}  // namespace opsweep::shrinking
