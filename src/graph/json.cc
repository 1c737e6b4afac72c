// The JSON form of a graph. "The JSON form" in docs/reference/graphs.md describes it.

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "graph/graph.h"

namespace opsweep::graph {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kGraphFormat = 1;

Json json_of(const Node& node) {
  Json json{{"primitive", to_string(node.primitive)},
            {"shape", node.shape},
            {"dtype", to_string(node.dtype)}};
  if (!node.operands.empty()) json["operands"] = node.operands;
  if (!node.axes.empty()) json["axes"] = node.axes;
  if (!node.steps.empty()) json["steps"] = node.steps;
  if (!node.starts.empty()) json["starts"] = node.starts;
  // As text, since JSON has no infinity.
  if (node.number != 0 || std::signbit(node.number))
    json["number"] = fmt::format("{}", node.number);
  if (!node.name.empty()) json["name"] = node.name;
  if (node.is_fused) json["fused"] = true;
  return json;
}

Node node_of(const Json& json) {
  return {.primitive = primitive_names().parse(json.at("primitive").get<std::string>()),
          .operands = json.value("operands", std::vector<NodeId>()),
          .shape = json.at("shape").get<Shape>(),
          .dtype = parse_dtype(json.at("dtype").get<std::string>()),
          .axes = json.value("axes", Axes()),
          .steps = json.value("steps", Strides()),
          .starts = json.value("starts", Shape()),
          .number = parse_real(json.value("number", "0")),
          .name = json.value("name", ""),
          .is_fused = json.value("fused", false)};
}

}  // namespace

std::string to_json(const Graph& graph) {
  Json json{{"format", kGraphFormat}, {"nodes", Json::array()}, {"outputs", graph.outputs}};
  for (const Node& node : graph.nodes) json["nodes"].push_back(json_of(node));
  return json.dump();
}

Graph from_json(std::string_view text) {
  Graph graph;
  std::string place = "the graph";
  try {
    const Json json = Json::parse(text);
    if (const int format = json.at("format").get<int>(); format != kGraphFormat) {
      throw Error(fmt::format("it has format {}, and this opsweep reads {}", format, kGraphFormat));
    }
    graph.outputs = json.at("outputs").get<std::vector<NodeId>>();
    for (const Json& node : json.at("nodes")) {
      place = fmt::format("node {} of the graph", graph.size());
      graph.add(node_of(node));
    }
  } catch (const std::exception& error) {
    throw Error(fmt::format("cannot read {}: {}", place, error.what()));
  }
  for (const NodeId output : graph.outputs) {
    if (output >= 0 && output < graph.size()) continue;
    throw Error(fmt::format("cannot read the graph: its output {} is no node", output));
  }
  return graph;
}

}  // namespace opsweep::graph
