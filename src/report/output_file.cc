#include "report/output_file.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "opsweep/error.h"
#include "store/chosen_runs.h"

namespace opsweep {

std::string prepare_output(const std::string& path) {
  namespace fs = std::filesystem;
  try {
    if (fs::exists(path) && !fs::is_regular_file(path)) {
      throw Error(fmt::format("cannot write {}: it is not a regular file", path));
    }
    if (names_database(path)) {
      throw Error(fmt::format("cannot write {}: it is, or is named like, a database", path));
    }
    const fs::path real = fs::weakly_canonical(fs::absolute(path));
    fs::create_directories(real.parent_path());
    return real;
  } catch (const fs::filesystem_error& error) {
    throw Error(fmt::format("cannot write {}: {}", path, error.code().message()));
  }
}

void check_is_no_input(const std::string& path, const std::vector<std::string>& inputs) {
  const std::string real = prepare_output(path);
  for (const std::string& input : inputs) {
    std::error_code not_a_path;
    const std::filesystem::path full = std::filesystem::absolute(input, not_a_path);
    if (std::filesystem::weakly_canonical(full, not_a_path) != real) continue;
    throw Error(fmt::format("cannot write {}: the command has another use for that file", path));
  }
}

void replace_file(const std::string& path, const std::function<void(std::ostream&)>& write) {
  namespace fs = std::filesystem;
  const std::string real = prepare_output(path);
  const std::string draft = fmt::format("{}.{}.tmp", real, getpid());
  const auto check = [&](bool succeeded) {
    if (!succeeded) throw Error(fmt::format("cannot write {}: {}", path, std::strerror(errno)));
  };
  try {
    std::ofstream file(draft, std::ios::binary);
    check(file.good());
    write(file);
    file.close();
    check(file.good());
    if (fs::exists(real)) fs::permissions(draft, fs::status(real).permissions());
    check(std::rename(draft.c_str(), real.c_str()) == 0);
  } catch (...) {
    unlink(draft.c_str());
    throw;
  }
}

}  // namespace opsweep
