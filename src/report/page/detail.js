// One case in full.

import { badge, copyable, count, digits, element, words } from "./dom.js";
import { drawEvidence } from "./plots.js";
import { commandFor, describeTiming, labelOf, lineOf, report } from "./results.js";

function worstElements(worst) {
  const row = (tag, texts) => element("tr", {}, texts.map((text) => element(tag, {}, text)));
  const rows = worst.map((each) =>
    row("td", [
      `${each.output}[${each.index}]${"rank" in each ? ` on rank ${each.rank}` : ""}`,
      Object.entries(each.inputs).map(([name, value]) => `${name}=${digits(value, 6)}`).join(" "),
      digits(each.got, 7),
      digits(each.expected, 7),
      digits(each.ratio),
    ])
  );
  const header = row("th", ["Element", "Inputs", "Got", "Expected", "Error"]);
  return element("div", { class: "scrolls" }, element("table", { class: "worst" }, header, rows));
}

export function describeCase(item) {
  const detail = report.details[item.detail];
  const facts = [labelOf(report.runs[item.run])];
  if (item.error !== null) facts.push(`worst error ${digits(item.error)} × the bound`);
  if (item.timing) facts.push(describeTiming(item.timing));
  if (detail?.elements) facts.push(count(detail.elements, "element"));
  if (detail?.pcc) facts.push(`PCC ${digits(detail.pcc, 6)}`);
  if (detail?.rule) facts.push(`rule at ${detail.rule}`);
  const reason = detail?.reason ?? report.texts[item.reason];
  const isLeftOut = item.kind && !detail;
  return [
    element("h3", {}, words(lineOf(item))),
    element(
      "p",
      { class: "facts" },
      badge(item.status, item.kind ? `${item.status}: ${item.kind}` : item.status),
      facts.join(" · "),
    ),
    reason && element("p", { class: "reason" }, reason),
    detail?.own_reason && element("p", { class: "reason" }, detail.own_reason),
    detail?.findings?.length > 0 &&
    element("ul", {}, detail.findings.map((text) => element("li", { class: "sentence" }, text))),
    drawEvidence(detail),
    detail?.worst && worstElements(detail.worst),
    detail?.output && element("pre", { tabindex: 0, title: "The backend's output" }, detail.output),
    isLeftOut &&
    element(
      "p",
      { class: "hint" },
      "Only some failures come with evidence. check shows this one's.",
    ),
    copyable(commandFor("check", item)),
    item.kind && copyable(commandFor("shrink", item)),
  ].filter(Boolean);
}
