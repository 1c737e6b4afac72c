// The filters and the list of cases. Only one page of it is ever in the document.

import { describeCase } from "./detail.js";
import { badge, byId, count, digits, element, moveWithArrows, words } from "./dom.js";
import { cases, findCases, labelOf, lineOf, report, STATUSES } from "./results.js";

const PAGE_LENGTH = 50;
const form = byId("filters");
let found = [];
let first = 0;

function caseButton(item) {
  const choose = () => {
    byId("case-list").querySelector("[aria-current]")?.removeAttribute("aria-current");
    button.setAttribute("aria-current", "true");
    byId("detail").replaceChildren(...describeCase(item));
  };
  const backend = report.runs.length > 1 && labelOf(report.runs[item.run]);
  const facts = [item.kind, item.error !== null && `error ${digits(item.error)}`, backend];
  const button = element(
    "button",
    { click: choose },
    badge(item.status),
    words(lineOf(item)),
    element("small", {}, facts.filter(Boolean).join(" · ")),
  );
  return button;
}

function showPage(start) {
  if (start < 0 || (start > 0 && start >= found.length)) return;
  first = start;
  const buttons = found.slice(first, first + PAGE_LENGTH).map(caseButton);
  const range = `${count(first + 1)} to ${count(first + buttons.length)} of `;
  byId("count").textContent = (found.length > PAGE_LENGTH ? range : "") +
    count(found.length, "case");
  // A button that is really disabled would drop the keyboard's focus.
  byId("previous").ariaDisabled = first === 0;
  byId("next").ariaDisabled = first + PAGE_LENGTH >= found.length;
  byId("case-list").replaceChildren(...buttons);
  byId("case-list").scrollTop = 0;
  byId("detail").replaceChildren(element("p", { class: "hint" }, "No case matches the filters."));
  moveWithArrows(buttons.map((button) => [button]), (button) => button.click());
  buttons[0]?.click();
}

function applyFilters(values = {}) {
  for (const [name, value] of Object.entries(values)) form.elements[name].value = value;
  found = findCases(Object.fromEntries(new FormData(form)));
  showPage(0);
}

/** Sets these filters alone, and moves to the list. */
export function listCases(values) {
  form.reset();
  applyFilters(values);
  byId("case-list").firstChild?.focus({ preventScroll: true });
  byId("cases").scrollIntoView();
}

function offer(name, choices) {
  const select = form.elements[name];
  select.append(new Option("any", ""), ...choices.map(([value, text]) => new Option(text, value)));
  select.parentElement.hidden = choices.length === 0 || (name === "run" && choices.length === 1);
}

export function showCaseList() {
  const valuesOf = (name) => [...new Set(cases.map((item) => item[name]))].filter(Boolean).sort();
  for (const name of ["op", "dtype", "kind"]) offer(name, valuesOf(name).map((v) => [v, v]));
  const statuses = valuesOf("status");
  offer("status", STATUSES.filter((status) => statuses.includes(status)).map((v) => [v, v]));
  offer("run", report.runs.map((run, i) => [i, labelOf(run)]));
  offer("cause", report.causes.map((cause, i) => [i, `${i + 1}. ${cause.when}`]));
  form.addEventListener("input", () => applyFilters());
  form.addEventListener("submit", (event) => event.preventDefault());
  byId("clear").addEventListener("click", () => {
    form.reset();
    applyFilters();
  });
  byId("previous").addEventListener("click", () => showPage(first - PAGE_LENGTH));
  byId("next").addEventListener("click", () => showPage(first + PAGE_LENGTH));
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input")) return;
    event.preventDefault();
    form.elements.search.focus();
  });
  applyFilters();
}
