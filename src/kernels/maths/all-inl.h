// The maths of every elementwise kernel. Like each file in this folder, it has no include guard and
// includes no library. Each platform (CPU or CUDA) includes it in a namespace that defines the
// primitives of kernels/cpu/lanes-inl.h, a type Kernel, and kKernel<function, is_slope> of that
// type.
//
// A function takes its operands as lanes. Unused operands are declared Unread, or left out if they
// come last. Its other attributes follow as doubles, or as one object constructed from them. It
// returns lanes, or an array of them. In Wide (f64) lanes, errors are kept to about 2^-26.

struct Entry {
  std::string_view name;
  Kernel forward;
  Kernel gradient;
};

/// kGradient takes grad as its first argument, and returns the whole gradient.
template <auto kValue, auto kGradient>
constexpr Entry with_gradient(std::string_view name) {
  return {name, kKernel<kValue, false>, kKernel<kGradient, false>};
}

/// kSlope returns only the derivatives (slopes), and the platform's loop multiplies them by grad.
template <auto kValue, auto kSlope>
constexpr Entry with_slope(std::string_view name) {
  return {name, kKernel<kValue, false>, kKernel<kSlope, true>};
}

// clang-format off
#include "kernels/maths/elementary-inl.h"
#include "kernels/maths/scaled_exponential-inl.h"
#include "kernels/maths/piecewise-inl.h"
#include "kernels/maths/arithmetic-inl.h"
#include "kernels/maths/exponentials-inl.h"
#include "kernels/maths/trigonometric-inl.h"
#include "kernels/maths/gamma-inl.h"
#include "kernels/maths/special-inl.h"
#include "kernels/maths/activations-inl.h"
// clang-format on

inline constexpr std::array<std::span<const Entry>, 7> kFamilies{
    kPiecewise, kArithmetic, kExponentials, kTrigonometric, kGamma, kSpecial, kActivations};

/// Returns an empty Kernel if there is none of that name.
constexpr Kernel find_kernel(std::string_view op) {
  constexpr std::string_view kSuffix = "_bw";
  const bool is_gradient = op.ends_with(kSuffix);
  if (is_gradient) op.remove_suffix(kSuffix.size());
  for (const std::span<const Entry> family : kFamilies) {
    for (const Entry& entry : family) {
      if (entry.name == op) return is_gradient ? entry.gradient : entry.forward;
    }
  }
  return {};
}
