#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include "cli/command_line.h"
#include "opsweep/error.h"

namespace {

constexpr const char* kWorkerFlag = "--internal-worker";

// Runs a module of the package. Says what to do, should the interpreter lack it.
std::vector<std::string> python_command(const char* module) {
  constexpr const char* kScript = R"(
import importlib.util, runpy, sys
sys.path[:] = filter(None, sys.path)
if importlib.util.find_spec("opsweep") is None:
    print(f"{{sys.executable}} has no opsweep package; run `pip install .` or set OPSWEEP_PYTHON", file=sys.stderr)
    sys.exit(2)
runpy.run_module("{}", run_name="__main__")
)";
  const char* python = std::getenv("OPSWEEP_PYTHON");
  return {python != nullptr ? python : "python3", "-u", "-c", fmt::format(kScript, module)};
}

// Only Python can trace, so the package's own command takes over.
[[noreturn]] void restart_in_python(const std::vector<std::string>& arguments) {
  std::vector<std::string> words = python_command("opsweep");
  words.insert(words.end(), arguments.begin(), arguments.end());
  std::vector<char*> pointers(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
  execvp(pointers[0], pointers.data());
  throw opsweep::Error(
      fmt::format("cannot start {}: {}; set OPSWEEP_PYTHON", words[0], std::strerror(errno)));
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() == 1 && arguments[0] == kWorkerFlag) {
    opsweep::serve_cases(opsweep::open_native_backend);
    return 0;
  }
  return opsweep::cli::run_command_line(
      arguments,
      {.native = {"/proc/self/exe", kWorkerFlag}, .python = python_command("opsweep._worker")},
      [&](const auto& /*file*/) -> opsweep::OperatorList { restart_in_python(arguments); });
}
