// Drawings of a failure's evidence.

import { count, digits, element, real, shape } from "./dom.js";

const WIDTH = 380;
const HEIGHT = 190;
const TILE_SIDE = 32;
const LARGEST_ELEMENT = 60;
// Lines closer than this would hide what lies between them.
const CLOSEST_LINES = 4;

function figure(caption, height, legend, ...shapes) {
  const viewBox = `0 0 ${WIDTH} ${height}`;
  const keys = legend.filter(Boolean).map(([look, text]) =>
    element("span", { class: `key ${look}` }, text)
  );
  return element(
    "figure",
    {},
    element("figcaption", {}, caption),
    shape("svg", { viewBox, role: "img", "aria-label": caption }, shapes.flat()),
    element("div", { class: "legend" }, keys),
  );
}

function label(x, y, anchor, text) {
  return shape("text", { x, y, "text-anchor": anchor }, text);
}

function span(first, last) {
  return first === last ? `${first}` : `${first} to ${last}`;
}

function describeMark(mark) {
  const names = { " ": "not judged", ".": "right", "#": "all wrong", "0": "under a tenth wrong" };
  return names[mark] ?? `${mark} in ten wrong`;
}

/** The wrong elements of an output, folded to two dimensions, beneath its tiles and shards. */
export function drawMap(map) {
  const [rows, columns] = map.size;
  const [left, top] = [44, 16];
  const width = Math.min(WIDTH - left - 4, columns * LARGEST_ELEMENT);
  const height = Math.min(HEIGHT - top - 4, rows * LARGEST_ELEMENT);
  const x = (column) => left + width * column / columns;
  const y = (row) => top + height * row / rows;

  const cells = map.rows.flatMap((marks, i) =>
    [...marks].map((mark, j) => {
      const [row, column] = [i * map.cell[0], j * map.cell[1]];
      const rowEnd = Math.min(row + map.cell[0], rows);
      const columnEnd = Math.min(column + map.cell[1], columns);
      const place = `rows ${span(row, rowEnd - 1)}, columns ${span(column, columnEnd - 1)}`;
      return shape("rect", {
        x: x(column),
        y: y(row),
        width: x(columnEnd) - x(column),
        height: y(rowEnd) - y(row),
        class: { " ": "unjudged", ".": "right" }[mark] ?? "wrong",
        "fill-opacity": /\d/.test(mark) ? 0.35 + 0.06 * mark : 1,
      }, shape("title", {}, `${place}: ${describeMark(mark)}`));
    })
  );
  const lines = (look, [rowStep, columnStep]) => {
    let d = "";
    if (y(rowStep) - top >= CLOSEST_LINES) {
      for (let row = rowStep; row < rows; row += rowStep) d += `M${left} ${y(row)}h${width}`;
    }
    if (x(columnStep) - left >= CLOSEST_LINES) {
      for (let at = columnStep; at < columns; at += columnStep) d += `M${x(at)} ${top}v${height}`;
    }
    return d && shape("path", { class: look, d });
  };
  const tiles = map.tiled && lines("tile", [TILE_SIDE, TILE_SIDE]);
  const shards = map.shard && lines("shard", map.shard);
  return figure(
    `Wrong elements of ${map.output}${"rank" in map ? ` on rank ${map.rank}` : ""}`,
    top + height + 4,
    [
      ["wrong", "wrong"],
      ["right", "right"],
      map.rows.some((marks) => marks.includes(" ")) && ["unjudged", "not judged"],
      tiles && ["tile", "tiles"],
      shards && ["shard", `${map.shard.join("×")} shards`],
    ],
    cells,
    tiles,
    shards,
    shape("rect", { class: "frame", x: left, y: top, width, height }),
    label(left - 5, top - 4, "end", "0"),
    label(left + width, top - 4, "end", count(columns, "column")),
    label(left - 5, top + height - 13, "end", rows < 1e5 ? `${rows}` : digits(rows)),
    label(left - 5, top + height, "end", rows === 1 ? "row" : "rows"),
  );
}

/** The worst error in each range of an input's values, on a logarithmic scale. */
export function drawErrors(profile) {
  const [left, top, right, bottom] = [44, 10, WIDTH - 4, HEIGHT - 20];
  const bins = profile.bins.map((bin) => bin.map(real));
  const errors = bins.map((bin) => bin[4]);
  const highest = Math.ceil(Math.log10(Math.max(10, ...errors.filter(Number.isFinite))));
  const lowest = -Math.max(2, Math.round(highest / 4));
  // Infinite errors reach into a band of their own.
  const ceiling = errors.includes(Infinity) ? top + 20 : top;
  const y = (error) => {
    if (error === Infinity) return top;
    const share = Math.max(0, (Math.log10(error) - lowest) / (highest - lowest));
    return bottom - share * (bottom - ceiling);
  };
  const step = (right - left) / bins.length;
  const width = Math.min(step - 2, 40);
  const bars = bins.map(([low, high, rightCount, wrong, error], i) => {
    const height = Math.max(2, bottom - y(error));
    const title = `${profile.input} = ${span(digits(low, 4), digits(high, 4))}: ` +
      `${count(wrong)} of ${count(rightCount + wrong)} wrong, worst error ${digits(error)}`;
    const x = left + (i + 0.5) * step - width / 2;
    return shape(
      "g",
      { class: wrong > 0 ? "wrong" : "within" },
      shape("rect", { class: "stem", x, y: bottom - height, width, height }),
      shape("rect", { x, y: bottom - height - 1, width, height: 3 }),
      shape("title", {}, title),
    );
  });
  const every = Math.ceil(bins.length / 7);
  const values = bins.map(([low, high], i) => {
    const isLabelled = (bins.length - 1 - i) % every === 0;
    const middle = digits(low === high ? low : low / 2 + high / 2);
    const x = Math.min(left + (i + 0.5) * step, right - 2.5 * middle.length);
    return isLabelled && label(x, bottom + 14, "middle", middle);
  });
  const levels = [10 ** lowest, 1, 10 ** Math.ceil(highest / 2), 10 ** highest];
  const rules = [...new Set(ceiling > top ? [...levels, Infinity] : levels)].flatMap((level) => [
    shape("path", { class: level === 1 ? "bound" : "rule", d: `M${left} ${y(level)}H${right}` }),
    label(left - 5, y(level) + 4, "end", digits(level)),
  ]);
  return figure(
    `Worst error of ${profile.output} against ${profile.input}`,
    HEIGHT,
    [
      bins.some((bin) => bin[3] > 0) && ["wrong", "some wrong"],
      bins.some((bin) => bin[3] === 0) && ["within", "none wrong"],
      ["bound", "the bound"],
    ],
    rules,
    bars,
    values,
  );
}

export function drawEvidence(detail) {
  const { map, profile } = detail?.evidence ?? {};
  return (map || profile) &&
    element("div", { class: "plots" }, map && drawMap(map), profile && drawErrors(profile));
}
