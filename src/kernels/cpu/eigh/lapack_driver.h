#pragma once

#include <cstdint>
#include <new>
#include <vector>

#include "kernels/cpu/eigh/scalars.h"
#include "support/openblas.h"

/// LAPACK's eigensolvers, from OpenBLAS.
namespace opsweep::cpu::eigh {

/// For complex elements these stand for heev, heevd and heevr.
enum class Routine : std::uint8_t { syev, syevd, syevr };

struct DriverOptions {
  Routine routine = Routine::syevd;
  std::int64_t n = 0;
  bool with_vectors = true;
  bool lower = true;
  /// The wanted eigenpairs, [first, last), which must not be empty.
  std::int64_t first = 0;
  std::int64_t last = n;
};

/// Some of OpenBLAS's kernels round differently at different alignments, so all its buffers are
/// aligned to 64 bytes.
template <class T>
struct CacheLineAllocator {
  using value_type = T;
  static constexpr std::align_val_t kAlignment{64};

  T* allocate(std::size_t count) {
    return static_cast<T*>(::operator new(count * sizeof(T), kAlignment));
  }
  void deallocate(T* data, std::size_t /*count*/) { ::operator delete(data, kAlignment); }
  bool operator==(const CacheLineAllocator&) const = default;
};

/// A thin wrapper of one LAPACK driver, with no scaling or checks, and memory for one matrix.
template <class T>
class LapackDriver {
 public:
  using Real = RealOf<T>;

  /// Throws Error if n is too large for LAPACK's 32-bit indices.
  explicit LapackDriver(const DriverOptions& options);

  /// n x n, column-major, to be filled before each solve().
  [[nodiscard]] T* matrix() { return matrix_.data(); }

  /// Returns LAPACK's `info`, which is zero on success.
  int solve() { return call(false); }

  /// How many of the wanted eigenpairs the last solve() gave. Only syevr can fall short.
  [[nodiscard]] std::int64_t found() const { return found_; }
  /// The wanted eigenvalues, and their vectors as columns of length n.
  [[nodiscard]] const Real* values() const { return values_.data() + skipped(); }
  [[nodiscard]] const T* vectors() const {
    return selects() ? vectors_.data() : matrix_.data() + skipped() * options_.n;
  }

 private:
  template <class Element>
  using Buffer = std::vector<Element, CacheLineAllocator<Element>>;

  [[nodiscard]] bool selects() const { return options_.routine == Routine::syevr; }
  [[nodiscard]] std::int64_t skipped() const { return selects() ? 0 : options_.first; }
  int call(bool asks_for_sizes);

  DriverOptions options_;
  std::int64_t found_ = 0;
  Buffer<T> matrix_;
  Buffer<Real> values_;
  Buffer<T> vectors_;
  std::vector<int> supports_;
  Buffer<T> work_;
  Buffer<Real> real_work_;
  std::vector<int> integer_work_;
};

}  // namespace opsweep::cpu::eigh
