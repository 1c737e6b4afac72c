#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ops/operator.h"

namespace opsweep {

/// The operators that a run knows: the built-in ones, and those added to them. Copies are cheap,
/// and share the operators, which live as long as any copy that has them.
class Registry {
 public:
  /// The built-in operators.
  Registry();

  /// Throws Error if its name is taken, or if its signature is malformed or ambiguous.
  void add(std::shared_ptr<const Operator> op);
  /// For one that a user or a stored run defined, which replaces any other of its name.
  void restore(std::shared_ptr<const Operator> op);

  /// Sorted by name.
  [[nodiscard]] const OperatorList& all() const { return *all_; }
  [[nodiscard]] const OperatorList& added() const { return added_; }

  /// The heading under which a listing shows it, such as "Layers".
  [[nodiscard]] std::string_view heading_of(const Operator& op) const;

  /// In any letter case. Null if there is none.
  [[nodiscard]] const Operator* search(std::string_view name) const;
  /// Throws Error, with a suggestion, if there is none.
  [[nodiscard]] const Operator& find(std::string_view name) const;
  /// Those that match a name or a shell pattern such as "*_bw". Throws Error if none does.
  [[nodiscard]] std::vector<const Operator*> match(const std::string& pattern) const;

 private:
  std::shared_ptr<const OperatorList> all_;
  OperatorList added_;
};

}  // namespace opsweep
