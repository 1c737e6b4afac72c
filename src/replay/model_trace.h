#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "backends/backend.h"
#include "ops/registry.h"

/// A model's calls, as `opsweep trace` records them: see docs/guides/models.md.
namespace opsweep::replay {

/// Calls of an ATen operator that differ only in the values of their tensors.
struct ModelCall {
  /// Such as "aten.addmm".
  std::string name;
  /// The call with its arguments, and where the model first made it.
  std::string description;
  std::int64_t count = 0;
  /// Of the time of all calls.
  double share = 0;
  /// The canonical lines that check it.
  std::vector<std::string> cases;
  /// Why there is no case, or empty.
  std::string uncovered;
};

struct ModelCases {
  /// Those of one operator are together, and the operator with the largest share comes first.
  std::vector<ModelCall> calls;
  /// Whether operands were made contiguous, for a backend that takes no strides.
  bool has_lost_strides = false;
};

/// By its first bytes. A file that cannot be read is none, and neither is a pipe.
bool is_model_trace(const std::string& path);

/// Chooses among the cases that the Python package, which reads the file, offers for each call.
/// `offers` is the JSON of _trace/offers.py.
ModelCases cases_of_model(std::string_view offers, const BackendInfo& backend,
                          const Registry& operators);

}  // namespace opsweep::replay
