#include "triage/facts.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>

#include "opsweep/mesh.h"
#include "support/integers.h"
#include "support/text.h"
#include "sweep/case_line.h"
#include "sweep/matrix_inputs.h"
#include "sweep/npy.h"

namespace opsweep {
namespace {

using Count = std::optional<std::int64_t>;

struct DerivedNumber {
  std::string_view name;
  std::string_view meaning;
  Count (*of)(const Geometry&);
};

template <std::size_t kIndex>
Count dimension(const Geometry& g) {
  return kIndex < g.shape().size() ? Count(g.shape()[kIndex]) : std::nullopt;
}

std::int64_t product_before_last(const Shape& shape, std::ptrdiff_t dropped) {
  return element_count({shape.begin(), shape.end() - std::min(std::ssize(shape), dropped)});
}

Count if_sharded(const Geometry& g, std::int64_t value) {
  return g.placement().is_sharded() ? Count(value) : std::nullopt;
}

Count count_shards(const Geometry& g) {
  if (!g.placement().is_sharded()) return std::nullopt;
  return divide_up(g.folded().height, g.shard_shape().height) *
         divide_up(g.folded().width, g.shard_shape().width);
}

Count count_tiles(const Geometry& g) {
  return g.is_tiled() ? Count(g.folded().height * g.folded().width / kTileElements) : std::nullopt;
}

Count count_pages(const Geometry& g) {
  if (g.placement().sharding != Sharding::interleaved) return std::nullopt;
  return g.is_tiled() ? count_tiles(g) : g.folded().height;
}

Count least_stride(const Geometry& g) {
  Count least;
  for (std::size_t d = 0; d < g.strides().size(); ++d) {
    if (g.shape()[d] > 1) least = std::min(least.value_or(INT64_MAX), g.strides()[d]);
  }
  return least;
}

// clang-format off
constexpr DerivedNumber kDerivedNumbers[]{
    {"elements", "the number of elements, without padding",
     [](const Geometry& g) -> Count { return g.size(); }},
    {"rank", "the number of dimensions",
     [](const Geometry& g) -> Count { return std::ssize(g.shape()); }},
    {"width", "the last dimension", [](const Geometry& g) -> Count { return g.matrix().width; }},
    {"height", "the dimension before the last",
     [](const Geometry& g) -> Count { return g.matrix().height; }},
    {"batch", "the product of all dimensions but the last two",
     [](const Geometry& g) -> Count { return product_before_last(g.shape(), 2); }},
    {"logical_height", "the product of all dimensions but the last",
     [](const Geometry& g) -> Count { return product_before_last(g.shape(), 1); }},
    {"padded_height", "logical_height, with each matrix padded to whole tiles if it is tiled",
     [](const Geometry& g) -> Count { return g.folded().height; }},
    {"dim0", "the first dimension", dimension<0>},
    {"dim1", "the second dimension", dimension<1>},
    {"dim2", "the third dimension", dimension<2>},
    {"dim3", "the fourth dimension", dimension<3>},
    {"largest_dim", "the largest dimension",
     [](const Geometry& g) -> Count { return g.shape().empty() ? 1 : std::ranges::max(g.shape()); }},
    {"unit_dims", "how many dimensions have size 1",
     [](const Geometry& g) -> Count { return std::ranges::count(g.shape(), 1); }},
    {"bytes", "the size of the elements, without padding or shared exponents",
     [](const Geometry& g) -> Count { return divide_up(g.size() * element_bits(g.dtype()), 8); }},
    {"row_bytes", "the size of the last dimension in bytes",
     [](const Geometry& g) -> Count {
       return divide_up(g.matrix().width * element_bits(g.dtype()), 8);
     }},
    {"bits", "the size of one element",
     [](const Geometry& g) -> Count { return element_bits(g.dtype()); }},
    {"least_stride", "the lowest stride of a dimension longer than 1, with its sign", least_stride},
    {"tiles", "the number of tiles", count_tiles},
    {"pages", "the number of rows or tiles that are dealt over the banks", count_pages},
    {"cores", "the number of cores in the grid",
     [](const Geometry& g) { return if_sharded(g, static_cast<std::int64_t>(g.buffer_count())); }},
    {"grid_x", "the cores across the grid",
     [](const Geometry& g) { return if_sharded(g, g.placement().grid.x); }},
    {"grid_y", "the cores down the grid",
     [](const Geometry& g) { return if_sharded(g, g.placement().grid.y); }},
    {"shards", "the number of shards", count_shards},
    {"shard_height", "the rows of a whole shard",
     [](const Geometry& g) { return if_sharded(g, g.shard_shape().height); }},
    {"shard_width", "the columns of a whole shard",
     [](const Geometry& g) { return if_sharded(g, g.shard_shape().width); }},
};
// clang-format on

// They follow the numbers in operand_facts().
enum class DerivedWord : std::uint8_t { contiguous, placement, present };
constexpr std::size_t kFirstWord = kPropertyKeys.size() + std::size(kDerivedNumbers);

constexpr bool is_numeric(Property property) {
  return property == Property::banks || property == Property::offset ||
         (property >= Property::low && property <= Property::scale);
}

FactValue yes_or_no(bool holds) { return {holds ? "yes" : "no"}; }
FactValue counted(std::int64_t count) { return {.number = static_cast<double>(count)}; }
FactValue written_number(const std::string& word) { return {word, parse_real(word)}; }

// About the size of the largest entry, so that named scales can be ordered among factors.
double size_of_scale(NamedScale scale, const Geometry& geometry) {
  const FloatFormat format = float_format(geometry.dtype());
  const auto n = static_cast<double>(std::max<std::int64_t>(geometry.matrix().width, 1));
  const double factor = scale_factor(scale, format, n);
  return scale == NamedScale::huge ? factor / n : factor;
}

FactValue value_of_key(Property property, const std::string& word, const Operand& operand) {
  const std::optional<NamedScale>& named = operand.source.finish.named_scale;
  if (property == Property::scale && named) {
    return {word, parse_real(fmt::format("{:.1e}", size_of_scale(*named, operand.geometry)))};
  }
  return is_numeric(property) ? written_number(word) : FactValue{word};
}

FactValue value_of_attribute(const Signature& signature, const Attribute& attribute,
                             const Attributes& values) {
  const auto found = values.find(attribute.name);
  if (found != values.end()) {
    const std::string word = to_string(found->second);
    return std::holds_alternative<double>(found->second) ? written_number(word) : FactValue{word};
  }
  if (!attribute.choices.empty()) return {attribute.choices.front()};
  return {std::ranges::count(signature.inputs, attribute.name, &Input::name) > 0 ? "tensor"
                                                                                 : "unset"};
}

// A canonical line says its shape and dtypes, so only the values would come from a file.
Case without_files(CaseLine line) {
  for (auto& [key, value] : line.settings) {
    if (is_npy_path(value)) value = "0";
  }
  return make_case(find_operator(line.op), line.settings);
}

}  // namespace

std::string FactValue::to_string() const { return word.empty() ? fmt::format("{}", number) : word; }

bool FactValue::operator==(const FactValue& other) const {
  return word.empty() || other.word.empty() ? number == other.number : word == other.word;
}

std::string Fact::to_string() const { return operand.empty() ? name : operand + "." + name; }

std::span<const OperandFact> operand_facts() {
  static const std::vector<OperandFact> facts = [] {
    std::vector<OperandFact> all;
    all.reserve(kFirstWord);
    for (std::size_t p = 0; p < kPropertyKeys.size(); ++p) {
      all.push_back({kPropertyKeys.at(p), is_numeric(static_cast<Property>(p))});
    }
    for (const DerivedNumber& fact : kDerivedNumbers)
      all.push_back({fact.name, true, fact.meaning});
    all.push_back({"contiguous", false, "whether a row-major tensor in one buffer is dense"});
    all.push_back({"placement", false, "the layout, shards and strides together"});
    all.push_back({"present", false, "whether the case has this operand as a tensor"});
    return all;
  }();
  return facts;
}

std::span<const OperandFact> whole_case_facts() {
  static constexpr OperandFact kFacts[]{
      {"op", false, ""},
      {"case", false, "the whole canonical line"},
      {"reduction", true, "the elements that share one parameter, or one of a broadcast operand"},
      {"mesh_size", true, "the number of ranks in the mesh"},
      {"group_size", true, "the number of ranks that communicate with each other"},
      {"dim_size", true, "the size of the dimension that dim, or else concat_dim, names"},
      {"dims_after", true, "how many dimensions follow that one"},
  };
  return kFacts;
}

bool OperandView::is_in(std::string_view name_or_group) const {
  return name_or_group == name || name_or_group == kAnyOperand ||
         name_or_group == (is_input ? kAllInputs : kAllOutputs) ||
         (is_parameter && name_or_group == kAllParameters);
}

std::optional<FactValue> OperandView::fact(std::size_t index) const {
  const auto is = [&](DerivedWord word) {
    return index == kFirstWord + static_cast<std::size_t>(word);
  };
  if (is(DerivedWord::present)) return yes_or_no(operand != nullptr);
  if (operand == nullptr) return std::nullopt;
  const Geometry& geometry = operand->geometry;
  if (is(DerivedWord::placement)) return FactValue{to_string(geometry.placement())};
  if (is(DerivedWord::contiguous)) {
    if (!geometry.placement().is_strided()) return std::nullopt;
    return yes_or_no(geometry.is_contiguous());
  }
  if (index >= kPropertyKeys.size()) {
    const Count count = kDerivedNumbers[index - kPropertyKeys.size()].of(geometry);
    return count ? std::optional(counted(*count)) : std::nullopt;
  }
  const std::string& word = properties->at(index);
  if (word.empty()) return std::nullopt;
  return value_of_key(static_cast<Property>(index), word, *operand);
}

CaseFacts::CaseFacts(std::string_view line) {
  const CaseLine words = CaseLine::parse(line);
  case_ = without_files(words);
  whole_ = {{"op", {case_.op->name()}}, {"case", {std::string(line)}}};
  if (!is_valid()) return;
  const SettingMap settings(words.settings.begin(), words.settings.end());
  add_operands(settings);
  add_keys(settings);
  add_reduction();
  if (case_.ranks > 0) add_mesh();
}

void CaseFacts::add_operands(const SettingMap& settings) {
  const Signature& signature = case_.op->signature();
  const auto blank = [](const std::optional<Operand>& operand) {
    return operand ? std::optional(Properties{}) : std::nullopt;
  };
  std::ranges::transform(case_.inputs, std::back_inserter(properties_.inputs), blank);
  std::ranges::transform(case_.outputs, std::back_inserter(properties_.outputs), blank);
  resolve_operands(signature, parse_dims(settings.at("shape")), settings, properties_);

  const auto add = [&](OperandView view, const std::optional<Operand>& operand,
                       const std::optional<Properties>& properties) {
    if (operand) view.operand = &*operand;
    if (operand) view.properties = &*properties;
    operands_.push_back(view);
  };
  for (std::size_t i = 0; i < signature.inputs.size(); ++i) {
    const Input& input = signature.inputs[i];
    add({input.name, true, has_parameter_shape(input.role)}, case_.inputs[i],
        properties_.inputs[i]);
  }
  for (std::size_t i = 0; i < signature.outputs.size(); ++i) {
    add({signature.outputs[i].name}, case_.outputs[i], properties_.outputs[i]);
  }
  lead_ = signature.lead();
}

void CaseFacts::add_keys(const SettingMap& settings) {
  const Signature& signature = case_.op->signature();
  std::string outputs;
  for (const std::optional<Operand>& output : case_.outputs) {
    if (output) outputs += (outputs.empty() ? "" : "+") + output->name;
  }
  whole_.insert(whole_.end(), {{"shape", {settings.at("shape")}},
                               {"outputs", {outputs}},
                               {"padding", {case_.zero_padding ? "zero" : "poison"}},
                               {"seed", written_number(std::to_string(case_.seed))},
                               {"warmups", written_number(std::to_string(case_.warmups))},
                               {"repeat", written_number(std::to_string(case_.repeat))}});
  if (const auto slice = settings.find(kSliceKey); slice != settings.end()) {
    whole_.emplace_back(kSliceKey, FactValue{slice->second});
  }
  for (const Attribute& attribute : signature.attributes) {
    whole_.emplace_back(attribute.name, value_of_attribute(signature, attribute, case_.attributes));
  }
  for (const std::string& option : signature.options()) {
    whole_.emplace_back(option, yes_or_no(settings.contains(option)));
  }
}

void CaseFacts::add_mesh() {
  const Attributes& values = case_.attributes;
  const Mesh mesh(integers(values, "mesh"));
  ClusterAxis axis;
  if (values.contains("cluster_axis"))
    axis = static_cast<std::size_t>(number(values, "cluster_axis"));
  whole_.emplace_back("mesh_size", counted(mesh.size()));
  whole_.emplace_back("group_size", counted(mesh.group_size(axis)));

  const std::string_view key = values.contains("dim") ? "dim" : "concat_dim";
  if (!values.contains(key)) return;
  const Shape& shape = lead().operand->geometry.shape();
  auto dim = static_cast<std::int64_t>(number(values, key));
  if (dim < 0) dim += std::ssize(shape);
  if (dim < 0 || dim >= std::ssize(shape)) return;
  whole_.emplace_back("dim_size", counted(shape[dim]));
  whole_.emplace_back("dims_after", counted(std::ssize(shape) - 1 - dim));
}

void CaseFacts::add_reduction() {
  if (case_.op->signature().broadcasts) {
    const std::int64_t whole = element_count(parse_dims(of({"", "shape"}).at(0).word));
    std::int64_t most = 1;
    for (const std::optional<Operand>& input : case_.inputs) {
      if (input && whole > 0) most = std::max(most, whole / input->geometry.size());
    }
    whole_.emplace_back("reduction", counted(most));
  }
  const auto parameter = std::ranges::find_if(operands_, [](const OperandView& view) {
    return view.is_parameter && view.operand != nullptr && view.operand->geometry.size() > 0;
  });
  if (parameter != operands_.end()) {
    whole_.emplace_back("reduction", counted(lead().operand->geometry.size() /
                                             parameter->operand->geometry.size()));
  }
}

std::vector<FactValue> CaseFacts::of(const Fact& fact) const {
  if (fact.operand.empty()) {
    const auto found = std::ranges::find(whole_, fact.name, &decltype(whole_)::value_type::first);
    if (found != whole_.end()) return {found->second};
  }
  const std::span<const OperandFact> facts = operand_facts();
  const std::size_t index = std::ranges::find(facts, fact.name, &OperandFact::name) - facts.begin();
  std::vector<FactValue> values;
  if (index == facts.size()) return values;
  for (const OperandView& view : operands_) {
    if (fact.operand.empty() ? &view != &lead() : !view.is_in(fact.operand)) continue;
    if (std::optional<FactValue> value = view.fact(index)) values.push_back(std::move(*value));
  }
  return values;
}

}  // namespace opsweep
