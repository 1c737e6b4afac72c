#include "support/files.h"

#include <fmt/format.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "opsweep/error.h"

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

}  // namespace opsweep
