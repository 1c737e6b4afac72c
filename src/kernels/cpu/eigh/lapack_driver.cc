#include "kernels/cpu/eigh/lapack_driver.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

// Only the prototypes come from LAPACKE. Its library would call any installed liblapack.so.3.
#define lapack_complex_float std::complex<float>
#define lapack_complex_double std::complex<double>
#include <lapack.h>

#include "opsweep/error.h"

namespace opsweep::cpu::eigh {
namespace {

// The workspace of syevd, a little over 2 n^2, must fit an int.
constexpr std::int64_t kLargestOrder = 32'000;

template <class Ev, class Evd, class Evr>
struct Routines {
  explicit Routines(const std::string& prefix)
      : ev(openblas_function<Ev>((prefix + "ev_").c_str())),
        evd(openblas_function<Evd>((prefix + "evd_").c_str())),
        evr(openblas_function<Evr>((prefix + "evr_").c_str())) {}

  Ev* ev;
  Evd* evd;
  Evr* evr;
};

template <class T>
auto find_routines() {
  if constexpr (std::is_same_v<T, float>) {
    return Routines<decltype(ssyev_), decltype(ssyevd_), decltype(ssyevr_)>("ssy");
  } else if constexpr (std::is_same_v<T, double>) {
    return Routines<decltype(dsyev_), decltype(dsyevd_), decltype(dsyevr_)>("dsy");
  } else if constexpr (std::is_same_v<T, std::complex<float>>) {
    return Routines<decltype(cheev_), decltype(cheevd_), decltype(cheevr_)>("che");
  } else {
    return Routines<decltype(zheev_), decltype(zheevd_), decltype(zheevr_)>("zhe");
  }
}

// LAPACK reports a workspace size in floating point, which may have rounded it down.
template <class Real>
std::size_t reported_size(Real size) {
  return static_cast<std::size_t>(std::nextafter(size, std::numeric_limits<Real>::max()));
}

}  // namespace

template <class T>
LapackDriver<T>::LapackDriver(const DriverOptions& options)
    : options_(options), work_(1), real_work_(1), integer_work_(1) {
  const std::int64_t n = options.n;
  if (n > kLargestOrder) {
    throw Error(fmt::format("LAPACK takes matrices up to order {}, not {}", kLargestOrder, n));
  }
  // Given an upper triangle, the zgemv of OpenBLAS 0.3.21 reads one column past the matrix.
  matrix_.resize(n * (n + 1));
  values_.resize(n);
  if (selects()) {
    // Room for all n vectors, since on bad input syevr may return more than were asked for.
    vectors_.resize(options.with_vectors ? n * n : 1);
    supports_.resize(2 * n);
  }
  call(true);
  work_.resize(reported_size(std::real(work_[0])));
  // heev's workspace query does not report the size of its real workspace, 3 n - 2.
  real_work_.resize(std::max<std::size_t>(reported_size(real_work_[0]), 3 * n));
  integer_work_.resize(std::max(integer_work_[0], 1));
}

template <class T>
int LapackDriver<T>::call(bool asks_for_sizes) {
  static const auto routines = find_routines<T>();
  const auto size_of = [&](const auto& work) {
    return asks_for_sizes ? -1 : static_cast<int>(work.size());
  };
  const int work_size = size_of(work_);
  const int real_size = size_of(real_work_);
  const int integer_size = size_of(integer_work_);
  const char* const job = options_.with_vectors ? "V" : "N";
  const char* const triangle = options_.lower ? "L" : "U";
  const auto n = static_cast<int>(options_.n);
  auto found = static_cast<int>(options_.last - options_.first);
  int info = 0;

  // The complex routines take a real workspace in the middle of their arguments. The trailing 1s
  // are Fortran's hidden string lengths.
  const auto ev = [&](auto... real_work) {
    routines.ev(job, triangle, &n, matrix(), &n, values_.data(), work_.data(), &work_size,
                real_work..., &info, 1, 1);
  };
  const auto evd = [&](auto... real_work) {
    routines.evd(job, triangle, &n, matrix(), &n, values_.data(), work_.data(), &work_size,
                 real_work..., integer_work_.data(), &integer_size, &info, 1, 1);
  };
  const auto evr = [&](auto... real_work) {
    const auto lowest = static_cast<int>(options_.first + 1);
    const auto highest = static_cast<int>(options_.last);
    const Real unused_bound = 0;
    const Real default_tolerance = 0;
    routines.evr(job, found == n ? "A" : "I", triangle, &n, matrix(), &n, &unused_bound,
                 &unused_bound, &lowest, &highest, &default_tolerance, &found, values_.data(),
                 vectors_.data(), &n, supports_.data(), work_.data(), &work_size, real_work...,
                 integer_work_.data(), &integer_size, &info, 1, 1, 1);
  };
  if constexpr (kIsComplex<T>) {
    switch (options_.routine) {
      case Routine::syev: ev(real_work_.data()); break;
      case Routine::syevd: evd(real_work_.data(), &real_size); break;
      case Routine::syevr: evr(real_work_.data(), &real_size); break;
    }
  } else {
    switch (options_.routine) {
      case Routine::syev: ev(); break;
      case Routine::syevd: evd(); break;
      case Routine::syevr: evr(); break;
    }
  }
  found_ = found;
  return info;
}

template class LapackDriver<float>;
template class LapackDriver<double>;
template class LapackDriver<std::complex<float>>;
template class LapackDriver<std::complex<double>>;

}  // namespace opsweep::cpu::eigh
