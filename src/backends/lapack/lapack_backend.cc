// LAPACK's drivers as a plug-in: `--backend opsweep-lapack.so:syev|syevd|syevr`. The drivers are
// the code under test, so matrices reach them unscaled and unchecked.

#include <fmt/format.h>

#include <cmath>

#include "backends/c_call.h"
#include "backends/c_errors.h"
#include "kernels/cpu/eigh/lapack_driver.h"
#include "kernels/cpu/eigh/matrices.h"
#include "opsweep/error.h"
#include "support/text.h"

namespace opsweep::cpu::eigh {
namespace {

Routine chosen_routine = Routine::syevd;

// Checks only the entries that LAPACK reads: one triangle, and the real part of the diagonal.
template <class T>
bool is_finite(const Matrix<const T>& a, bool lower) {
  bool finite = true;
  a.for_each_position([&](std::int64_t i, std::int64_t j) {
    if (lower ? i < j : i > j) return;
    finite &= std::isfinite(std::real(a(i, j))) && (i == j || std::isfinite(std::imag(a(i, j))));
  });
  return finite;
}

template <class T>
void solve(const Arguments& args) {
  const std::int64_t n = args.n;
  const TypedOperands<T> operands(args);
  LapackDriver<T> driver({.routine = chosen_routine,
                          .n = n,
                          .with_vectors = args.v.has_value(),
                          .lower = args.lower,
                          .first = args.first,
                          .last = args.last});
  for (std::int64_t index = 0; index < args.batch; ++index) {
    const Matrix<const T> a = operands.a[index];
    Matrix<T>{driver.matrix(), n, n, 1, n}.assign(a);
    const int info = driver.solve();
    if (info != 0 || driver.found() != args.count()) {
      if (is_finite(a, args.lower)) {
        throw Error(info != 0 ? fmt::format("LAPACK gave info = {} for matrix {}", info, index)
                              : fmt::format("LAPACK gave {} eigenvalues of matrix {}, not {}",
                                            driver.found(), index, args.count()));
      }
      operands.write_nan(index);
      continue;
    }
    if (operands.w) {
      operands.w[index].assign([&](auto, std::int64_t j) { return driver.values()[j]; });
    }
    if (operands.v) {
      operands.v[index].assign(Matrix<const T>{driver.vectors(), n, args.count(), 1, n});
    }
  }
}

int open(const char* device, char* message);

int supports(const OpsweepCall* call, char* message) {
  const std::string_view op = call->op;
  if (op == "eigh" || op == "eigvalsh") return OPSWEEP_OK;
  return refuse(OPSWEEP_UNSUPPORTED, "LAPACK has only eigh and eigvalsh", message);
}

int run(const OpsweepCall* call, char* message) {
  return report_errors(message, [&] {
    const Arguments args(call_from_c(*call));
    if (args.batch == 0 || args.count() == 0) return;
    with_element_type(args.a.dtype(), [&]<class T>(T) { solve<T>(args); });
  });
}

OpsweepBackend table{.interface_version = OPSWEEP_INTERFACE_VERSION,
                     .struct_size = sizeof(OpsweepBackend),
                     .name = "lapack",
                     .takes = OPSWEEP_TAKES_STRIDES,
                     .open = open,
                     .supports = supports,
                     .run = run};

Routine routine_named(const std::string& name) {
  if (name == "syev") return Routine::syev;
  if (name == "syevd" || name.empty()) return Routine::syevd;
  if (name == "syevr") return Routine::syevr;
  throw Error(unknown_name("driver", name, std::vector<std::string>{"syev", "syevd", "syevr"}));
}

int open(const char* device, char* message) {
  return report_errors(message, [&] {
    chosen_routine = routine_named(device);
    static const std::string version = "openblas-" + openblas_version();
    table.version = version.c_str();
  });
}

}  // namespace
}  // namespace opsweep::cpu::eigh

const OpsweepBackend* opsweep_backend() { return &opsweep::cpu::eigh::table; }
