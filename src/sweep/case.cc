#include "sweep/case.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "support/text.h"
#include "sweep/case_line.h"
#include "sweep/npy.h"
#include "sweep/operand_settings.h"
#include "sweep/rank_values.h"
#include "sweep/stride_patterns.h"
#include "tensor/broadcast.h"
#include "tensor/plain_elements.h"

namespace opsweep {
namespace {

Placement placement_of(const Properties& operand, const Shape& shape) {
  Placement placement{.layout = parse_layout(operand.of(Property::layout)),
                      .sharding = parse_sharding(operand.of(Property::shard)),
                      .strides = strides_of(operand.of(Property::strides), shape)};
  if (placement.sharding == Sharding::interleaved) {
    placement.banks = parse_integer(operand.of(Property::banks));
  }
  if (!placement.is_sharded()) return placement;
  const Shape grid = parse_dims(operand.of(Property::grid));
  placement.grid = {grid[0], grid[1]};
  placement.orientation = parse_orientation(operand.of(Property::orientation));
  if (operand.of(Property::shard_shape) != "derived") {
    const Shape shard = parse_dims(operand.of(Property::shard_shape));
    placement.shard_shape = Extent{shard[0], shard[1]};
  }
  return placement;
}

MatrixFinish finish_of(const Properties& operand) {
  MatrixFinish finish;
  finish.set_scale(operand.of(Property::scale));
  finish.set_unread(operand.of(Property::unread));
  finish.set_non_finite(operand.of(Property::non_finite));
  if (finish.non_finite) finish.set_spot(operand.of(Property::at));
  return finish;
}

void check_bools(const std::string& path) {
  const NpySummary values = summarize_npy(path, 0);
  if (values.ones == values.nonzero) return;
  throw InvalidError(fmt::format("{} holds {} values other than 0 and 1, but the case has bool",
                                 path, values.nonzero - values.ones));
}

// Rounding may change a value a little. It may not make one infinite, or most of the input zero.
void check_range(const std::string& path, DType stored, DType dtype) {
  if (is_integral(stored)) return;
  if (dtype == DType::boolean) return check_bools(path);
  const FloatFormat format = float_format(dtype);
  if (float_format(stored).max_finite <= format.max_finite) return;
  const NpySummary values = summarize_npy(path, format.ulp(0) / 2);
  // Narrower types are reached by way of f32.
  if (std::isinf(format.round(float_format(DType::f32).round(values.largest)))) {
    throw InvalidError(
        fmt::format("the largest value of {} is {} at [{}], which {} would make infinite", path,
                    values.largest, fmt::join(values.largest_index, ","), to_string(dtype)));
  }
  if (values.negligible <= values.nonzero / 2) return;
  throw InvalidError(fmt::format("{} would make zero of {} of the {} nonzero values of {}",
                                 to_string(dtype), values.negligible, values.nonzero, path));
}

void check_file(const std::string& path, const Shape& shape, DType dtype) {
  const NpyHeader stored = read_npy_header(path);
  if (is_complex(stored.dtype) && !is_complex(dtype)) {
    throw InvalidError(
        fmt::format("{} holds complex numbers, but the case has {}", path, to_string(dtype)));
  }
  const auto is_integer = [](DType each) { return is_integral(each) && each != DType::boolean; };
  if (stored.dtype != dtype && (is_integer(stored.dtype) || is_integer(dtype))) {
    throw InvalidError(fmt::format("{} holds {}, but the case has {}; integers are not converted",
                                   path, to_string(stored.dtype), to_string(dtype)));
  }
  if (stored.shape != shape) {
    throw InvalidError(fmt::format("{} has shape {}, but the case has {}", path,
                                   format_dims(stored.shape), format_dims(shape)));
  }
  check_range(path, stored.dtype, dtype);
}

void check_literals(const InputSource& source, DType dtype) {
  if (source.family != Family::literal || is_integral(dtype)) return;
  const FloatFormat format = float_format(dtype);
  for (const std::complex<double> value : source.exact_literals(dtype)) {
    for (const double part : {value.real(), value.imag()}) {
      if (!std::isfinite(part) || std::isfinite(format.round(part))) continue;
      throw InvalidError(fmt::format("{} would make the input {} infinite; write inf or max",
                                     to_string(dtype), part));
    }
  }
}

InputSource source_of(const Properties& operand, const Shape& shape) {
  const bool is_matrix = !operand.of(Property::scale).empty();
  InputSource source = InputSource::parse(operand.of(Property::input), is_matrix);
  if (is_matrix) source.finish = finish_of(operand);
  if (!is_complex(parse_dtype(operand.of(Property::dtype))) &&
      std::ranges::any_of(source.literals,
                          [](const std::string& text) { return text.ends_with('i'); })) {
    throw InvalidError(fmt::format("the input holds complex numbers, but the case has {}",
                                   operand.of(Property::dtype)));
  }
  check_literals(source, parse_dtype(operand.of(Property::dtype)));
  if (source.family == Family::file) {
    check_file(source.path, shape, parse_dtype(operand.of(Property::dtype)));
  }
  const double largest = float_format(DType::f32).max_finite;
  if (!operand.of(Property::mean).empty()) {
    source.mean = parse_real(operand.of(Property::mean));
    source.deviation = parse_real(operand.of(Property::std));
    if (!(std::abs(source.mean) <= largest && source.deviation >= 0 &&
          source.deviation <= largest)) {
      throw InvalidError("mean and std must be finite in f32, and std not negative");
    }
  }
  if (source.family != Family::uniform) return source;
  source.low = parse_real(operand.of(Property::low));
  source.high = parse_real(operand.of(Property::high));
  if (!(-largest <= source.low && source.low <= source.high && source.high <= largest)) {
    throw InvalidError(fmt::format("low={} high={} is not a rising range of finite f32 values",
                                   source.low, source.high));
  }
  return source;
}

Operand make_operand(const std::string& name, const Properties& properties, const Shape& shape) {
  try {
    const std::string& offset = properties.of(Property::offset);
    const bool is_input = !properties.of(Property::input).empty();
    return {name,
            Geometry(shape, parse_dtype(properties.of(Property::dtype)),
                     placement_of(properties, shape)),
            offset.empty() ? 0 : parse_integer(offset),
            is_input ? source_of(properties, shape) : InputSource{}};
  } catch (const InvalidError& error) {
    throw InvalidError(fmt::format("{}: {}", name, error.what()));
  }
}

class CaseBuilder {
 public:
  CaseBuilder(const Operator& op, const Settings& typed)
      : signature_(op.signature()), case_{.op = &op} {
    for (const auto& [typed_key, typed_value] : typed) {
      const auto [key, value] = normalise(signature_, typed_key, typed_value);
      const auto [entry, is_new] = settings_.emplace(key, value);
      if (entry->second != value) {
        throw Error(fmt::format("{} is given twice, as {} and as {}", key, entry->second, value));
      }
    }
  }

  Case build() && {
    read_shape();
    read_attributes();
    choose_operands();
    drop_idle_shapes();
    resolve_operands(signature_, shape_, settings_, operands_);
    case_.seed = static_cast<std::uint64_t>(parse_integer(take("seed", "0")));
    case_.zero_padding = take("padding", "poison") == "zero";
    case_.warmups = parse_integer(take("warmups", "0"));
    case_.repeat = parse_integer(take("repeat", "1"));
    const Slice slice = Slice::parse(take(std::string(kSliceKey), "1/1"));
    write_line();
    try {
      make_operands();
      case_.calls = exhaustive_calls(case_, slice);
    } catch (const InvalidError& error) {
      case_.invalid = error.what();
    }
    return std::move(case_);
  }

 private:
  // A setting's value, which the line ends with unless it is the default.
  std::string take(const std::string& key, const std::string& fallback) {
    const auto found = settings_.find(key);
    if (found == settings_.end() || found->second == fallback) return fallback;
    last_settings_.emplace_back(*found);
    return found->second;
  }

  [[nodiscard]] std::optional<Shape> shape_of_file(const std::string& key) const {
    const auto source = settings_.find(key);
    if (source == settings_.end() || !is_npy_path(source->second)) return std::nullopt;
    return read_npy_header(source->second).shape;
  }

  // The shapes of their own, given or from a file, that inputs have. Together they make the call's.
  std::optional<Shape> read_own_shapes() {
    std::optional<Shape> whole;
    for (const Input& input : signature_.inputs) {
      if (!signature_.may_broadcast(input)) continue;
      if (const auto shape = shape_of_file(input.name + ".input")) {
        settings_.emplace(input.name + ".shape", format_dims(*shape));
      }
      const auto own = settings_.find(input.name + ".shape");
      if (own == settings_.end()) continue;
      const Shape shape = parse_dims(own->second);
      whole = broadcast_shape(whole.value_or(Shape()), shape).value_or(shape);
    }
    return whole;
  }

  void drop_idle_shapes() {
    for (std::size_t i = 0; i < signature_.inputs.size() && signature_.broadcasts; ++i) {
      if (!operands_.inputs[i] || shape_of(i) == shape_) {
        settings_.erase(signature_.inputs[i].name + ".shape");
      }
    }
  }

  [[nodiscard]] Shape shape_of(std::size_t input) const {
    const auto own = settings_.find(signature_.inputs[input].name + ".shape");
    return own != settings_.end() ? parse_dims(own->second)
                                  : signature_.shape_of(input, shape_, case_.attributes);
  }

  void check_broadcast() const {
    std::vector<std::optional<Shape>> shapes(signature_.inputs.size());
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      if (operands_.inputs[i]) shapes[i] = shape_of(i);
    }
    if (const Shape whole = signature_.call_shape(shapes); whole != shape_) {
      throw InvalidError(fmt::format("{}: the inputs broadcast to {}, but shape is {}",
                                     signature_.name, format_dims(whole), format_dims(shape_)));
    }
  }

  void read_shape() {
    const std::optional<Shape> of_inputs = read_own_shapes();
    if (settings_.contains("shape")) {
      shape_ = parse_dims(settings_.at("shape"));
      return;
    }
    // A gradient has the whole shape, whatever the other operands broadcast to.
    for (const Input& input : signature_.inputs) {
      if (has_parameter_shape(input.role) || signature_.may_broadcast(input)) continue;
      if (const auto shape = shape_of_file(input.name + ".input")) {
        shape_ = *shape;
        return;
      }
    }
    shape_ = of_inputs ? *of_inputs : shape_of_file("input").value_or(signature_.default_shape);
  }

  void read_attributes() {
    for (const Attribute& attribute : signature_.attributes) {
      const auto found = settings_.find(attribute.name);
      if (found == settings_.end()) continue;
      if (found->second == "tensor" && is_option(attribute.name)) tensors_.insert(attribute.name);
      const bool is_unset =
          found->second == kUnset && signature_.is_elementwise && !attribute.default_value;
      if (found->second == "tensor" || is_unset) continue;
      const bool is_number = attribute.choices.empty() && attribute.list == ListForm::none;
      case_.attributes[attribute.name] =
          is_number ? AttributeValue(parse_real(found->second)) : AttributeValue(found->second);
    }
    case_.attributes = signature_.with_defaults(case_.attributes, shape_);
    for (const std::string& option : signature_.options()) {
      if (settings_.contains(option) && settings_.at(option) == "yes") options_.insert(option);
    }
    for (const Attribute& attribute : signature_.attributes) {
      if (!is_chosen(attribute.option)) case_.attributes.erase(attribute.name);
    }
  }

  [[nodiscard]] bool is_chosen(const std::string& option) const {
    return option.empty() || options_.contains(option) || tensors_.contains(option) ||
           case_.attributes.contains(option);
  }

  [[nodiscard]] bool is_option(const std::string& name) const {
    return std::ranges::count(signature_.inputs, name, &Input::option) > 0;
  }

  void choose_operands() {
    for (const Input& input : signature_.inputs) {
      operands_.inputs.emplace_back();
      if (is_chosen(input.option) && !case_.attributes.contains(input.name))
        operands_.inputs.back().emplace();
    }
    std::vector<std::string> possible;
    for (const Output& output : signature_.outputs) {
      if (is_chosen(output.option) && operands_.inputs[output.like])
        possible.push_back(output.name);
    }
    const std::string wanted = take("outputs", fmt::format("{}", fmt::join(possible, "+")));
    for (const Output& output : signature_.outputs) {
      operands_.outputs.emplace_back();
      if (std::ranges::count(split(wanted, "+"), output.name) == 0) continue;
      if (!is_chosen(output.option)) {
        case_.invalid = fmt::format("there is no {} without {}=yes", output.name, output.option);
      } else if (!operands_.inputs[output.like]) {
        case_.invalid = signature_.why_absent(operands_.outputs.size() - 1);
      } else {
        operands_.outputs.back().emplace();
      }
    }
  }

  void write_line() {
    CaseLine line{signature_.name, canonical_settings(signature_, shape_, operands_)};
    Settings attributes;
    for (const std::string& option : options_) attributes.emplace_back(option, "yes");
    for (const Attribute& attribute : signature_.attributes) {
      const auto found = case_.attributes.find(attribute.name);
      if (tensors_.contains(attribute.name)) attributes.emplace_back(attribute.name, "tensor");
      if (found == case_.attributes.end()) continue;
      attributes.emplace_back(attribute.name, to_string(found->second));
    }
    Settings& settings = line.settings;
    settings.insert(std::ranges::find(settings, "input", &Settings::value_type::first),
                    attributes.begin(), attributes.end());
    Settings shapes{{"shape", format_dims(shape_)}};
    for (const Input& input : signature_.inputs) {
      const auto own = settings_.find(input.name + ".shape");
      if (own != settings_.end()) shapes.emplace_back(*own);
    }
    settings.insert(settings.begin(), shapes.begin(), shapes.end());
    settings.insert(settings.end(), last_settings_.begin(), last_settings_.end());
    case_.line = line.to_string();
  }

  void make_operands() {
    signature_.check_attributes(case_.attributes);
    signature_.check_shape(shape_, case_.attributes, options_);
    if (signature_.broadcasts) check_broadcast();
    for (std::size_t i = 0; i < signature_.inputs.size(); ++i) {
      std::optional<Operand>& operand = case_.inputs.emplace_back();
      const Input& input = signature_.inputs[i];
      if (const auto& properties = operands_.inputs[i]) {
        operand = make_operand(input.name, *properties, shape_of(i));
        check_family(input, operand->source.family);
        signature_.check_dtype(input.name, input.role, operand->geometry.dtype());
        signature_.check_dtype_rule(operand->geometry.dtype(), case_.attributes);
      }
    }
    for (std::size_t i = 0; i < signature_.outputs.size(); ++i) {
      std::optional<Operand>& operand = case_.outputs.emplace_back();
      if (const auto& properties = operands_.outputs[i]) {
        const Output& output = signature_.outputs[i];
        const Operand& like = case_.inputs[output.like].value();
        operand = make_operand(output.name, *properties,
                               signature_.is_summed(output)
                                   ? like.geometry.shape()
                                   : signature_.shape_of_output(i, shape_, case_.attributes));
        signature_.check_output(i, operand->geometry, like.geometry.dtype());
      }
    }
    if (signature_.is_collective) count_ranks();
  }

  void count_ranks() {
    const std::int64_t ranks = element_count(integers(case_.attributes, "mesh"));
    const Operand& x = case_.inputs[0].value();
    for (std::int64_t rank = 1; rank < ranks && x.source.family == Family::file; ++rank) {
      check_file(path_for_rank(x.source.path, rank), shape_, x.geometry.dtype());
    }
    case_.ranks = ranks;
  }

  void check_family(const Input& input, Family family) const {
    if (family == Family::derived && input.role != Role::statistic) {
      throw InvalidError(fmt::format("{} cannot be derived from other inputs", input.name));
    }
    if ((family == Family::traced || family == Family::summands) && !signature_.is_collective) {
      throw InvalidError(fmt::format("{}: input={} is for collectives", input.name,
                                     InputSource{family}.to_string()));
    }
  }

  const Signature& signature_;
  SettingMap settings_;
  Settings last_settings_;
  OptionSet options_;
  // The optional inputs that could be scalars, but are tensors.
  OptionSet tensors_;
  Shape shape_;
  OperandSettings operands_;
  Case case_;
};

}  // namespace

Case make_case(const Operator& op, const Settings& settings) {
  return CaseBuilder(op, settings).build();
}

Case parse_case(std::string_view line) {
  const CaseLine words = CaseLine::parse(line);
  return make_case(find_operator(words.op), words.settings);
}

Call outline_of(const Case& subject) {
  const auto outline = [](const std::vector<std::optional<Operand>>& operands) {
    Operands tensors;
    for (const std::optional<Operand>& operand : operands) {
      std::optional<Tensor>& tensor = tensors.emplace_back();
      if (!operand) continue;
      const Geometry& geometry = operand->geometry;
      tensor.emplace(geometry, std::vector<std::byte*>(geometry.buffer_count()));
    }
    return tensors;
  };
  return {.signature = &subject.op->signature(),
          .inputs = outline(subject.inputs),
          .outputs = outline(subject.outputs),
          .attributes = subject.attributes,
          .rank = 0};
}

}  // namespace opsweep
