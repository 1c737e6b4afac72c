#include "report/rerun.h"

#include <fmt/format.h>

#include "ops/definitions.h"
#include "support/shell.h"

namespace opsweep {

std::string judging_options(const std::vector<std::string>& operator_files,
                            const Arithmetics& declared) {
  std::string text;
  for (const std::string& path : operator_files) text += " --ops " + shell_word(path);
  if (!declared.empty())
    text += fmt::format(" --arithmetic {}", fmt::join(names_of(declared), ","));
  return text;
}

std::optional<std::string> options_to_rerun(const Store& store, const RunRecord& run) {
  if (run.backend_spec.empty()) return std::nullopt;
  const bool is_standard = run.profile == to_string(Profile::standard);
  const Registry operators = store.operators(run.id);
  Arithmetics declared;
  if (!operators.added().empty()) {
    store.for_each_result(run.id, [&](std::int64_t /*position*/, const Result& result) {
      if (declared.empty()) declared = result.verdict.arithmetic;
    });
  }
  return fmt::format("--backend {}{}{}", shell_word(run.backend_spec),
                     is_standard ? "" : " --profile " + shell_word(run.profile),
                     judging_options(source_files(operators), declared));
}

}  // namespace opsweep
