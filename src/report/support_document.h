#pragma once

#include <optional>
#include <string>
#include <vector>

#include "report/support_text.h"

/// Files that hold support tables: either nothing else, or in regions between two marker lines.
///
///     <!-- opsweep-support begin elu_bw -->       .. opsweep-support begin *_bw
///     <!-- opsweep-support end -->                .. opsweep-support end
///
/// A byte-order mark, CRLF and spaces at the ends of lines make no difference.
namespace opsweep {

struct SupportRequest {
  /// For a whole file, and for a region whose marker names no operators.
  std::vector<std::string> patterns;
  /// For a whole file. By default, its ending says.
  std::optional<SupportFormat> format;
  bool has_figures = true;
  bool has_contracts = false;
};

/// Nothing if the file is up to date, and otherwise the first line that differs, with its place.
/// Throws Error if it cannot be read or its markers are wrong.
std::optional<std::string> find_stale_line(const std::string& path, const MeasuredSupport& measured,
                                           const SupportRequest& request);

/// Makes the file if need be, and returns whether it changed. Text outside regions keeps its bytes.
/// Throws Error for a file that has no markers and is someone's own work.
bool update_support_document(const std::string& path, const MeasuredSupport& measured,
                             const SupportRequest& request);

}  // namespace opsweep
