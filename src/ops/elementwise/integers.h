#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "judge/judge.h"
#include "ops/elementwise/contract.h"
#include "tensor/promotion.h"

/// The elementwise functions on integers and bool, where PyTorch has them.
/// docs/operators/elementwise-dtypes.md has the contract.
namespace opsweep::elementwise {

/// Holds a product of two i64 values.
using Exact = __int128;
/// One element's operands, and then the other attributes, as in a Point.
using ExactPoint = std::array<Exact, Point().size()>;

struct IntegerRule {
  enum class Bools : std::uint8_t {
    refused,
    promoted,  ///< an operand may be bool, but not the result
    kept,
  };

  /// The true result, before it wraps around. Null if the result is never an integer.
  Exact (*exact)(const ExactPoint&) = nullptr;
  Bools bools = Bools::kept;
  /// An attribute that is promoted as an operand is, besides those that stand for one.
  const char* scalar = "";
  /// The operand that may not be zero.
  const char* divisor = "";
  /// If so, the result is an integer only with a `rounding_mode`.
  bool needs_rounding_mode = false;
  /// If so, an integer is taken only beside a floating operand.
  bool needs_a_float = false;
  /// If so, it is a power with a whole exponent, of which that of a bool is i64.
  bool is_square = false;
  /// If so, its scalar may not be negative.
  bool has_exponent = false;
  /// If so, the other operand may not promote the first.
  bool keeps_dtype = false;

  /// Adds its dtypes, and marks the divisor.
  void widen(Signature& signature) const;
  /// Adds what the result's dtype depends on besides the operands.
  void add_scalars(const Attributes& values, Promotion& promotion) const;
  /// Throws InvalidError if there is no such call. It has an integer or bool operand.
  void check(const Signature& signature, const Attributes& values, DType result) const;
};

/// Null for an operator that takes no integers.
const IntegerRule* find_integer_rule(std::string_view op);

// These are for a call with an integer result, whose operands have been promoted.

void expect_integers(const IntegerRule& rule, const Contract& contract, const Call& call,
                     Judge& judge);
/// In the result's dtype, with zero where there is no result.
Tensor integer_reference(const IntegerRule& rule, const Contract& contract, const Call& call);
bool divides_by_zero(const Call& call);

}  // namespace opsweep::elementwise
