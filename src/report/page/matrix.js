// The matrix of operators against backends and dtypes.

import { listCases } from "./case_list.js";
import { byId, count, digits, element, moveWithArrows } from "./dom.js";
import { cases, casesByRun, labelOf, report, STATUSES, tally } from "./results.js";

const DTYPE_ORDER = ["f64", "f32", "f16", "bf16", "bfp8", "bfp4"];
const GRAVEST_FIRST = ["fail", "known", "fixed", "pass", "inconclusive", "unsupported", "invalid"];

function matrixButton(items, filters) {
  const counts = tally(items);
  const look = GRAVEST_FIRST.find((status) => counts[status] > 0);
  const share = count(counts[look]) +
    (counts[look] < items.length ? `/${count(items.length)}` : "");
  const title = `${filters.op} in ${filters.dtype} on ${labelOf(report.runs[filters.run])}: ` +
    STATUSES.filter((status) => counts[status]).map((s) => `${count(counts[s])} ${s}`).join(", ");
  return element(
    "button",
    { class: look, title, "aria-label": title, click: () => listCases(filters) },
    `${share} ${look}`,
    counts.error !== null && element("small", {}, `error ${digits(counts.error)}`),
  );
}

// The most failures first and then the unjudged, so that they stay in sight among hundreds.
function operatorsInOrder() {
  const unjudged = new Set(report.runs.flatMap((run) => run.unjudged.map(([op]) => op)));
  return [...Map.groupBy(cases, (item) => item.op)]
    .map(([op, items]) => ({ op, isUnjudged: unjudged.has(op), ...tally(items) }))
    .sort((a, b) =>
      b.fail - a.fail || b.isUnjudged - a.isUnjudged || b.known - a.known || (a.op < b.op ? -1 : 1)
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
  const ops = operatorsInOrder();
  const buttons = ops.map(({ op }) =>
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
  const rows = ops.map(({ op, fail, isUnjudged }, i) =>
    element(
      "tr",
      {},
      element(
        "th",
        { scope: "row" },
        op,
        fail > 0 && element("small", {}, count(fail, "failure")),
        isUnjudged && element("small", {}, "not fully judged"),
      ),
      columns.map(({ look }, j) =>
        element("td", { class: look }, buttons[i][j] ?? element("span", { title: "untested" }, "–"))
      ),
    )
  );
  const header = (headings) => element("tr", {}, element("td", {}), headings);
  byId("matrix-table").append(
    element("thead", {}, header(backends), header(dtypes)),
    element("tbody", {}, rows),
  );
}
