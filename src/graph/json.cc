// The JSON form of a graph. "The JSON form" in docs/reference/graphs.md describes it.

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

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

// The library would wrap a large number around, and round a fraction.
template <class Integer>
Integer integer_of(const Json& json) {
  const bool fits = json.is_number_unsigned()  ? std::in_range<Integer>(json.get<std::uint64_t>())
                    : json.is_number_integer() ? std::in_range<Integer>(json.get<std::int64_t>())
                                               : false;
  if (!fits)
    throw Error(fmt::format("{:.40} is not a whole number within range",
                            json.is_number() ? json.dump() : json.type_name()));
  return json.get<Integer>();
}

template <class Integer = std::int64_t>
std::vector<Integer> integers_of(const Json& list) {
  std::vector<Integer> integers;
  for (const Json& each : list.get_ref<const Json::array_t&>())
    integers.push_back(integer_of<Integer>(each));
  return integers;
}

Node node_of(const Json& json) {
  return {.primitive = primitive_names().parse(json.at("primitive").get<std::string>()),
          .operands = integers_of<NodeId>(json.value("operands", Json::array())),
          .shape = integers_of(json.at("shape")),
          .dtype = parse_dtype(json.at("dtype").get<std::string>()),
          .axes = integers_of(json.value("axes", Json::array())),
          .steps = integers_of(json.value("steps", Json::array())),
          .starts = integers_of(json.value("starts", Json::array())),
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
    if (const int format = integer_of<int>(json.at("format")); format != kGraphFormat) {
      throw Error(fmt::format("it has format {}, and this opsweep reads {}", format, kGraphFormat));
    }
    graph.outputs = integers_of<NodeId>(json.at("outputs"));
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
