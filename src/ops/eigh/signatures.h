#pragma once

#include <cstdint>
#include <optional>

#include "ops/call.h"

/// What eigh and eigvalsh take and give. docs/operators/eigh.md has the contract.
namespace opsweep::eigh {

/// eigh, or without vectors eigvalsh.
Signature make_signature(bool with_vectors);

/// A valid call with its operands by name.
struct Arguments {
  explicit Arguments(const Call& call);

  /// [..., n, n]. Only one triangle counts, and only the real part of the diagonal.
  Tensor a;
  /// [..., count()] in the real type of a, ascending. Empty when it is not wanted.
  std::optional<Tensor> w;
  /// [..., n, count()] in the type of a. Empty when it is not wanted, and for eigvalsh.
  std::optional<Tensor> v;

  /// The number of matrices.
  std::int64_t batch;
  std::int64_t n;
  /// Whether a[i, j] counts where i >= j, or where i <= j.
  bool lower;
  /// The wanted eigenvalues are those from `first` up to but without `last`, in ascending order.
  std::int64_t first;
  std::int64_t last;

  [[nodiscard]] std::int64_t count() const { return last - first; }
};

}  // namespace opsweep::eigh
