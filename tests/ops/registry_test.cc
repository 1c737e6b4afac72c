#include "ops/registry.h"

#include <cmath>

#include "ops/definitions.h"
#include "testing/declared_operator.h"
#include "testing/errors.h"

namespace opsweep::test {
namespace {

// What Registry::add says to `lookup` after one change.
std::string refusal_of(const std::function<void(Signature&)>& change) {
  Signature signature = lookup_signature();
  change(signature);
  Registry registry;
  std::string message = error_from([&] { registry.add(declare(signature)); });
  EXPECT_EQ(registry.added().size(), message == "no error" ? 1 : 0);
  return message;
}

TEST(Registry, AddsToOneCopyAlone) {
  Registry registry;
  const Registry before = registry;
  registry.add(declare(lookup_signature()));
  EXPECT_EQ(registry.find("LOOKUP").name(), "lookup");
  EXPECT_EQ(registry.match("look*").size(), 1);
  EXPECT_TRUE(std::ranges::is_sorted(registry.all(), {}, &Operator::name));
  EXPECT_EQ(before.search("lookup"), nullptr);
  EXPECT_EQ(Registry().search("lookup"), nullptr);
}

TEST(Registry, RefusesANameThatIsTaken) {
  Registry registry;
  registry.add(declare(lookup_signature()));
  EXPECT_ERROR(Error, registry.add(declare(lookup_signature())), "named lookup already");
  EXPECT_THAT(refusal_of([](Signature& s) { s.name = "relu"; }),
              testing::HasSubstr("named relu already"));
}

TEST(Registry, RefusesAMalformedOrAmbiguousSignature) {
  const std::vector<std::pair<void (*)(Signature&), const char*>> changes{
      {[](Signature&) {}, "no error"},
      {[](Signature& s) { s.name = "look up"; }, "'look up' is not a name"},
      {[](Signature& s) { s.name = "Lookup"; }, "'Lookup' is not a name of small letters"},
      {[](Signature& s) { s.outputs.clear(); }, "needs an input whose role is `value`, and an"},
      {[](Signature& s) { s.inputs[0].role = Role::parameter; }, "needs an input whose role"},
      {[](Signature& s) { s.inputs[0].name = "out"; }, "the name out is taken"},
      {[](Signature& s) { s.outputs[0].name = "table"; }, "the name table is taken"},
      {[](Signature& s) { s.inputs[0].dims[1] = "E"; }, "table has the dimension 'E', which"},
      {[](Signature& s) { s.outputs[0].dims[1] = "E"; }, "y has the dimension 'E', which"},
      {[](Signature& s) { s.inputs[1].indexes = ""; }, "ids has the dimension '', which"},
      {[](Signature& s) { s.inputs[0].indexes = "E"; }, "table has the dimension 'E', which"},
      {[](Signature& s) { s.outputs[0].like = 2; }, "y is like input 2, but there are 2"},
      {[](Signature& s) { s.inputs[0].option = "tabled"; }, "table cannot be left out"},
      {[](Signature& s) { s.inputs[1].count = "n"; }, "ids is counted by n, which"},
      {[](Signature& s) { s.input_keys = {{"rank", "1"}}; }, "input keys need a generator"},
      {[](Signature& s) { s.dims.push_back({"m"}); }, "the name m is taken, in some letter case"},
      {[](Signature& s) { s.attributes = {{"d"}}; }, "the name d is taken"},
      {[](Signature& s) { s.attributes = {{"op"}}; }, "the name op is taken"},
      {[](Signature& s) { s.attributes = {{"mesh", AttributeType::mesh}}; }, "one input and one"}};
  for (const auto& [change, message] : changes) {
    EXPECT_THAT(refusal_of(change), testing::HasSubstr(message));
  }
}

TEST(Definitions, KeepASignatureWhole) {
  Signature signature = join_signature();
  signature.inputs[0].if_absent = -HUGE_VAL;
  signature.outputs[0].may_alias = {0};
  signature.attributes.push_back({"limit", AttributeType::real, HUGE_VAL});
  signature.attributes.push_back({"window", AttributeType::sizes, Shape{2, 3}});
  Registry registry;
  registry.add(declare(signature));
  registry.add(declare(lookup_signature()));

  const Registry read = read_definitions(write_definitions(registry));
  const Signature& join = read.find("join").signature();
  EXPECT_EQ(join.to_string(), "join(x0, ..., *, bias=None, count=2, limit=inf, window=2x3) -> y");
  EXPECT_EQ(join.inputs[0].if_absent, -HUGE_VAL);
  EXPECT_EQ(join.inputs[3].dims, (std::vector<std::string>{"M", "W2"}));
  EXPECT_EQ(join.outputs[0].may_alias, signature.outputs[0].may_alias);
  EXPECT_EQ(read.find("lookup").signature().inputs[1].indexes, "V");
  EXPECT_EQ(write_definitions(read), write_definitions(registry));
}

TEST(Definitions, AreRefusedIfDamagedOrLater) {
  EXPECT_EQ(write_definitions(Registry()), "");
  EXPECT_ERROR(Error, read_definitions("{"), "cannot read the definitions");
  EXPECT_ERROR(Error, read_definitions(R"({"format":2})"), "format 2, from a later opsweep");
}

}  // namespace
}  // namespace opsweep::test
