#include "ops/eigh/signatures.h"

namespace opsweep::eigh {

Signature make_signature(bool with_vectors) {
  using enum AttributeType;
  Signature signature{
      .name = with_vectors ? "eigh" : "eigvalsh",
      .summary = with_vectors ? "eigenvalues and eigenvectors of symmetric or Hermitian matrices"
                              : "eigenvalues of symmetric or Hermitian matrices",
      .inputs = {{.name = "a",
                  .source = "gaussian",
                  .summary = "Hermitian matrices, of which uplo names the triangle to read"}},
      .outputs = {{.name = "w", .dtype = DTypeRule::real, .is_reshaped = true}},
      .attributes = {{"uplo", choice, "L", {"L", "U"}}, {"first", size}, {"last", size}},
      .dtypes = {DType::f32, DType::f64, DType::c64, DType::c128},
      .input_keys = {{.name = "scale", .default_value = "1", .is_number = true, .cause_bits = 1},
                     {.name = "unread", .default_value = "given"},
                     {.name = "non_finite", .default_value = "none", .cause_bits = 1},
                     {.name = "at",
                      .default_value = "last_subdiagonal",
                      .needs = "non_finite",
                      .cause_bits = 3}}};
  if (with_vectors) {
    signature.outputs.push_back({.name = "v", .dtype = DTypeRule::same, .is_reshaped = true});
  }
  signature.allow_in_place();
  return signature;
}

Arguments::Arguments(const Call& call)
    : a(call.inputs.at(0).value()),
      w(call.outputs.at(0)),
      v(call.outputs.size() > 1 ? call.outputs[1] : std::nullopt),
      batch(element_count({a.shape().begin(), a.shape().end() - 2})),
      n(a.shape().back()),
      lower(call.attributes.at("uplo") == AttributeValue("L")),
      first(static_cast<std::int64_t>(number_or(call.attributes, "first", 0))),
      last(static_cast<std::int64_t>(number_or(call.attributes, "last", static_cast<double>(n)))) {}

}  // namespace opsweep::eigh
