#include "report/result_text.h"

#include <fmt/format.h>

#include <algorithm>

#include "report/table.h"

namespace opsweep {
namespace {

std::string worst_elements(const std::vector<Element>& worst) {
  // Elements of different outputs may show different inputs.
  Row inputs;
  for (const Element& element : worst) {
    for (const auto& [name, value] : element.inputs) {
      if (std::ranges::count(inputs, name) == 0) inputs.push_back(name);
    }
  }
  std::vector<Row> rows;
  for (const Element& element : worst) {
    Row& row = rows.emplace_back(inputs.size() + 1, "-");
    row[0] = fmt::format("{}[{}]", element.output, fmt::join(element.index, ","));
    for (const auto& [name, value] : element.inputs) {
      row[std::ranges::find(inputs, name) - inputs.begin() + 1] = fmt::format("{:.9g}", value);
    }
    row.insert(row.end(),
               {fmt::format("{:.9g}", element.got), fmt::format("{:.9g}", element.expected),
                fmt::format("{:.3g}", element.bound), fmt::format("{:.3g}", element.ratio),
                std::string(element.fault ? to_string(*element.fault) : "right")});
  }
  Row header{"element"};
  header.insert(header.end(), inputs.begin(), inputs.end());
  header.insert(header.end(), {"got", "expected", "bound", "error/bound", "verdict"});
  return format_table(header, rows);
}

}  // namespace

std::string format_briefly(const Result& result) {
  const Verdict& verdict = result.verdict;
  std::string text = fmt::format("{}\n  {}", printable(result.line), to_string(verdict.status));
  if (verdict.kind) text += fmt::format(" ({})", to_string(*verdict.kind));
  if (!verdict.reason.empty()) text += ": " + printable(verdict.reason, "  ");
  if (verdict.call_seconds)
    text += fmt::format("\n  {:.4g} ms a call", *verdict.call_seconds * 1000);
  return text + '\n';
}

std::string format_in_full(const Result& result) {
  const Verdict& verdict = result.verdict;
  std::string text = format_briefly(result);
  if (verdict.elements > 0) {
    text += fmt::format("  {} elements, {} wrong", verdict.elements, verdict.wrong);
    if (verdict.skipped > 0) text += fmt::format(", {} not judged", verdict.skipped);
    if (verdict.pcc) text += fmt::format("; PCC {:.6f}", *verdict.pcc);
    text += '\n';
  }
  if (!verdict.worst.empty()) text += '\n' + worst_elements(verdict.worst);
  if (!verdict.output.empty()) {
    text += fmt::format("\nThe backend's output:\n  {}\n", printable(verdict.output, "  "));
  }
  return text;
}

}  // namespace opsweep
