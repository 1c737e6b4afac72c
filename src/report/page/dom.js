// Builds elements. Strings only ever become text nodes or attribute values, never markup.

const SVG = document.getElementById("drawing").content.firstElementChild.namespaceURI;

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat(2).filter(Boolean));
  return node;
}

/** An attribute whose value is a function is an event's listener. Falsy children are left out. */
export function element(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function shape(tag, attributes, ...children) {
  return fill(document.createElementNS(SVG, tag), attributes, children);
}

export function byId(id) {
  return document.getElementById(id);
}

const COUNTS = new Intl.NumberFormat("en");

export function count(number, noun) {
  return COUNTS.format(number) + (noun ? ` ${noun}${number === 1 ? "" : "s"}` : "");
}

/** Reads the strings that stand for numbers which JSON lacks. */
export function real(value) {
  return typeof value === "string" ? Number(value.replace("inf", "Infinity")) : value;
}

export function digits(value, precision = 2) {
  const number = real(value);
  if (!Number.isFinite(number)) return String(number).replace("Infinity", "∞");
  const rounded = Number(number.toPrecision(precision));
  const size = Math.abs(rounded);
  const isPlain = size === 0 || (size >= 1e-3 && size < 10 ** Math.max(precision, 4));
  return isPlain ? String(rounded) : rounded.toExponential().replace("+", "");
}

export function badge(status, text = status) {
  return element("span", { class: `badge ${status}` }, text);
}

/** Code whose lines break between words, and not at the hyphen of an option or a number. */
export function words(text) {
  const pieces = text.split(/( )/);
  return element("code", {}, pieces.map((piece, i) => i % 2 ? piece : element("span", {}, piece)));
}

/** A command with a button that copies it. It is selected too, for browsers that refuse. */
export function copyable(command) {
  const code = words(command);
  const copy = async () => {
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(command);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Press Ctrl+C";
    }
  };
  const blur = () => button.textContent = "Copy";
  const button = element("button", { click: copy, blur, "aria-live": "polite" }, "Copy");
  return element("div", { class: "command" }, code, button);
}

/** Makes a grid of buttons one stop of the Tab key, with the arrow keys moving within it. */
export function moveWithArrows(rows, onMove = () => {}) {
  let stop = rows.flat().find(Boolean);
  const steps = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
  const neighbour = (row, column, [down, right]) => {
    for (row += down, column += right; column in (rows[row] ?? []); row += down, column += right) {
      if (rows[row][column]) return rows[row][column];
    }
  };
  rows.forEach((buttons, row) =>
    buttons.forEach((button, column) => {
      if (!button) return;
      button.tabIndex = button === stop ? 0 : -1;
      button.addEventListener("focus", () => {
        stop.tabIndex = -1;
        stop = button;
        stop.tabIndex = 0;
      });
      button.addEventListener("keydown", (event) => {
        const next = event.key in steps && neighbour(row, column, steps[event.key]);
        if (!next) return;
        event.preventDefault();
        next.focus();
        onMove(next);
      });
    })
  );
}
