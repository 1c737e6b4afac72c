#include "support/openblas.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "opsweep/error.h"
#include "opsweep/kernels.h"
#include "support/plugins.h"
#include "support/text.h"

namespace opsweep {
namespace {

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
      "this needs OpenBLAS (libopenblas0-openmp on Debian or Ubuntu), which did not load: {}",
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

// OpenBLAS's OpenMP build takes its thread count from the calling thread's setting in the OpenMP
// runtime that it is bound to, which need not be ours. Its other builds have one setting for the
// whole process.
struct ThreadControl {
  static constexpr int kOpenMpBuild = 2;
  bool has_openmp = openblas_function<int()>("openblas_get_parallel")() == kOpenMpBuild;
  int (*get)() = openblas_function<int()>(has_openmp ? "omp_get_max_threads"
                                                     : "openblas_get_num_threads");
  void (*set)(int) = openblas_function<void(int)>(has_openmp ? "omp_set_num_threads"
                                                             : "openblas_set_num_threads");
};

const ThreadControl& thread_control() {
  static const ThreadControl control;
  return control;
}

}  // namespace

void* openblas_symbol(const char* name) {
  // Without deep binding, OpenBLAS binds to any OpenMP runtime that the process has already loaded.
  const bool is_shared = binding_flags() == 0 && std::string_view(name).starts_with("omp_");
  void* symbol = is_shared ? dlsym(RTLD_DEFAULT, name) : nullptr;
  if (symbol == nullptr) symbol = dlsym(library(), name);
  if (symbol == nullptr) throw Error(fmt::format("this build of OpenBLAS lacks {}", name));
  return symbol;
}

std::string openblas_version() {
  std::istringstream configuration(openblas_function<char*()>("openblas_get_config")());
  std::string name;
  std::string version;
  configuration >> name >> version;
  return version + "-" + lower_case(openblas_function<char*()>("openblas_get_corename")());
}

OpenBlasThreads::OpenBlasThreads(int threads)
    : set_(thread_control().set), saved_(thread_control().get()) {
  set_(threads);
}

// NOLINTNEXTLINE(bugprone-exception-escape): the function is C, and cannot throw
OpenBlasThreads::~OpenBlasThreads() { set_(saved_); }

}  // namespace opsweep
