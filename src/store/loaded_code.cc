#include "store/loaded_code.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "support/files.h"
#include "support/hash.h"
#include "workers/load_notes.h"

namespace opsweep {
namespace {

constexpr std::uintmax_t kLargestRead = 32 << 20;
// In the place of a path.
constexpr const char* kSearchPaths = "the backend's folder or PYTHONPATH";

// Nothing if there is no such file. A framework is a thousand files and gigabytes, so those that
// are installed or large go by their size and time instead of their contents.
std::optional<std::string> digest_code(const std::string& path) {
  if (path.starts_with(kEnvironmentVariable)) {
    const char* value = std::getenv(path.substr(kEnvironmentVariable.size()).c_str());
    return fmt::format("{:016x}", hash_text(value != nullptr ? path + '=' + value : path));
  }
  std::error_code error;
  const std::uintmax_t bytes = std::filesystem::file_size(path, error);
  if (error) return std::nullopt;
  const bool is_installed = path.find("-packages/") != std::string::npos ||
                            path.starts_with("/usr/lib") || path.starts_with("/lib");
  if (!is_installed && bytes <= kLargestRead) return fmt::format("{:016x}", digest_file(path));
  const auto time = std::filesystem::last_write_time(path, error).time_since_epoch();
  return fmt::format("{} {}", bytes, time.count());
}

// With other search paths, a later import would find another file, though the old one is unchanged.
std::string digest_search_paths(const std::string& backend_spec) {
  const bool is_file = backend_spec.find('.') != std::string::npos;
  const std::filesystem::path folder =
      is_file ? std::filesystem::absolute(backend_spec).lexically_normal().parent_path() : "";
  const char* python = std::getenv("PYTHONPATH");
  return fmt::format("{:016x}",
                     hash_text(python != nullptr ? python : "", hash_text(folder.native())));
}

}  // namespace

LoadedCode::LoadedCode(const std::vector<std::string>& paths, const std::string& backend_spec)
    : at_opening_(add(paths)) {
  at_opening_.push_back({kSearchPaths, digest_search_paths(backend_spec)});
}

std::vector<LoadedFile> LoadedCode::add(const std::vector<std::string>& paths) {
  std::vector<LoadedFile> files;
  for (const std::string& path : paths) {
    if (!seen_.insert(path).second) continue;
    if (path.starts_with(kDeletedLibrary)) {
      files.push_back({path, path.substr(kDeletedLibrary.size())});
    } else if (auto digest = digest_code(path)) {
      const bool is_file = !path.starts_with(kEnvironmentVariable);
      files.push_back(
          {is_file ? std::filesystem::absolute(path).string() : path, std::move(*digest)});
    }
  }
  return files;
}

// Digests are compared apart from paths too, since a backend may build a library on every start,
// in a new temporary folder.
std::optional<std::string> LoadedCode::find_change(const std::vector<LoadedFile>& earlier) const {
  const auto digests_of = [](const std::vector<LoadedFile>& files) {
    std::set<std::string_view> digests;
    for (const LoadedFile& file : files) digests.insert(file.digest);
    return digests;
  };
  const auto loaded_now = digests_of(at_opening_);
  for (const auto& [path, digest] : earlier) {
    const std::optional<std::string> now = digest_code(path);
    if (now ? *now != digest : !loaded_now.contains(digest)) return path;
  }
  const auto loaded_earlier = digests_of(earlier);
  for (const auto& [path, digest] : at_opening_) {
    if (!loaded_earlier.contains(digest)) return path;
  }
  return std::nullopt;
}

}  // namespace opsweep
