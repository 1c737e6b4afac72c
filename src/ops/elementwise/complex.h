#pragma once

#include <array>
#include <complex>
#include <cstdint>
#include <string_view>
#include <vector>

#include "judge/judge.h"
#include "ops/problem.h"

/// The elementwise functions of complex numbers. A gradient is PyTorch's: `grad` times the
/// conjugate of the derivative, of which a real operand takes the real part.
/// docs/operators/elementwise-dtypes.md derives the bounds.
namespace opsweep::elementwise {

using Complex = std::complex<long double>;

/// A true value, and for each part the size against which its rounding errors are measured.
struct ComplexTruth {
  enum class Form : std::uint8_t {
    selected,   ///< each part is copied, and must be exact
    separate,   ///< each part has a formula of its own, and the infinities that IEEE 754 gives it
    mixed,      ///< one part that is not finite may spread to the other
    singular,   ///< the textbook formula meets 0 / 0
    undefined,  ///< outside the domain
  };

  Complex value;
  /// As in a ReferenceValue.
  Complex textbook_terms;
  Complex stable_terms;
  Form form = Form::mixed;
};

struct ComplexRule {
  /// `grad`, if there is one, and then the operands. A real one has no imaginary part.
  using Inputs = std::array<Complex, 3>;
  /// One truth for each output.
  std::array<ComplexTruth, 2> (*formula)(const Inputs&);
  /// How the forward result's dtype follows from the operands'.
  DTypeRule result = DTypeRule::same;
  /// The ULPs that the standard profile allows.
  int budget = 16;

  /// Adds its dtypes to the signature of a function that takes real numbers too.
  void widen(Signature& signature) const;
};

/// Null for an operator that takes no complex numbers.
const ComplexRule* find_complex_rule(std::string_view op);

/// Of real, imag, angle, conj and polar, and of their gradients.
std::vector<Signature> complex_signatures();

/// Throws InvalidError if there is no such call. `result` is the forward function's dtype.
void check_complex_call(const Signature& signature, const GivenOperands& given,
                        const Attributes& values, DType result);

void expect_complex(const ComplexRule& rule, const Call& call, Judge& judge);
/// As c128, or as f64 for a real output.
Tensor complex_reference(const ComplexRule& rule, const Call& call, std::size_t output);

}  // namespace opsweep::elementwise
