// The data that src/report/html.cc writes, and questions about it.

import { byId, digits, real } from "./dom.js";

export const report = JSON.parse(byId("data").textContent);

export const STATUSES = [
  "fail",
  "known",
  "fixed",
  "inconclusive",
  "pass",
  "unsupported",
  "invalid",
];

function readTiming([seconds, spread, bytes, ceiling, rotates]) {
  return { seconds, spread, bytes, ceiling, rotates };
}

// The text of a case is held as indices into report.texts, which has each word and reason once.
export const cases = report.cases.map((
  [run, status, kind, error, reason, detail, cause, words, timing],
) => ({
  run,
  status: report.texts[status],
  kind: report.texts[kind],
  error: real(error),
  reason,
  detail,
  cause,
  words,
  timing: timing && readTiming(timing),
  op: report.texts[words[0]],
  dtype: report.texts[words.find((word) => report.texts[word].startsWith("dtype="))]?.slice(6) ??
    "",
}));

export const casesByRun = Map.groupBy(cases, (item) => item.run);

export function lineOf(item) {
  return item.words.map((word) => report.texts[word]).join(" ");
}

/** The backend's name, with the run's id if another run has the same. */
export function labelOf(run) {
  const isShared = report.runs.some((other) => other !== run && other.backend === run.backend);
  return isShared ? `${run.backend} (run ${run.id})` : run.backend;
}

export function duration(seconds) {
  const [scale, unit] = seconds < 1e-3 ? [1e6, "µs"] : seconds < 1 ? [1e3, "ms"] : [1, "s"];
  return `${digits(seconds * scale, 3)} ${unit}`;
}

export function describeTiming({ seconds, spread, bytes, rotates }) {
  return `${duration(seconds)} a call, spread ${Math.round(100 * spread)}%, ` +
    `${digits(bytes / seconds / 1e9, 3)} GB/s, ${rotates ? "rotating" : "warm"} buffers`;
}

function quoteForShell(word) {
  return /^[\w%+,./:=@-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

export function commandFor(verb, item) {
  const { rerun, is_traced, profile } = report.runs[item.run];
  if (!rerun && is_traced) {
    const script = verb === "shrink" ? ', script="bug.py"' : "";
    return `opsweep.verify(..., cases=${JSON.stringify(lineOf(item))}${script})`;
  }
  // A backend that was passed as a Python object has no name on the command line.
  const unnamed = `--backend YOUR_BACKEND --profile ${quoteForShell(profile)}`;
  return `opsweep ${verb} ${quoteForShell(lineOf(item))} ${rerun || unnamed}`;
}

export function tally(items) {
  const counts = Object.fromEntries(STATUSES.map((status) => [status, 0]));
  let error = null;
  for (const item of items) {
    counts[item.status] += 1;
    if (item.error !== null && (error === null || item.error > error)) error = item.error;
  }
  return { ...counts, error };
}

let lowerCaseTexts;

// A term that is a whole word of some case matches only that word, so that shape=3 is not shape=33.
function termTest(term) {
  const excludes = term.length > 1 && term.startsWith("-");
  const wanted = term.slice(excludes ? 1 : 0).toLowerCase();
  lowerCaseTexts ??= report.texts.map((text) => text.toLowerCase());
  const isWord = lowerCaseTexts.includes(wanted) && /[=_]/.test(wanted);
  const hits = lowerCaseTexts.map((text) => isWord ? text === wanted : text.includes(wanted));
  return (item) => excludes !== (hits[item.reason] || item.words.some((word) => hits[word]));
}

const ORDERS = {
  "": (a, b) => STATUSES.indexOf(a.status) - STATUSES.indexOf(b.status),
  error: (a, b) => a.error === b.error ? 0 : (b.error ?? -1) - (a.error ?? -1),
};
const sorted = {};

/** The cases that pass every filter which is not empty. */
export function findCases({ search, order, ...fields }) {
  const tests = [
    ...Object.entries(fields).filter(([, value]) => value !== "")
      .map(([name, value]) => (item) => String(item[name]) === value),
    ...search.split(/\s+/).filter(Boolean).map(termTest),
  ];
  sorted[order] ??= cases.toSorted(ORDERS[order]);
  return sorted[order].filter((item) => tests.every((test) => test(item)));
}
