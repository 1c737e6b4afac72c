#include "case/case.h"
#include "execute/memory_needs.h"
#include "fuzz/fuzzer.h"
#include "testing/built_in.h"

void try_text(const std::string& text) {
  const opsweep::Case subject = opsweep::parse_case(text);
  if (!subject.invalid) require(opsweep::bytes_needed(subject) >= 0);
  // A canonical line that cannot be read again is a fault, and must not pass for a refusal.
  [&]() noexcept {
    require(opsweep::parse_case(subject.line).line == subject.line);
  }();  // NOLINT(bugprone-exception-escape)
}
