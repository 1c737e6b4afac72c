// Tells a worker's runner of the source files that Python code runs or reads.

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <string>
#include <string_view>

#include "bindings.h"
#include "workers/load_notes.h"

namespace opsweep::python {
namespace {

// What a backend may read and hand to a compiler or a driver, and archives of modules. Other files
// are left out, since a backend may well change them as it runs.
constexpr std::array kSourceEndings{".c",   ".cc",   ".cpp",   ".h",      ".hpp", ".cu",
                                    ".cuh", ".ptx",  ".cubin", ".fatbin", ".cl",  ".metal",
                                    ".hip", ".mlir", ".ll",    ".py",     ".pyx", ".zip"};

// Empty for a descriptor.
std::filesystem::path path_of(nb::handle name) {
  PyObject* bytes = nullptr;
  if (PyUnicode_FSConverter(name.ptr(), static_cast<void*>(&bytes)) == 0) {
    PyErr_Clear();
    return {};
  }
  return nb::steal<nb::bytes>(bytes).c_str();
}

// "exec" comes with the code of every module, however it is imported.
void on_audit_event(const char* event, nb::handle values) {
  using namespace std::string_view_literals;
  std::filesystem::path path;
  if (event == "exec"sv) {
    path = path_of(nb::getattr(values[0], "co_filename", nb::none()));
  } else if (event == "open"sv && (nb::cast<int>(values[2]) & O_ACCMODE) == O_RDONLY) {
    path = path_of(values[0]);
    if (std::ranges::count(kSourceEndings, path.extension()) == 0) return;
  }
  // A name such as "<string>" is no file's.
  if (path.empty() || path.native().starts_with('<')) return;
  std::error_code ignored;
  note_loaded_file(std::filesystem::absolute(path, ignored).native());
}

}  // namespace

void bind_loaded_sources(nb::module_& module) {
  module.def("note_loaded_sources", [] {
    nb::module_::import_("sys").attr("addaudithook")(nb::cpp_function(on_audit_event));
  });
  module.def("note_environment_variable", [](const nb::bytes& name) {
    note_loaded_file(std::string(kEnvironmentVariable) + name.c_str());
  });
}

}  // namespace opsweep::python
