#include "explain/condition.h"

#include "fuzz/fuzzer.h"

void try_text(const std::string& text) {
  using opsweep::Condition;
  static const opsweep::Vocabulary vocabulary{opsweep::Registry()};
  static const opsweep::CaseFacts facts("elu_bw shape=3x70 dtype=bf16 layout=tile shard=height",
                                        vocabulary.operators());
  const Condition condition = Condition::parse(text, vocabulary);
  [&]() noexcept {  // NOLINT(bugprone-exception-escape): a refusal here is a fault
    const Condition again = Condition::parse(condition.to_string(), vocabulary);
    require(again.to_string() == condition.to_string());
    require(again.holds(facts) == condition.holds(facts));
  }();
}
