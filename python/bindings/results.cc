#include "results.h"

#include "evidence/evidence.h"
#include "report/result_text.h"

namespace opsweep::python {
namespace {

std::optional<std::string_view> name_of(std::optional<Kind> kind) {
  return kind ? std::optional(to_string(*kind)) : std::nullopt;
}

// The keys are the fields of opsweep.Element.
nb::dict to_dict(const Element& element) {
  nb::dict inputs;
  for (const auto& [name, value] : element.inputs) inputs[name.c_str()] = value;
  nb::dict fields;
  fields["output"] = element.output;
  fields["index"] = nb::tuple(nb::cast(element.index));
  fields["inputs"] = inputs;
  fields["got"] = element.got;
  fields["expected"] = element.expected;
  fields["bound"] = element.bound;
  fields["fault"] = name_of(element.fault);
  fields["rank"] = element.rank;
  return fields;
}

}  // namespace

nb::object decode(const std::string& text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

nb::dict fields_of(const Result& result) {
  const Verdict& verdict = result.verdict;
  nb::list worst;
  for (const Element& element : verdict.worst) worst.append(to_dict(element));
  nb::dict fields;
  fields["case"] = decode(result.line);
  fields["status"] = to_string(verdict.status);
  fields["kind"] = name_of(verdict.kind);
  fields["reason"] = decode(verdict.reason);
  fields["rule"] = verdict.rule.empty() ? nb::none() : decode(verdict.rule);
  fields["output"] = decode(verdict.output);
  fields["elements"] = verdict.elements;
  fields["wrong"] = verdict.wrong;
  fields["worst"] = worst;
  fields["skipped"] = verdict.skipped;
  fields["resolution"] = verdict.resolution;
  fields["passes_strict"] = verdict.passes_strict;
  fields["arithmetic"] = nb::tuple(nb::cast(names_of(verdict.arithmetic)));
  fields["_sharpness"] = describe_sharpness(verdict);
  nb::list findings;
  for (const Finding& finding : findings_of(verdict)) findings.append(decode(describe(finding)));
  fields["findings"] = nb::tuple(findings);
  return fields;
}

}  // namespace opsweep::python
