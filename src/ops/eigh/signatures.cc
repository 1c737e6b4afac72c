#include "ops/eigh/signatures.h"

#include <fmt/format.h>

namespace opsweep::eigh {
namespace {

double number_or(const Attributes& values, std::string_view name, double fallback) {
  return values.contains(name) ? number(values, name) : fallback;
}

std::int64_t first_of(const Attributes& values) {
  return static_cast<std::int64_t>(number_or(values, "first", 0));
}

std::int64_t last_of(const Shape& shape, const Attributes& values) {
  return static_cast<std::int64_t>(number_or(values, "last", static_cast<double>(shape.back())));
}

void simplify(Attributes& values) {
  if (number_or(values, "first", 0) == 0) values.erase("first");
}

std::optional<std::string> broken_shape_rule(const Shape& shape, const Attributes& values,
                                             const OptionSet& /*options*/) {
  if (shape.size() < 2 || shape.back() != shape[shape.size() - 2]) {
    return fmt::format("a must hold square matrices in its last two dimensions, but has shape {}",
                       format_dims(shape));
  }
  const auto n = static_cast<double>(shape.back());
  const double first = number_or(values, "first", 0);
  const double last = number_or(values, "last", n);
  if (0 <= first && first <= last && last <= n) return std::nullopt;
  return fmt::format("first={} and last={} must satisfy 0 <= first <= last <= {}", first, last, n);
}

Shape shape_of_vectors(const Shape& shape, const Attributes& values) {
  Shape vectors = shape;
  vectors.back() = last_of(shape, values) - first_of(values);
  return vectors;
}

Shape shape_of_values(const Shape& shape, const Attributes& values) {
  Shape result = shape_of_vectors(shape, values);
  result.erase(result.end() - 2);
  return result;
}

}  // namespace

Signature make_signature(bool with_vectors) {
  Signature signature{
      .name = with_vectors ? "eigh" : "eigvalsh",
      .summary = with_vectors ? "eigenvalues and eigenvectors of symmetric or Hermitian matrices"
                              : "eigenvalues of symmetric or Hermitian matrices",
      .inputs = {{.name = "a", .source = "gaussian", .triangle = "uplo"}},
      .outputs = {{.name = "w", .shape = shape_of_values, .dtype = real_type}},
      .attributes = {{"uplo", "L", {"L", "U"}},
                     {.name = "first", .is_integer = true},
                     {.name = "last", .is_integer = true}},
      .simplify = simplify,
      .broken_shape_rule = broken_shape_rule,
      .dtypes = {DType::f32, DType::f64, DType::c64, DType::c128},
      .default_shape = {8, 8}};
  if (with_vectors) {
    signature.outputs.push_back(
        {.name = "v", .shape = shape_of_vectors, .dtype = [](DType dtype) { return dtype; }});
  }
  return signature;
}

bool is_eigh(const Signature& signature) {
  return signature.name == "eigh" || signature.name == "eigvalsh";
}

Problem::Problem(const Call& call)
    : a(call.inputs.at(0).value()),
      w(call.outputs.at(0)),
      v(call.outputs.size() > 1 ? call.outputs[1] : std::nullopt),
      batch(element_count({a.shape().begin(), a.shape().end() - 2})),
      n(a.shape().back()),
      lower(call.attributes.at("uplo") == AttributeValue("L")),
      first(first_of(call.attributes)),
      last(last_of(a.shape(), call.attributes)) {}

}  // namespace opsweep::eigh
