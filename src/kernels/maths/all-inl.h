// The maths of every elementwise kernel. Like each file in this folder it has no include guard and
// includes no library. A platform includes it in a namespace that defines the vocabulary of
// kernels/cpu/lanes-inl.h, and these two, which make an Entry of a function and its gradient:
//
//     with_slope<value, slope>(name)        the platform multiplies the slopes by grad
//     with_gradient<value, gradient>(name)  the gradient takes grad first
//
// A function takes its operands as lanes, as far as it needs them, and Unread for one that it does
// not. Then come its other attributes as doubles, or one class that is constructed from them. It
// returns lanes, or an array of them. Errors in Wide lanes are held to about 2^-26.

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
