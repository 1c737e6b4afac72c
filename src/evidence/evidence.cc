#include "evidence/evidence.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "evidence/json_numbers.h"
#include "support/text.h"

namespace opsweep {
namespace {

using Json = nlohmann::ordered_json;

const NameTable<Topic>& topic_names() {
  static const NameTable<Topic> table(
      "topic",
      {{"place", Topic::place}, {"inputs", Topic::inputs}, {"hypothesis", Topic::hypothesis}});
  return table;
}

Json extent_to_json(Extent extent) { return Json::array({extent.height, extent.width}); }

Extent extent_from_json(const Json& json) {
  return {json.at(0).get<std::int64_t>(), json.at(1).get<std::int64_t>()};
}

Json finding_to_json(const Finding& finding) {
  Json json{{"topic", topic_names().name(finding.topic)}, {"label", finding.label}};
  if (!finding.subject.empty()) json["subject"] = finding.subject;
  json["claim"] = finding.claim;
  if (!finding.detail.empty()) json["detail"] = finding.detail;
  for (const double value : finding.values) json["values"].push_back(real_to_json(value));
  json["unit"] = finding.unit;
  json["inside"] = {{"wrong", finding.split.wrong_inside}, {"right", finding.split.right_inside}};
  json["outside"] = {{"wrong", finding.split.wrong_outside},
                     {"right", finding.split.right_outside}};
  return json;
}

Finding finding_from_json(const Json& json) {
  const auto count = [&](const char* side, const char* outcome) {
    return json.at(side).at(outcome).get<std::int64_t>();
  };
  Finding finding{.topic = topic_names().parse(json.at("topic").get<std::string>()),
                  .label = json.at("label").get<std::string>(),
                  .subject = json.value("subject", ""),
                  .claim = json.at("claim").get<std::string>(),
                  .detail = json.value("detail", ""),
                  .unit = json.at("unit").get<std::string>(),
                  .split = {count("inside", "wrong"), count("inside", "right"),
                            count("outside", "wrong"), count("outside", "right")}};
  for (const Json& value : json.value("values", Json::array())) {
    finding.values.push_back(real_from_json(value));
  }
  return finding;
}

Json map_to_json(const WrongMap& map) {
  Json json{{"output", map.output}};
  if (map.rank) json["rank"] = *map.rank;
  json["size"] = extent_to_json(map.size);
  json["cell"] = extent_to_json(map.cell);
  json["tiled"] = map.is_tiled;
  if (map.shard) json["shard"] = extent_to_json(*map.shard);
  json["rows"] = map.rows;
  return json;
}

WrongMap map_from_json(const Json& json) {
  WrongMap map{.output = json.at("output").get<std::string>(),
               .size = extent_from_json(json.at("size")),
               .cell = extent_from_json(json.at("cell")),
               .is_tiled = json.at("tiled").get<bool>(),
               .rows = json.at("rows").get<std::vector<std::string>>()};
  if (json.contains("rank")) map.rank = json.at("rank").get<std::int64_t>();
  if (json.contains("shard")) map.shard = extent_from_json(json.at("shard"));
  return map;
}

Json profile_to_json(const ErrorProfile& profile) {
  Json bins = Json::array();
  for (const ErrorProfile::Bin& bin : profile.bins) {
    bins.push_back(Json::array({real_to_json(bin.low), real_to_json(bin.high), bin.right, bin.wrong,
                                real_to_json(bin.worst_error)}));
  }
  return {{"output", profile.output}, {"input", profile.input}, {"bins", std::move(bins)}};
}

ErrorProfile profile_from_json(const Json& json) {
  ErrorProfile profile{json.at("output").get<std::string>(), json.at("input").get<std::string>()};
  for (const Json& bin : json.at("bins")) {
    profile.bins.push_back({real_from_json(bin.at(0)), real_from_json(bin.at(1)),
                            bin.at(2).get<std::int64_t>(), bin.at(3).get<std::int64_t>(),
                            real_from_json(bin.at(4))});
  }
  return profile;
}

Json reals_to_json(const std::vector<double>& values) {
  Json json = Json::array();
  for (const double value : values) json.push_back(real_to_json(value));
  return json;
}

std::vector<double> reals_from_json(const Json& json) {
  std::vector<double> values;
  for (const Json& value : json) values.push_back(real_from_json(value));
  return values;
}

}  // namespace

std::string describe(const Finding& finding) {
  const auto [wrong_inside, right_inside, wrong_outside, right_outside] = finding.split;
  std::string text = finding.claim;
  if (!finding.detail.empty()) text += fmt::format(" ({})", finding.detail);
  if (finding.topic == Topic::hypothesis) {
    return text + fmt::format(": this fits {} of {} {}", wrong_inside + right_inside,
                              wrong_inside + right_inside + wrong_outside + right_outside,
                              finding.unit);
  }
  text += fmt::format(": {} of {} {} are wrong", wrong_inside, wrong_inside + right_inside,
                      finding.unit);
  if (wrong_outside + right_outside == 0) return text;
  return text + fmt::format(" there, and {} of {} elsewhere", wrong_outside,
                            wrong_outside + right_outside);
}

Json to_json(const Evidence& evidence) {
  Json json{{"findings", Json::array()}};
  for (const Finding& finding : evidence.findings) {
    json["findings"].push_back(finding_to_json(finding));
  }
  if (evidence.map) json["map"] = map_to_json(*evidence.map);
  if (evidence.profile) json["profile"] = profile_to_json(*evidence.profile);
  if (const std::optional<RightValues>& right = evidence.right_values) {
    json["right_values"] = {{"input", right->input},
                            {"nearest", reals_to_json(right->nearest)},
                            {"outermost", reals_to_json(right->outermost)}};
  }
  return json;
}

Evidence evidence_from_json(const Json& json) {
  Evidence evidence;
  for (const Json& finding : json.at("findings")) {
    evidence.findings.push_back(finding_from_json(finding));
  }
  if (json.contains("map")) evidence.map = map_from_json(json.at("map"));
  if (json.contains("profile")) evidence.profile = profile_from_json(json.at("profile"));
  if (const auto right = json.find("right_values"); right != json.end()) {
    evidence.right_values = {right->at("input").get<std::string>(),
                             reals_from_json(right->at("nearest")),
                             reals_from_json(right->at("outermost"))};
  }
  return evidence;
}

}  // namespace opsweep
