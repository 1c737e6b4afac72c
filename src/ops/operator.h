#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "judge/comparison.h"
#include "judge/rank_inputs.h"
#include "ops/call.h"
#include "ops/problem.h"

namespace opsweep {

class InputGenerator;
class Judge;
struct SweepSpace;

/// Keys of a case line, each with the values that it takes. Every combination is a case.
using Axes = std::vector<std::pair<std::string, std::vector<std::string>>>;

/// What judging one call takes, besides its operands.
struct Cost {
  double flops = 0;
  double judge_bytes = 0;
  /// Whether the flops are those of the call's own matrix products, which `bench` then reports.
  bool is_of_products = false;
};

/// For one rank of a mesh, the lowest rank that must have the same input, and the same result.
struct RankTwins {
  std::int64_t input = 0;
  std::int64_t result = 0;
};

/// An operator's contract. The engine knows operators through this class alone.
///
/// One whose signature names its dimensions need only override `expect`.
/// docs/internals/architecture.md has an example.
class Operator {
 public:
  explicit Operator(Signature signature);
  virtual ~Operator() = default;
  Operator(const Operator&) = delete;
  Operator& operator=(const Operator&) = delete;

  [[nodiscard]] const Signature& signature() const { return signature_; }
  [[nodiscard]] const std::string& name() const { return signature_.name; }

  /// What a worker needs besides the signature to make this operator again. See definitions.h.
  [[nodiscard]] virtual std::string body() const { return {}; }

  // From settings to a problem. By default, sizes go by the signature's dimensions.

  /// The keys of a case line that give sizes, besides those such as `x.shape`.
  [[nodiscard]] virtual std::vector<std::string> size_keys() const;
  /// The sizes as a canonical line has them, even if they do not fit together.
  [[nodiscard]] virtual Settings spell_sizes(const GivenOperands& given,
                                             const Attributes& values) const;
  /// Adds the defaults, and removes what says nothing. Throws Error for an unknown name or a value
  /// of the wrong type.
  [[nodiscard]] Attributes complete(const GivenOperands& given, Attributes values) const;
  /// For complete attributes. Throws InvalidError, with the reason, if there is no such problem.
  [[nodiscard]] Problem problem_of(const GivenOperands& given, Attributes values) const;
  /// The dtype that an output has unless a case chooses another. The call may be invalid, but has
  /// the output's input.
  [[nodiscard]] virtual DType default_dtype(std::size_t output, const GivenOperands& given,
                                            const Attributes& values) const;
  /// That of a direct call, or of one rank's part of it. Throws Error unless the tensors fit it.
  [[nodiscard]] Problem check_call(const Operands& inputs, const Operands& outputs,
                                   Attributes values) const;
  /// Throws InvalidError if an output cannot have this dtype or these strides.
  void check_output(const Problem& problem, std::size_t output, const Geometry& geometry) const;

  /// By default, one operation for each combination of indices.
  [[nodiscard]] virtual Cost cost(const Problem& problem) const;
  /// The elements that share one result or parameter, for the fact `reduction`. By default, the
  /// product of the reduced dimensions, if there are any.
  [[nodiscard]] virtual std::optional<std::int64_t> reduction(const Problem& problem) const;
  /// For a problem with a mesh. By default no two ranks are alike.
  [[nodiscard]] virtual RankTwins twins(const Problem& /*problem*/, std::int64_t rank) const {
    return {rank, rank};
  }

  // Inputs.

  /// What its default sweep varies. By default, all that the signature declares.
  [[nodiscard]] virtual SweepSpace sweep_space() const;
  /// Null if the general distributions fill its inputs.
  [[nodiscard]] virtual const InputGenerator* generator() const { return nullptr; }
  /// Input values at which the result changes abruptly; `input=special` aims at them.
  [[nodiscard]] virtual std::vector<double> kinks(const Attributes& /*attributes*/) const {
    return {};
  }
  /// Other values for it to aim at.
  [[nodiscard]] virtual std::vector<double> landmarks() const { return {}; }
  /// The true values of an input whose role is `statistic`, from the inputs before it.
  [[nodiscard]] virtual std::vector<double> derive(const Call& /*call*/,
                                                   std::size_t /*input*/) const {
    return {};
  }

  // Results.

  /// Gives the judge expected values and bounds, or properties, for each output of a finished call.
  /// A call over a mesh is that of one rank, and the criteria have every rank's input.
  virtual void expect(const Call& call, Judge& judge) const;
  /// Judges a finished call, which may hold every rank of a mesh. By default, through `expect`.
  [[nodiscard]] virtual Comparison compare(const Call& call, const Criteria& criteria) const;
  /// The true values of one output, as f64 unless that would lose something. Nothing where they are
  /// not unique. `ranks` gives every rank's input, for a call over a mesh.
  [[nodiscard]] virtual std::optional<Tensor> reference(const Call& /*call*/,
                                                        std::size_t /*output*/,
                                                        const ChunkReader& /*ranks*/) const {
    return std::nullopt;
  }
  /// Whether the backend may reject these inputs' values instead of giving results.
  [[nodiscard]] virtual bool may_reject(const Call& /*call*/, Profile /*profile*/) const {
    return false;
  }

 protected:
  /// Adds the defaults that depend on other attributes or on the sizes, and removes attributes that
  /// say nothing. The call may be invalid.
  virtual void settle(const GivenOperands& /*given*/, Attributes& /*values*/) const {}
  /// Gives the dimensions, and the shape of each operand that the call may have. Throws
  /// InvalidError with the rule that is broken.
  [[nodiscard]] virtual Problem infer(const GivenOperands& given, const Attributes& values) const;
  /// The extent of a named dimension that no input has, such as the height of a convolution's
  /// result. `so_far` has the inputs. Nothing leaves it to the case.
  [[nodiscard]] virtual std::optional<std::int64_t> derive_extent(
      std::string_view /*dim*/, const Problem& /*so_far*/, const Attributes& /*values*/) const {
    return std::nullopt;
  }

 private:
  Signature signature_;
};

using OperatorList = std::vector<std::shared_ptr<const Operator>>;

/// A contiguous f64 tensor that owns these values.
Tensor tensor_of_doubles(const Shape& shape, std::vector<double> values);

/// What a direct call says about its operands.
GivenOperands given_by(const Signature& signature, const Operands& inputs);

}  // namespace opsweep
