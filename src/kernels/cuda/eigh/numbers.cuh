#pragma once

#include <cmath>
#include <concepts>
#include <limits>
#include <type_traits>

#include "kernels/cuda/eigh/job.h"
#include "kernels/cuda/index_map.cuh"

/// Arithmetic that works on both real and complex entries, and access to a job's matrices.
namespace opsweep::cuda::eigh {

template <class Real>
struct Complex {
  Real re = 0;
  Real im = 0;
};

template <std::floating_point Real>
OPSWEEP_DEVICE Real real_part(Real x) {
  return x;
}
template <class Real>
OPSWEEP_DEVICE Real real_part(Complex<Real> z) {
  return z.re;
}

template <class T>
struct RealTypeOf {
  using Type = T;
};
template <class Real>
struct RealTypeOf<Complex<Real>> {
  using Type = Real;
};
template <class T>
using RealOf = typename RealTypeOf<T>::Type;
template <class T>
inline constexpr bool kIsComplex = !std::is_floating_point_v<T>;

/// Applies a real function to the real and the imaginary part, or to z itself if it is real.
template <class T, class Function>
OPSWEEP_DEVICE T by_part(T z, const Function& function) {
  if constexpr (kIsComplex<T>) {
    return {function(z.re), function(z.im)};
  } else {
    return function(z);
  }
}

template <class T>
OPSWEEP_DEVICE T conjugate(T z) {
  if constexpr (kIsComplex<T>) z.im = -z.im;
  return z;
}

template <class T>
OPSWEEP_DEVICE RealOf<T> squared_size(T z) {
  if constexpr (kIsComplex<T>) {
    return std::fma(z.re, z.re, z.im * z.im);
  } else {
    return z * z;
  }
}

/// The maximum of `largest`, |re z| and |im z|. A NaN counts as infinite.
template <class T>
OPSWEEP_DEVICE RealOf<T> include_parts(RealOf<T> largest, T z) {
  by_part(z, [&](RealOf<T> part) {
    largest = std::isnan(part) ? std::numeric_limits<RealOf<T>>::infinity()
                               : std::fmax(largest, std::fabs(part));
    return part;
  });
  return largest;
}

/// The exponent of the power of two that scales `largest` into [1, 2).
template <class Real>
OPSWEEP_DEVICE int scaling_for(Real largest) {
  return largest == 0 || std::isinf(largest) ? 0 : -std::ilogb(largest);
}

template <class T>
OPSWEEP_DEVICE T scaled(T z, int power) {
  return by_part(z, [&](RealOf<T> part) { return std::ldexp(part, power); });
}

template <class T>
OPSWEEP_DEVICE T not_a_number() {
  return by_part(T{}, [](RealOf<T>) { return std::numeric_limits<RealOf<T>>::quiet_NaN(); });
}

/// Ascending order, in which equal eigenvalues keep the order of their indices.
template <class Real>
OPSWEEP_DEVICE bool comes_before(Real value, int index, Real other_value, int other_index) {
  return index < other_index ? value <= other_value : value < other_value;
}

/// One matrix of a stack.
template <class T>
class Matrix {
 public:
  OPSWEEP_DEVICE Matrix(const Stack& stack, std::int64_t index)
      : stack_(stack), start_(offset_of(index, stack.starts)) {}

  OPSWEEP_DEVICE explicit operator bool() const { return stack_.data != nullptr; }

  OPSWEEP_DEVICE T& operator()(std::int64_t row, std::int64_t column) const {
    return reinterpret_cast<T*>(
        stack_.data)[start_ + row * stack_.row_stride + column * stack_.column_stride];
  }

  /// An entry of the Hermitian matrix that one triangle stands for.
  [[nodiscard]] OPSWEEP_DEVICE std::remove_const_t<T> hermitian(bool lower, std::int64_t row,
                                                                std::int64_t column) const {
    if (row == column) return {real_part((*this)(row, row))};
    return (row > column) == lower ? (*this)(row, column) : conjugate((*this)(column, row));
  }

 private:
  const Stack& stack_;
  std::int64_t start_;
};

/// Calls `action(T{})` with the type of an entry.
template <class Action>
auto with_entry_type(DType dtype, const Action& action) {
  switch (dtype) {
    case DType::f32: return action(float{});
    case DType::f64: return action(double{});
    case DType::c64: return action(Complex<float>{});
    default: return action(Complex<double>{});
  }
}

}  // namespace opsweep::cuda::eigh
