// The fast paths: f32 versions of the functions that kernels/maths computes in f64 lanes. They are
// written in the same way, and may rely on fused multiply-add. A Form is one fast path.
//
// A fast path returns NaN or an infinity for any input that it does not cover, and that element
// then falls back to kernels/maths. Elsewhere a value is within 4 ULPs, and a slope (a derivative)
// is within 3.5 * 2^-24 times the sum of its absolute terms, which leaves half a ULP for the
// product with grad. tests/kernels/fast_test.cc checks those bounds. The coefficients are from
// scripts/fit_fast_constants.py.
//
// Each platform (CPU or CUDA) includes this after kernels/maths/all-inl.h. It must first define the
// primitives of kernels/cpu/fast/lanes-inl.h, and kFastKernel<function, is_slope> of type Kernel.

namespace fast {

struct Form {
  std::string_view name;
  Kernel kernel;
  /// Set if the fast path covers only some values of the last attribute.
  bool (*covers_last)(double);

  /// Every fast path may assume that each attribute is unset, zero, or of magnitude 2^-30 to 2^30.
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
  return {name, kFastKernel<kMaths, false>, covers};
}

/// For a function that returns derivatives, which the loop multiplies by grad.
template <auto kMaths>
constexpr Form slope(std::string_view name, bool (*covers)(double) = nullptr) {
  return {name, kFastKernel<kMaths, true>, covers};
}

// clang-format off
#include "kernels/fast/elementary-inl.h"
#include "kernels/fast/arithmetic-inl.h"
#include "kernels/fast/exponentials-inl.h"
#include "kernels/fast/trigonometric-inl.h"
#include "kernels/fast/special-inl.h"
#include "kernels/fast/activations-inl.h"
// clang-format on

inline constexpr std::array<std::span<const Form>, 5> kFamilies{
    kArithmetic, kExponentials, kTrigonometric, kSpecial, kActivations};

}  // namespace fast
