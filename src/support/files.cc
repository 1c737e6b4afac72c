#include "support/files.h"

#include <fmt/format.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "opsweep/error.h"
#include "support/hash.h"

namespace opsweep {

std::string read_file(const std::string& path, std::uintmax_t limit) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  std::array<char, 65536> piece{};
  while (file) {
    file.read(piece.data(), piece.size());
    text.append(piece.data(), file.gcount());
    if (text.size() > limit) {
      throw Error(fmt::format("{} is past the limit of {} bytes", path, limit));
    }
  }
  if (!file.eof()) throw Error(fmt::format("cannot read {}: {}", path, std::strerror(errno)));
  return text;
}

std::uint64_t digest_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::uint64_t digest = 0;
  std::string piece(1 << 16, '\0');
  while (file.read(piece.data(), std::ssize(piece)).gcount() > 0) {
    digest = hash_text(std::string_view(piece).substr(0, file.gcount()), digest);
  }
  return digest;
}

}  // namespace opsweep
