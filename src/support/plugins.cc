#include "support/plugins.h"

#include <dlfcn.h>
#include <link.h>

namespace opsweep {
namespace {

std::filesystem::path own_file() {
  Dl_info symbol{};
  link_map* object = nullptr;
  dladdr1(reinterpret_cast<const void*>(&own_file), &symbol, reinterpret_cast<void**>(&object),
          RTLD_DL_LINKMAP);
  // The loader has no name for the main program.
  return std::filesystem::weakly_canonical(*object->l_name != '\0' ? object->l_name
                                                                   : "/proc/self/exe");
}

}  // namespace

std::optional<std::filesystem::path> find_plugin(std::string_view file_name) {
  std::filesystem::path path = own_file().replace_filename(file_name);
  if (!std::filesystem::exists(path)) return std::nullopt;
  return path;
}

}  // namespace opsweep
