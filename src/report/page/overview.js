// The runs, their causes, and the matrix of operators against backends and dtypes.

import { listCases } from "./case_list.js";
import { badge, byId, copyable, count, digits, element, moveWithArrows } from "./dom.js";
import { drawEvidence } from "./plots.js";
import { cases, commandFor, labelOf, report, STATUSES, tally } from "./results.js";

const DTYPE_ORDER = ["f64", "f32", "f16", "bf16", "bfp8", "bfp4"];
const CAUSES_SHOWN = 3;
const casesByRun = Map.groupBy(cases, (item) => item.run);

function runCard(run, index) {
  const counts = tally(casesByRun.get(index) ?? []);
  const present = STATUSES.filter((status) => counts[status] > 0);
  const lacking = run.cases - (casesByRun.get(index)?.length ?? 0);
  const about = [run.backend_version, `${run.profile} profile`, `run ${run.id}`, run.started];
  if (run.part !== "1/1") about.push(`part ${run.part}`);
  const total = (status) =>
    element(
      "button",
      { class: `badge ${status}`, click: () => listCases({ run: index, status }) },
      `${count(counts[status])} ${status}`,
    );
  const share = (look, size) => element("span", { class: look, style: `flex-grow: ${size}` });
  return element(
    "article",
    { class: "card run" },
    element("h2", {}, run.backend, " ", element("small", {}, run.title)),
    element("p", { class: "hint", title: run.machine }, about.filter(Boolean).join(" · ")),
    element("div", { class: "shares" }, present.map((status) => share(status, counts[status]))),
    element(
      "p",
      { class: "facts" },
      present.map(total),
      lacking > 0 && badge("inconclusive", `unfinished: ${count(lacking)} not run`),
    ),
  );
}

export function showRuns() {
  byId("runs").append(...report.runs.map(runCard));
  document.title = `${report.runs.map(labelOf).join(", ")} · opsweep report`;
  document.querySelector("footer").textContent = `Written by opsweep ${report.version}.`;
}

function causeCard(cause, index) {
  const example = cases[cause.example];
  const list = () => listCases({ cause: index });
  return element(
    "article",
    { class: "card cause" },
    element(
      "div",
      {},
      element("h3", {}, element("span", { class: "number" }, `${index + 1}`), cause.headline),
      element("ul", {}, cause.remarks.map((remark) => element("li", {}, remark))),
      copyable(commandFor("check", example)),
      element(
        "p",
        { class: "facts" },
        element("button", { click: list }, `List ${count(cause.count, "failure")}`),
        `on ${labelOf(report.runs[example.run])}`,
      ),
    ),
    drawEvidence(report.details[example.detail]),
  );
}

function whyNoCauses() {
  const { pass, fixed, known } = tally(cases);
  if (pass + fixed + known === 0) return "No case was judged, so nothing is known.";
  const verb = known === 1 ? "is" : "are";
  return known > 0 ? `No failures, apart from ${count(known)} that ${verb} known.` : "No failures.";
}

export function showCauses() {
  const byRun = Map.groupBy(report.causes.keys(), (i) => cases[report.causes[i].example].run);
  const cards = [...byRun.values()].flatMap((indices) => {
    const shown = indices.map((i) => causeCard(report.causes[i], i));
    const others = shown.splice(CAUSES_SHOWN);
    const summary = element("summary", {}, count(others.length, "more cause"));
    return others.length > 0 ? [...shown, element("details", {}, summary, others)] : shown;
  });
  if (cards.length === 0) cards.push(element("p", { class: "card" }, whyNoCauses()));
  byId("cause-list").append(...cards);
}

function matrixButton(items, filters) {
  const counts = tally(items);
  const passed = counts.pass + counts.fixed;
  const judged = passed + counts.fail + counts.known;
  const look = ["fail", "known", "fixed", "pass", "inconclusive", "unsupported", "invalid"]
    .find((status) => counts[status] > 0);
  const text = judged === 0 ? look : `${count(counts[look])} ${look}`;
  const title = `${filters.op} in ${filters.dtype} on ${labelOf(report.runs[filters.run])}: ` +
    STATUSES.filter((status) => counts[status]).map((s) => `${count(counts[s])} ${s}`).join(", ");
  const notes = [
    counts[look] < items.length && `of ${count(items.length)}`,
    counts.error !== null && digits(counts.error),
  ];
  return element(
    "button",
    { class: look, title, "aria-label": title, click: () => listCases(filters) },
    text,
    element("small", {}, notes.filter(Boolean).join(" · ")),
  );
}

export function showMatrix() {
  const cells = Map.groupBy(cases, (item) => `${item.run} ${item.op} ${item.dtype}`);
  const place = (dtype) => (DTYPE_ORDER.indexOf(dtype) + 1) || DTYPE_ORDER.length + 1;
  const groups = [...casesByRun].map(([run, items]) => ({
    run,
    dtypes: [...new Set(items.map((item) => item.dtype))].sort().sort((a, b) =>
      place(a) - place(b)
    ),
  }));
  const columns = groups.flatMap(({ run, dtypes }) =>
    dtypes.map((dtype, i) => ({ run, dtype, look: i === 0 ? "first" : "" }))
  );
  const ops = [...new Set(cases.map((item) => item.op))].sort();
  const buttons = ops.map((op) =>
    columns.map(({ run, dtype }) => {
      const items = cells.get(`${run} ${op} ${dtype}`);
      return items && matrixButton(items, { run, op, dtype });
    })
  );
  moveWithArrows(buttons);
  const backends = groups.map(({ run, dtypes }) =>
    element("th", { colspan: dtypes.length, class: "first" }, labelOf(report.runs[run]))
  );
  const dtypes = columns.map(({ dtype, look }) => element("th", { class: look }, dtype));
  const rows = ops.map((op, i) =>
    element(
      "tr",
      {},
      element("th", { scope: "row" }, op),
      columns.map(({ look }, j) => element("td", { class: look }, buttons[i][j] ?? "untested")),
    )
  );
  const header = (headings) => element("tr", {}, element("td", {}), headings);
  byId("matrix-table").append(
    element("thead", {}, header(backends), header(dtypes)),
    element("tbody", {}, rows),
  );
}
