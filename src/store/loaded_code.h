// Which code a run has tested, so that it is resumed only while that code is unchanged. A backend's
// version cannot tell: it is fixed on opening, and a function may import more at any call.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "store/store.h"

namespace opsweep {

class LoadedCode {
 public:
  /// `paths` are what the backend has loaded to open. `backend_spec` is the value of `--backend`.
  LoadedCode(const std::vector<std::string>& paths, const std::string& backend_spec);

  [[nodiscard]] const std::vector<LoadedFile>& at_opening() const { return at_opening_; }

  /// Digests those of the paths that it has not seen before, and that are files.
  std::vector<LoadedFile> add(const std::vector<std::string>& paths);

  /// Names something that differs from what an earlier run loaded, if anything does.
  [[nodiscard]] std::optional<std::string> find_change(
      const std::vector<LoadedFile>& earlier) const;

 private:
  std::set<std::string> seen_;
  std::vector<LoadedFile> at_opening_;
};

}  // namespace opsweep
