#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ops/comparison.h"
#include "ops/signature.h"

namespace opsweep {

/// Keys of a case line, each with the values that it takes. Every combination is a case.
using Axes = std::vector<std::pair<std::string, std::vector<std::string>>>;

struct DefaultSuite {
  std::string name;
  Axes axes;
};

/// An operator's contract. The engine knows operators through this class alone.
class Operator {
 public:
  explicit Operator(Signature signature) : signature_(std::move(signature)) {}
  virtual ~Operator() = default;
  Operator(const Operator&) = delete;
  Operator& operator=(const Operator&) = delete;

  [[nodiscard]] const Signature& signature() const { return signature_; }
  [[nodiscard]] const std::string& name() const { return signature_.name; }

  [[nodiscard]] virtual std::vector<DefaultSuite> default_sweep() const = 0;

  /// Input values at which the result changes abruptly; `input=special` aims at them.
  [[nodiscard]] virtual std::vector<double> kinks(const Attributes& attributes) const = 0;

  /// Other values for it to aim at.
  [[nodiscard]] virtual std::vector<double> landmarks() const { return {}; }

  /// The true values of an input whose role is `statistic`, from the inputs before it.
  [[nodiscard]] virtual std::vector<double> derive(const Call& /*call*/,
                                                   std::size_t /*input*/) const {
    return {};
  }

  /// The true values of one output in row-major order, from the inputs as stored. Empty where
  /// the answer is not unique.
  [[nodiscard]] virtual std::vector<double> reference(const Call& call,
                                                      std::size_t output) const = 0;

  /// Whether the backend may reject these inputs' values instead of giving results.
  [[nodiscard]] virtual bool may_reject(const Call& /*call*/, Profile /*profile*/) const {
    return false;
  }

  /// Judges the outputs of a finished call.
  [[nodiscard]] virtual Comparison compare(const Call& call, const Criteria& criteria) const = 0;

 private:
  Signature signature_;
};

using OperatorList = std::vector<std::unique_ptr<const Operator>>;

/// Sorted by name.
const OperatorList& operators();

/// Throws Error, with a suggestion, if there is none of that name.
const Operator& find_operator(std::string_view name);

/// The operators that match a name or a shell pattern such as "*_bw". Throws Error if none does.
std::vector<const Operator*> match_operators(const std::string& pattern);

}  // namespace opsweep
