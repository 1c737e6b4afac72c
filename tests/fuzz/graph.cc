// Reads a graph, and if it is small, judges a result against it.

#include <algorithm>

#include "fuzz/fuzzer.h"
#include "graph/compare.h"
#include "ops/graph/graph_operator.h"

namespace {

using namespace opsweep;

bool is_small(const graph::Graph& read) {
  constexpr std::int64_t kMostElements = 256;
  return std::ranges::all_of(read.nodes, [](const graph::Node& node) {
    return element_count(node.shape) <= kMostElements &&
           std::ranges::count_if(node.shape, [](auto size) { return size > kMostElements; }) == 0;
  });
}

Tensor zeros_like(const graph::Node& node) {
  const Tensor tensor(Geometry(node.shape, node.dtype));
  std::ranges::fill(tensor.buffer(0), std::byte{0});
  return tensor;
}

}  // namespace

void try_text(const std::string& text) {
  const auto read = std::make_shared<const graph::Graph>(graph::from_json(text));
  [&]() noexcept {  // NOLINT(bugprone-exception-escape): a refusal here is a fault
    require(to_json(graph::from_json(to_json(*read))) == to_json(*read));
  }();
  if (read->outputs.empty() || !is_small(*read)) return;
  Call call;
  for (const graph::Node& node : read->nodes) {
    if (node.primitive == graph::Primitive::input) call.inputs.emplace_back(zeros_like(node));
  }
  for (const graph::NodeId output : read->outputs)
    call.outputs.emplace_back(zeros_like((*read)[output]));
  const auto op =
      graph::operator_for_call({{read}}, std::vector<std::string>(call.inputs.size(), "x"),
                               std::vector<std::string>(call.outputs.size(), "y"), call);
  call.signature = &op->signature();
  const Comparison found = op->compare(call, {});
  require(found.wrong <= found.elements);
}
