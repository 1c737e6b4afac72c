#pragma once

#include <cstdint>
#include <limits>

#include "kernels/cpu/eigh/scalars.h"
#include "ops/eigh/signatures.h"

namespace opsweep::cpu::eigh {

using opsweep::eigh::Arguments;

/// One matrix with any strides. A vector of eigenvalues is a matrix of one row.
template <class T>
struct Matrix {
  T* data;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t row_stride;
  std::int64_t column_stride;

  T& operator()(std::int64_t row, std::int64_t column) const {
    return data[row * row_stride + column * column_stride];
  }

  /// Calls `visit(row, column)` for every element.
  template <class Visit>
  void for_each_position(const Visit& visit) const {
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t column = 0; column < columns; ++column) visit(row, column);
    }
  }

  /// Sets each element to `value(row, column)`.
  template <class Value>
  void assign(const Value& value) const {
    for_each_position([&](std::int64_t i, std::int64_t j) { (*this)(i, j) = value(i, j); });
  }

  void fill_with_nan() const {
    constexpr auto kNan = std::numeric_limits<RealOf<T>>::quiet_NaN();
    T nan = kNan;
    if constexpr (kIsComplex<T>) nan.imag(kNan);
    assign([&](auto, auto) { return nan; });
  }
};

/// The matrices of a strided tensor that is not empty, numbered in row-major order.
template <class T>
class Matrices {
 public:
  /// A null value, for an output that is not wanted.
  Matrices() = default;

  /// Each matrix is the tensor's last `rank` dimensions, 1 or 2. The tensor must outlive this.
  Matrices(const Tensor& tensor, std::size_t rank)
      : geometry_(&tensor.geometry()),
        batch_rank_(tensor.shape().size() - rank),
        first_{.data = reinterpret_cast<T*>(tensor.address({0, geometry_->origin()})),
               .rows = rank == 2 ? tensor.shape()[batch_rank_] : 1,
               .columns = tensor.shape().back(),
               .row_stride = geometry_->strides()[batch_rank_],
               .column_stride = geometry_->strides().back()} {}

  explicit operator bool() const { return geometry_ != nullptr; }

  [[nodiscard]] Matrix<T> operator[](std::int64_t index) const {
    Matrix<T> matrix = first_;
    for (std::size_t d = batch_rank_; d-- > 1;) {
      matrix.data += index % geometry_->shape()[d] * geometry_->strides()[d];
      index /= geometry_->shape()[d];
    }
    matrix.data += index * geometry_->strides()[0];
    return matrix;
  }

  /// The first element if the tensor is contiguous, and otherwise null.
  [[nodiscard]] T* contiguous_data() const {
    return geometry_->is_contiguous() ? first_.data : nullptr;
  }

 private:
  const Geometry* geometry_ = nullptr;
  std::size_t batch_rank_ = 0;
  Matrix<T> first_{};
};

/// A problem's tensors, with element type T. The problem must have at least one output element.
template <class T>
struct TypedOperands {
  explicit TypedOperands(const Arguments& args) : a(args.a, 2) {
    if (args.w) w = {*args.w, 1};
    if (args.v) v = {*args.v, 2};
  }

  /// Fills the outputs of one matrix with NaN, the result for a matrix that is not finite.
  void write_nan(std::int64_t index) const {
    if (w) w[index].fill_with_nan();
    if (v) v[index].fill_with_nan();
  }

  Matrices<const T> a;
  Matrices<RealOf<T>> w;
  Matrices<T> v;
};

/// Calls `action(T{})` with the element type of one of eigh's dtypes.
template <class Action>
void with_element_type(DType dtype, const Action& action) {
  switch (dtype) {
    case DType::f32: return action(float{});
    case DType::f64: return action(double{});
    case DType::c64: return action(std::complex<float>{});
    default: return action(std::complex<double>{});
  }
}

}  // namespace opsweep::cpu::eigh
