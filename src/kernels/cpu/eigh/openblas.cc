#include "kernels/cpu/eigh/openblas.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <sstream>

// Only the prototypes come from LAPACKE. Its library would call any installed liblapack.so.3.
#define lapack_complex_float std::complex<float>
#define lapack_complex_double std::complex<double>
#include <lapack.h>

#include "opsweep/error.h"
#include "opsweep/kernels.h"
#include "support/plugins.h"
#include "support/text.h"

namespace opsweep::cpu::eigh {
namespace {

// The workspace of syevd, a little over 2 n^2, must fit an int.
constexpr std::int64_t kLargestOrder = 32'000;

// PyTorch loads MKL into the global symbol scope, where MKL would interpose on OpenBLAS's calls to
// its own routines. RTLD_DEEPBIND prevents that, but the sanitizers refuse it.
int binding_flags() {
#ifdef RTLD_DEEPBIND
  if (dlsym(RTLD_DEFAULT, "__sanitizer_set_report_path") == nullptr) return RTLD_DEEPBIND;
#endif
  return 0;
}

void* load_library() {
  constexpr const char* kName = "libopenblas.so.0";
  // A self-contained wheel has a copy of its own.
  const std::string first = find_plugin(kName).value_or(OPSWEEP_OPENBLAS);
  for (const char* path : {first.c_str(), kName}) {
    if (void* loaded = dlopen(path, RTLD_LAZY | RTLD_LOCAL | binding_flags())) return loaded;
  }
  throw Error(fmt::format(
      "eigh needs OpenBLAS (libopenblas0-openmp on Debian or Ubuntu), which did not load: {}",
      dlerror()));
}

// On an Intel processor that it does not recognise, OpenBLAS falls back to its SSE3 (Prescott)
// kernels. They are slow, and a NaN that one call leaves in their scratch memory corrupts later
// calls. Returns the OPENBLAS_CORETYPE to use instead, or null.
const char* better_kernels(void* handle) {
  const auto core = reinterpret_cast<char* (*)()>(dlsym(handle, "openblas_get_corename"));
  if (core == nullptr || std::string_view(core()) != "Prescott") return nullptr;
  const std::vector<std::string> sets = instruction_sets();
  if (std::ranges::count(sets, "avx512") > 0) return "SkylakeX";
  return std::ranges::count(sets, "avx2") > 0 ? "Haswell" : nullptr;
}

void* library() {
  static void* const handle = [] {
    constexpr const char* kChoice = "OPENBLAS_CORETYPE";
    void* loaded = load_library();
    const char* const kernels = better_kernels(loaded);
    if (kernels == nullptr || std::getenv(kChoice) != nullptr) return loaded;
    // OpenBLAS reads the variable only at load time, and has no other way to select its kernels.
    dlclose(loaded);
    setenv(kChoice, kernels, 0);
    loaded = load_library();
    unsetenv(kChoice);
    return loaded;
  }();
  return handle;
}

template <class Function>
Function* find(const char* name) {
  // Without deep binding, OpenBLAS binds to any OpenMP runtime that the process has already loaded.
  const bool is_shared = binding_flags() == 0 && std::string_view(name).starts_with("omp_");
  void* symbol = is_shared ? dlsym(RTLD_DEFAULT, name) : nullptr;
  if (symbol == nullptr) symbol = dlsym(library(), name);
  if (symbol == nullptr) throw Error(fmt::format("this build of OpenBLAS lacks {}", name));
  return reinterpret_cast<Function*>(symbol);
}

// OpenBLAS's OpenMP build takes its thread count from the calling thread's setting in the OpenMP
// runtime that it is bound to, which need not be ours. Its other builds have one setting for the
// whole process.
struct ThreadControl {
  static constexpr int kOpenMpBuild = 2;
  bool has_openmp = find<int()>("openblas_get_parallel")() == kOpenMpBuild;
  int (*get)() = find<int()>(has_openmp ? "omp_get_max_threads" : "openblas_get_num_threads");
  void (*set)(int) = find<void(int)>(has_openmp ? "omp_set_num_threads"
                                                : "openblas_set_num_threads");
};

const ThreadControl& thread_control() {
  static const ThreadControl control;
  return control;
}

template <class Ev, class Evd, class Evr>
struct Routines {
  explicit Routines(const std::string& prefix)
      : ev(find<Ev>((prefix + "ev_").c_str())),
        evd(find<Evd>((prefix + "evd_").c_str())),
        evr(find<Evr>((prefix + "evr_").c_str())) {}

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

std::string openblas_version() {
  std::istringstream configuration(find<char*()>("openblas_get_config")());
  std::string name;
  std::string version;
  configuration >> name >> version;
  return version + "-" + lower_case(find<char*()>("openblas_get_corename")());
}

OpenBlasThreads::OpenBlasThreads(int threads)
    : set_(thread_control().set), saved_(thread_control().get()) {
  set_(threads);
}

// NOLINTNEXTLINE(bugprone-exception-escape): the function is C, and cannot throw
OpenBlasThreads::~OpenBlasThreads() { set_(saved_); }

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
