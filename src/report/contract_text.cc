#include "report/contract_text.h"

#include <fmt/format.h>

namespace opsweep {
namespace {

std::string describe_input(const Input& input) {
  if (!input.summary.empty()) return input.summary;
  if (input.role == Role::index) return "indices along " + input.indexes;
  if (input.may_be_scalar) return "a tensor or a number";
  if (input.role == Role::condition) return "true where it is not zero";
  if (input.role == Role::parameter) return "a tensor of parameters";
  return input.role == Role::statistic ? "a tensor of statistics" : "";
}

std::string describe_attribute(const Attribute& attribute) {
  std::vector<std::string> forms;
  if (attribute.type == AttributeType::flag) return "yes or no";
  if (attribute.is_list())
    forms.emplace_back(attribute.type == AttributeType::pairs ? "a list of pairs"
                                                              : "a list of whole numbers");
  if (!attribute.choices.empty()) {
    forms.push_back(fmt::format("one of {}", fmt::join(attribute.choices, ", ")));
  }
  if (forms.empty() && attribute.is_integer()) return "a whole number";
  return fmt::format("{}", fmt::join(forms, ", or "));
}

}  // namespace

std::vector<std::string> operand_notes(const Signature& signature) {
  // Neighbours that are alike share a note.
  std::vector<std::string> notes;
  std::string names;
  std::string last;
  const auto add = [&](const std::string& name, std::string text, const std::string& option) {
    if (!option.empty()) text += fmt::format("{}only with {}", text.empty() ? "" : ", ", option);
    if (text.empty()) return;
    if (text != last) notes.emplace_back();
    names = text == last ? names + ", " + name : name;
    last = std::move(text);
    notes.back() = names + ": " + last;
  };
  for (const Input& input : signature.inputs) add(input.name, describe_input(input), input.option);
  for (const Attribute& attribute : signature.attributes) {
    add(attribute.name, describe_attribute(attribute), attribute.option);
  }
  for (const Output& output : signature.outputs) add(output.name, "", output.option);
  return notes;
}

}  // namespace opsweep
