// The quick forms: f32 versions of the functions that kernels/maths computes in f64 lanes. They are
// written in the same way, and may rely on fused multiply-add.
//
// A form gives NaN or an infinity wherever it cannot vouch for its result, and that element then
// comes from kernels/maths. Elsewhere a value is within 4 ULPs, and a slope within 3.5 * 2^-24 of
// its terms, which leaves half a ULP for the product with grad. tests/kernels/quick_test.cc holds
// them to that. The coefficients are from scripts/fit_quick_constants.py.

namespace quick {

struct Form {
  std::string_view name;
  Kernel make;
  /// Set if it covers only some values of the last attribute.
  bool (*covers)(double);
};

template <auto kMaths>
constexpr Form whole(std::string_view name, bool (*covers)(double) = nullptr) {
  return {name, QuickLoop<kMaths, false, true>::template make<>, covers};
}

/// The loop multiplies its results by grad.
template <auto kMaths>
constexpr Form slope(std::string_view name, bool (*covers)(double) = nullptr) {
  return {name, QuickLoop<kMaths, true, true>::template make<>, covers};
}

/// A result is an operand, its negative or a small whole number, so bf16 needs no rounding.
template <auto kMaths>
constexpr Form choice(std::string_view name) {
  return {name, QuickLoop<kMaths, false, false>::template make<false>, nullptr};
}

// clang-format off
#include "kernels/cpu/quick/elementary-inl.h"
#include "kernels/cpu/quick/choices-inl.h"
#include "kernels/cpu/quick/arithmetic-inl.h"
#include "kernels/cpu/quick/exponentials-inl.h"
#include "kernels/cpu/quick/trigonometric-inl.h"
#include "kernels/cpu/quick/special-inl.h"
#include "kernels/cpu/quick/activations-inl.h"
// clang-format on

inline constexpr std::array<std::span<const Form>, 6> kFamilies{
    kChoices, kArithmetic, kExponentials, kTrigonometric, kSpecial, kActivations};

/// Every form may take an attribute to be unset, zero, or within a factor of 2^30 of 1.
inline Kernel find_form(std::string_view op, std::span<const double> numbers) {
  const auto is_extreme = [](double number) {
    return number != 0 && std::abs(std::log2(std::abs(number))) > 30;
  };
  if (std::ranges::any_of(numbers, is_extreme)) return nullptr;
  for (const std::span<const Form> family : kFamilies) {
    for (const Form& form : family) {
      if (form.name == op && (form.covers == nullptr || form.covers(numbers.back())))
        return form.make;
    }
  }
  return nullptr;
}

}  // namespace quick
