#include "ops/eigh/operators.h"

#include <fmt/format.h>

#include "ops/eigh/matrix_inputs.h"
#include "ops/eigh/spectrum.h"
#include "ops/one_shape.h"
#include "ops/sweep_space.h"
#include "opsweep/error.h"

namespace opsweep::eigh {
namespace {

// What the judge keeps for each entry of one matrix, as measured.
constexpr double kBytesPerEntry = 96;

class Eigh final : public OneShapeOperator {
 public:
  explicit Eigh(bool with_vectors)
      : OneShapeOperator(make_signature(with_vectors), {8, 8}), with_vectors_(with_vectors) {}

  [[nodiscard]] Cost cost(const Problem& problem) const override {
    const Shape& shape = problem.inputs[0].value().shape;
    const auto entries = static_cast<double>(element_count(shape));
    const auto n = static_cast<double>(shape.back());
    return {entries * n, entries > 0 ? kBytesPerEntry * n * n : 0};
  }

  [[nodiscard]] std::optional<std::int64_t> reduction(const Problem& /*problem*/) const override {
    return std::nullopt;
  }

  [[nodiscard]] SweepSpace sweep_space() const override { return eigh::sweep_space(with_vectors_); }

  [[nodiscard]] const InputGenerator* generator() const override { return &matrix_generator(); }

  // Only the eigenvalues are unique.
  [[nodiscard]] std::optional<Tensor> reference(const Call& call, std::size_t output,
                                                const ChunkReader& /*ranks*/) const override {
    if (output != 0) return std::nullopt;
    const WideEnvironment environment;
    const Arguments args(call);
    std::vector<double> values;
    for (std::int64_t index = 0; index < args.batch && args.count() > 0; ++index) {
      const Hermitian a(args, index);
      if (!a.is_finite) {
        values.insert(values.end(), args.count(), std::numeric_limits<double>::quiet_NaN());
        continue;
      }
      const Spectrum spectrum(a, std::numeric_limits<double>::epsilon());
      for (std::int64_t k = args.first; k < args.last; ++k) {
        values.push_back(static_cast<double>(spectrum.at(k)));
      }
    }
    return tensor_of_doubles(args.w.value().shape(), std::move(values));
  }

  [[nodiscard]] bool may_reject(const Call& call, Profile profile) const override {
    const WideEnvironment environment;
    const Arguments args(call);
    if (profile == Profile::strict || args.n == 0) return false;
    for (std::int64_t index = 0; index < args.batch; ++index) {
      if (!Hermitian(args, index).is_finite) return true;
    }
    return false;
  }

  void expect(const Call& call, Judge& judge) const override { eigh::expect(call, judge); }

 private:
  void settle(const GivenOperands& /*given*/, Attributes& values) const override {
    if (number_or(values, "first", 0) == 0) values.erase("first");
  }

  // The dimensions are those of the batch, the order, and the number of wanted eigenvalues.
  [[nodiscard]] Problem infer(const GivenOperands& given, const Attributes& values) const override {
    const Shape shape = shape_of(given);
    element_count(shape);
    if (shape.size() < 2 || shape.back() != shape[shape.size() - 2]) {
      throw InvalidError(
          fmt::format("a must hold square matrices in its last two dimensions, but has shape {}",
                      format_dims(shape)));
    }
    const auto n = static_cast<double>(shape.back());
    const double first = number_or(values, "first", 0);
    const double last = number_or(values, "last", n);
    if (!(0 <= first && first <= last && last <= n)) {
      throw InvalidError(fmt::format("first={} and last={} must satisfy 0 <= first <= last <= {}",
                                     first, last, n));
    }
    Problem problem;
    const std::vector<DimId> batch = problem.add_dims({shape.begin(), shape.end() - 2}).axes;
    const DimId order = batch.size();
    const DimId wanted = order + 1;
    problem.dims.push_back({.extent = shape.back(), .is_reduced = true});
    problem.dims.push_back({.extent = static_cast<std::int64_t>(last - first)});
    const auto batch_of = [&](std::vector<DimId> axes) {
      axes.insert(axes.begin(), batch.begin(), batch.end());
      return problem.operand_of(std::move(axes));
    };
    problem.inputs = {batch_of({order, order})};
    problem.outputs = {batch_of({wanted})};
    if (with_vectors_) problem.outputs.emplace_back(batch_of({order, wanted}));
    return problem;
  }

  bool with_vectors_;
};

}  // namespace

void add_operators(OperatorList& list) {
  for (const bool with_vectors : {true, false})
    list.push_back(std::make_unique<Eigh>(with_vectors));
}

}  // namespace opsweep::eigh
