// The runs and their causes.

import { listCases } from "./case_list.js";
import { badge, byId, copyable, count, element } from "./dom.js";
import { drawEvidence } from "./plots.js";
import { cases, casesByRun, commandFor, labelOf, report, STATUSES, tally } from "./results.js";

const CAUSES_SHOWN = 3;

function runCard(run, index) {
  const counts = tally(casesByRun.get(index) ?? []);
  const present = STATUSES.filter((status) => counts[status] > 0);
  const lacking = run.cases - (casesByRun.get(index)?.length ?? 0);
  const started = run.started.replace(/T(\d\d:\d\d):\d\dZ$/, " $1 UTC");
  const about = [run.backend_version, `${run.profile} profile`, started];
  const part = run.part === "1/1" ? "" : `, part ${run.part}`;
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
    element("h2", { title: run.backend }, run.backend),
    element("p", { class: "subject", title: run.title }, `Run ${run.id}${part}: ${run.title}`),
    element("p", { class: "hint", title: run.machine }, about.filter(Boolean).join(" · ")),
    element("div", { class: "shares" }, present.map((status) => share(status, counts[status]))),
    element(
      "p",
      { class: "facts" },
      present.map(total),
      run.unjudged.length > 0 && badge("fail", "not fully judged"),
      lacking > 0 && badge("inconclusive", `unfinished: ${count(lacking)} not run`),
    ),
    element("ul", { class: "coverage hint" }, run.coverage.map((line) => element("li", {}, line))),
  );
}

export function showRuns() {
  byId("runs").append(...report.runs.map(runCard));
  document.title = `${report.runs.map(labelOf).join(", ")} · opsweep report`;
  document.querySelector("footer").textContent = `Written by opsweep ${report.version}.`;
}

function causeHeading({ headline, when }, index) {
  const text = headline.endsWith(` when ${when}`)
    ? [headline.slice(0, -when.length), element("code", {}, when)]
    : headline;
  return element(
    "h3",
    {},
    element("span", { class: "number" }, `${index + 1}`),
    element("span", {}, text),
  );
}

function causeCard(cause, index) {
  const example = cases[cause.example];
  const detail = report.details[example.detail];
  const list = () => listCases({ cause: index });
  return element(
    "article",
    { class: "card cause" },
    causeHeading(cause, index),
    element(
      "div",
      { class: "account" },
      element("ul", {}, cause.remarks.map((remark) => element("li", {}, remark))),
      copyable(commandFor("check", example)),
      element(
        "p",
        { class: "facts" },
        element("button", { click: list }, `List ${count(cause.count, "failure")}`),
        `on ${labelOf(report.runs[example.run])}`,
      ),
    ),
    drawEvidence(detail) ?? element("pre", { tabindex: 0 }, detail.reason),
  );
}

function unjudgedCard(run) {
  return element(
    "article",
    { class: "card unjudged" },
    element("h3", {}, `Not fully judged on ${labelOf(run)}`),
    element("ul", { tabindex: 0 }, run.unjudged.map(([, text]) => element("li", {}, text))),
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
  cards.unshift(...report.runs.filter((run) => run.unjudged.length > 0).map(unjudgedCard));
  if (cards.length === 0) cards.push(element("p", { class: "card" }, whyNoCauses()));
  byId("cause-list").append(...cards);
}
