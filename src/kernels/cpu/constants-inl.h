// Supplies a loop with the arguments that a function of kernels/maths takes after its operands:
// attributes or precomputed constants. Included once for each instruction set, inside that set's
// namespace.

#include "kernels/maths/functions-inl.h"

template <class T>
void prepare_for([[maybe_unused]] Constants& constants) {
  if constexpr (std::is_reference_v<T>) {
    constants.prepared = prepare<std::remove_cvref_t<T>>(constants.numbers);
  }
}

/// Returns by value, so the compiler knows that stores cannot alias the constant.
template <class T, std::size_t kNumber>
HWY_INLINE auto constant([[maybe_unused]] const Constants& constants) {
  if constexpr (std::is_reference_v<T>) {
    return std::any_cast<T>(constants.prepared);
  } else if constexpr (std::is_same_v<T, double>) {
    return constants.numbers[kNumber];
  } else {
    return nullptr;
  }
}
