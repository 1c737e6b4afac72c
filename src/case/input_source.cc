#include "case/input_source.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <map>
#include <optional>

#include "ops/input_generator.h"
#include "support/text.h"
#include "tensor/npy.h"

namespace opsweep {
namespace {

const NameTable<Distribution>& distribution_names() {
  using enum Distribution;
  static const NameTable<Distribution> table("input distribution",
                                             {{"uniform", uniform},
                                              {"normal", normal},
                                              {"near_one", near_one},
                                              {"moderate", moderate},
                                              {"gradient", gradient},
                                              {"loss_scaled", loss_scaled},
                                              {"wide", wide},
                                              {"fractions", fractions},
                                              {"similar", similar},
                                              {"bits", bits},
                                              {"patterns", patterns},
                                              {"exhaustive", exhaustive},
                                              {"special", special},
                                              {"mask", mask},
                                              {"heavy_tailed", heavy_tailed},
                                              {"positive", positive},
                                              {"channels", channels},
                                              {"hard_channels", hard_channels},
                                              {"extreme_channels", extreme_channels},
                                              {"non_finite_channels", non_finite_channels},
                                              {"indices", indices},
                                              {"derived", derived},
                                              {"traced", traced},
                                              {"summands", summands}});
  return table;
}

std::optional<double> named_value(std::string_view name, const FloatFormat& format) {
  const double sign = name.starts_with('-') ? -1 : 1;
  if (sign < 0) name.remove_prefix(1);
  if (name == "max") return sign * format.max_finite;
  if (name == "subnormal") return sign * format.min_normal * 0.75;
  return std::nullopt;
}

// "2", "1.5-2i" or "1e-3+4e+2i".
std::complex<double> parse_complex(std::string_view text) {
  if (!text.ends_with('i')) return parse_real(text);
  std::size_t sign = text.find_last_of("+-");
  while (sign != std::string_view::npos && sign > 0 && text[sign - 1] == 'e') {
    sign = text.find_last_of("+-", sign - 1);
  }
  if (sign == std::string_view::npos || sign == 0)
    return {0, parse_real(text.substr(0, text.size() - 1))};
  const double size = parse_real(trim(text.substr(sign + 1, text.size() - sign - 2)));
  return {parse_real(trim(text.substr(0, sign))), text[sign] == '-' ? -size : size};
}

std::string normalise_literal(std::string_view text, bool may_be_complex) {
  std::string name = lower_case(text);
  if (named_value(name, float_format(DType::f32))) return name;
  const std::complex<double> value = may_be_complex ? parse_complex(name) : parse_real(name);
  return value.imag() == 0 ? fmt::format("{}", value.real())
                           : fmt::format("{}{:+}i", value.real(), value.imag());
}

// For text that is no number and no family, but ends as the name of a file does.
void check_is_no_other_file(std::string_view text) {
  static const std::map<std::string, std::string_view> formats{
      {".npz", "a NumPy archive"}, {".pt", "a PyTorch file"},
      {".pth", "a PyTorch file"},  {".safetensors", "a safetensors file"},
      {".pkl", "a pickle"},        {".h5", "an HDF5 file"}};
  const std::string ending = lower_case(std::filesystem::path(text).extension().string());
  const auto is_name = [](unsigned char each) { return std::isalnum(each) != 0; };
  if (ending.size() < 3 || std::isalpha(static_cast<unsigned char>(ending[1])) == 0 ||
      !std::all_of(ending.begin() + 1, ending.end(), is_name)) {
    return;
  }
  const auto known = formats.find(ending);
  throw Error(fmt::format(
      "{} is {}, but an input file must be .npy; write the one tensor with numpy.save", text,
      known != formats.end() ? std::string(known->second) : fmt::format("a {} file", ending)));
}

}  // namespace

InputSource InputSource::parse(std::string_view text, const Operator& op) {
  if (is_npy_path(text)) return {.distribution = Distribution::file, .path = std::string(text)};
  if (const auto named = distribution_names().find(text)) return {.distribution = *named};
  const bool may_be_complex =
      std::ranges::any_of(op.signature().dtypes_of(Role::value), is_complex);
  InputSource source{.distribution = Distribution::literal};
  try {
    for (const std::string_view piece : split(trim(text, "[]"), ",")) {
      source.literals.push_back(normalise_literal(piece, may_be_complex));
    }
  } catch (const Error&) {
    check_is_no_other_file(text);
    if (std::isalpha(static_cast<unsigned char>(text.at(0))) == 0) throw;
    if (const InputGenerator* generator = op.generator()) {
      return {.distribution = Distribution::own, .name = generator->spell_input(text)};
    }
    return {.distribution = distribution_names().parse(text)};  // throws, with a suggestion
  }
  return source;
}

std::string InputSource::to_string() const {
  if (distribution == Distribution::file) return path;
  if (distribution == Distribution::own) return name;
  if (distribution != Distribution::literal)
    return std::string(distribution_names().name(distribution));
  return literals.size() == 1 ? literals[0] : fmt::format("[{}]", fmt::join(literals, ","));
}

std::vector<float> InputSource::literal_values(DType dtype) const {
  if (!is_floating(dtype)) dtype = DType::f32;
  const FloatFormat format = float_format(dtype);
  std::vector<float> values;
  for (const std::complex<double> literal : exact_literals(dtype)) {
    const double value = literal.real();
    // Rounded once, here: by way of f32 it would be rounded twice.
    values.push_back(static_cast<float>(is_block_float(dtype) ? value : format.round(value)));
  }
  return values;
}

std::vector<std::complex<double>> InputSource::exact_literals(DType dtype) const {
  std::vector<std::complex<double>> values;
  for (const std::string& literal : literals) {
    const std::optional<double> named = named_value(literal, float_format(dtype));
    values.push_back(named ? *named : parse_complex(literal));
  }
  return values;
}

}  // namespace opsweep
