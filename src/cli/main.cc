#include <cstdlib>
#include <string>
#include <vector>

#include "cli/command_line.h"

namespace {

constexpr const char* kWorkerFlag = "--internal-worker";

// Says what to do, should the interpreter lack the package.
constexpr const char* kPythonWorker = R"(
import importlib.util, runpy, sys
sys.path[:] = filter(None, sys.path)
if importlib.util.find_spec("opsweep") is None:
    sys.exit(f"{sys.executable} has no opsweep package; run `pip install .` or set OPSWEEP_PYTHON")
runpy.run_module("opsweep._worker", run_name="__main__")
)";

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() == 1 && arguments[0] == kWorkerFlag) {
    opsweep::serve_cases(opsweep::open_native_backend);
    return 0;
  }
  const char* python = std::getenv("OPSWEEP_PYTHON");
  return opsweep::cli::run_command_line(
      arguments, {.native = {"/proc/self/exe", kWorkerFlag},
                  .python = {python != nullptr ? python : "python3", "-u", "-c", kPythonWorker}});
}
