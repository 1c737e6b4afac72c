// Shrinking goes by an attribute's type, whatever its name suggests.

#include <gmock/gmock.h>

#include "ops/one_shape.h"
#include "opsweep/error.h"
#include "shrink/shrink.h"

namespace opsweep::test {
namespace {

std::int64_t length_along(const Shape& shape, const Attributes& values) {
  const auto axis = static_cast<std::int64_t>(number(values, "along"));
  if (axis < -std::ssize(shape) || axis >= std::ssize(shape)) throw InvalidError("no such axis");
  return shape[axis < 0 ? axis + std::ssize(shape) : axis];
}

class Scan final : public OneShapeOperator {
 public:
  Scan()
      : OneShapeOperator({.name = "scan",
                          .inputs = {{"x"}},
                          .outputs = {{"y"}},
                          .attributes = {{"along", AttributeType::axis, 0.0},
                                         {"reverse", AttributeType::flag, 0.0},
                                         {"padding", AttributeType::size, 64.0},
                                         {"head_dim", AttributeType::integer, 1.0},
                                         {"scale", AttributeType::real, 1.0}}},
                         {8}) {}

  void expect(const Call& /*call*/, Judge& /*judge*/) const override {}

 private:
  [[nodiscard]] Problem infer(const GivenOperands& given, const Attributes& values) const override {
    length_along(shape_of(given), values);
    return OneShapeOperator::infer(given, values);
  }
};

using Trigger = bool (*)(const Shape&, const Attributes&);

class Triggered final : public Backend {
 public:
  explicit Triggered(Trigger fails) : fails_(fails) {}
  [[nodiscard]] BackendInfo info() const override { return {"triggered", "1"}; }
  void check_support(const Call& /*call*/) override {}
  void run(const Call& call) override {
    const Tensor& x = call.inputs[0].value();
    if (fails_(x.shape(), call.attributes)) throw Error("triggered");
    call.outputs[0].value().write(0, x.values());
  }

 private:
  Trigger fails_;
};

std::string smallest(const std::string& line, Trigger fails) {
  Registry operators;
  operators.add(std::make_shared<Scan>());
  const auto start = [&] { return run_in_process(std::make_unique<Triggered>(fails), operators); };
  return shrink_case(line, operators, start, {}).smallest.line;
}

using testing::HasSubstr;

TEST(ShrunkAttributes, KeepAFlagOnlyIfItMatters) {
  const std::string line = "scan reverse=yes";
  EXPECT_THAT(smallest(line, [](auto&, auto&) { return true; }), HasSubstr(" reverse=no "));
  EXPECT_THAT(smallest(line, [](auto&, auto& values) { return number(values, "reverse") != 0; }),
              HasSubstr("scan shape=1 dtype=f32 along=0 reverse=yes "));
}

TEST(ShrunkAttributes, FollowTheirAxisAsOthersAreDropped) {
  // Only the named axis is long enough, and it must not be the last.
  const Trigger fails = [](const Shape& shape, const Attributes& values) {
    return length_along(shape, values) == 7 && shape.back() != 7;
  };
  for (const std::string axis : {"2", "-2"}) {
    EXPECT_THAT(smallest("scan shape=2x3x7x4 along=" + axis, fails),
                HasSubstr("scan shape=7x1 dtype=f32 along=0 "));
  }
}

TEST(ShrunkAttributes, LowerASizeBelowItsDefault) {
  const Trigger fails = [](auto&, auto& values) { return number(values, "padding") >= 5; };
  EXPECT_THAT(smallest("scan padding=100 case.padding=zero", fails),
              testing::AllOf(HasSubstr(" padding=5 "), testing::Not(HasSubstr("case."))));
}

TEST(ShrunkAttributes, AreNotTakenForAnAxisOrAScaleOfTheInputsByName) {
  const Trigger fails = [](auto&, auto& values) {
    return number(values, "head_dim") >= 2 && number(values, "scale") == 3;
  };
  EXPECT_THAT(smallest("scan shape=4x5x6 head_dim=9 scale=3", fails),
              testing::AllOf(HasSubstr(" shape=1 "), HasSubstr(" head_dim=9 scale=3 input=1")));
}

}  // namespace
}  // namespace opsweep::test
