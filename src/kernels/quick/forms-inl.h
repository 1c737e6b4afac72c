// The quick forms: f32 versions of the functions that kernels/maths computes in f64 lanes. They are
// written in the same way, and may rely on fused multiply-add.
//
// A form gives NaN or an infinity wherever it cannot vouch for its result, and that element then
// comes from kernels/maths. Elsewhere a value is within 4 ULPs, and a slope within 3.5 * 2^-24 of
// its terms, which leaves half a ULP for the product with grad. tests/kernels/quick_test.cc holds
// them to that. The coefficients are from scripts/fit_quick_constants.py.
// A platform includes this after kernels/maths/all-inl.h, and defines the vocabulary of
// kernels/cpu/quick/lanes-inl.h and kQuickKernel<function, is_slope>, which is a Kernel.

namespace quick {

struct Form {
  std::string_view name;
  Kernel kernel;
  /// Set if it covers only some values of the last attribute.
  bool (*covers_last)(double);

  /// Every form may take an attribute to be unset, zero, or within a factor of 2^30 of 1.
  [[nodiscard]] bool covers(std::span<const double> numbers) const {
    const auto is_extreme = [](double number) {
      return number != 0 && std::abs(std::log2(std::abs(number))) > 30;
    };
    return std::ranges::none_of(numbers, is_extreme) &&
           (covers_last == nullptr || covers_last(numbers.back()));
  }
};

template <auto kMaths>
constexpr Form whole(std::string_view name, bool (*covers)(double) = nullptr) {
  return {name, kQuickKernel<kMaths, false>, covers};
}

/// The loop multiplies its results by grad.
template <auto kMaths>
constexpr Form slope(std::string_view name, bool (*covers)(double) = nullptr) {
  return {name, kQuickKernel<kMaths, true>, covers};
}

// clang-format off
#include "kernels/quick/elementary-inl.h"
#include "kernels/quick/arithmetic-inl.h"
#include "kernels/quick/exponentials-inl.h"
#include "kernels/quick/trigonometric-inl.h"
#include "kernels/quick/special-inl.h"
#include "kernels/quick/activations-inl.h"
// clang-format on

inline constexpr std::array<std::span<const Form>, 5> kFamilies{
    kArithmetic, kExponentials, kTrigonometric, kSpecial, kActivations};

}  // namespace quick
