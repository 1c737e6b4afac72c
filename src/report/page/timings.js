// The times that `bench` stored, side by side.

import { byId, count, digits, element, words } from "./dom.js";
import { cases, describeTiming, duration, labelOf, lineOf, report } from "./results.js";

const TIMED_ROWS = 300;

function timingCell(item, slowest) {
  if (!item?.timing) return element("td", { class: "hint" }, item?.status ?? "–");
  const { seconds, ceiling } = item.timing;
  return element(
    "td",
    { title: describeTiming(item.timing) },
    duration(seconds),
    ceiling && element("small", {}, `${digits(100 * ceiling / seconds)}% of ceiling`),
    item.kind && element("span", { class: "badge fail" }, "wrong"),
    element("div", { class: "bar", style: `width: ${100 * seconds / slowest}%` }),
  );
}

export function showTimings() {
  const runs = [...new Set(cases.filter((item) => item.timing).map((item) => item.run))];
  if (runs.length === 0) return;
  const byLine = [...Map.groupBy(cases.filter((item) => runs.includes(item.run)), lineOf)];
  const row = ([line, items]) => {
    const slowest = Math.max(...items.map((item) => item.timing?.seconds ?? 0));
    const cells = runs.map((run) => timingCell(items.find((item) => item.run === run), slowest));
    return element("tr", {}, element("th", { scope: "row" }, words(line)), cells);
  };
  const headings = runs.map((run) => element("th", {}, labelOf(report.runs[run])));
  const draw = () => {
    const terms = byId("timing-search").value.split(/\s+/);
    const found = byLine.filter(([line]) => terms.every((term) => line.includes(term)));
    const shown = found.slice(0, TIMED_ROWS);
    byId("timing-count").textContent = `${count(shown.length)} of ${count(found.length, "case")}`;
    byId("timing-table").replaceChildren(
      element("thead", {}, element("tr", {}, element("td", {}), headings)),
      element("tbody", {}, shown.map(row)),
    );
  };
  byId("timing-search").addEventListener("input", draw);
  draw();
  byId("timings").hidden = byId("timings-link").hidden = false;
}
