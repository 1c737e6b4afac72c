#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace opsweep {

/// "bundled:NAME" stands for a file's path.
inline constexpr std::string_view kBundledPrefix = "bundled:";

/// One of the files in sweeps/ and known/, which are compiled in.
struct BundledFile {
  enum class Folder : std::uint8_t { sweeps, known };

  Folder folder;
  std::string_view name;
  std::string_view text;
};

std::span<const BundledFile> bundled_files();

bool is_bundled(std::string_view path);

/// With or without the prefix, from one folder or from any. Throws Error for an unknown name.
const BundledFile& find_bundled(std::string_view name, std::optional<BundledFile::Folder> folder);

/// As read_file, and a bundled name gives that file of the folder.
std::string read_file_or_bundled(const std::string& path, BundledFile::Folder folder,
                                 std::uintmax_t limit);

}  // namespace opsweep
