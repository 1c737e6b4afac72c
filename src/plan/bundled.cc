#include "plan/bundled.h"

#include <fmt/format.h>

#include <filesystem>

#include "support/files.h"
#include "support/text.h"

namespace opsweep {

bool is_bundled(std::string_view path) { return lower_case(path).starts_with(kBundledPrefix); }

const BundledFile& find_bundled(std::string_view name, std::optional<BundledFile::Folder> folder) {
  if (is_bundled(name)) name.remove_prefix(kBundledPrefix.size());
  const std::string wanted = std::filesystem::path(lower_case(name)).stem();
  std::vector<std::string> names;
  for (const BundledFile& file : bundled_files()) {
    if (folder && file.folder != folder) continue;
    if (file.name == wanted) return file;
    names.emplace_back(file.name);
  }
  const char* const what = folder == BundledFile::Folder::known ? "bundled file of rules"
                           : folder                             ? "bundled sweep"
                                                                : "bundled file";
  throw Error(unknown_name(what, name, names));
}

std::string read_file_or_bundled(const std::string& path, BundledFile::Folder folder,
                                 std::uintmax_t limit) {
  if (is_bundled(path)) return std::string(find_bundled(path, folder).text);
  try {
    return read_file(path, limit);
  } catch (const Error& error) {
    for (const BundledFile& file : bundled_files()) {
      if (file.folder != folder || file.name != std::filesystem::path(path).stem()) continue;
      throw Error(fmt::format("{}; did you mean {}{}?", error.what(), kBundledPrefix, file.name));
    }
    throw;
  }
}

}  // namespace opsweep
