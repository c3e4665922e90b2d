// The colour of each value.

const INK = "#1c2430";
const SOFT = "#5d6877";
const RULE = "#e3e7ec";
const DIMMED = "#e4e7eb";
const OTHER = "#aab1bb";
const MARKER = "#b3362b";
const BACKWARD = "#e0182d";
const STATE_COLORS = [
  "#6c9bd2",
  "#72b58a",
  "#f0a35e",
  "#dd7470",
  "#a68bc9",
  "#62bcc4",
  "#e6c95c",
  "#d78fb8",
  "#a9826b",
  "#3f6aa3",
  "#b5c46a",
  "#c46a2b",
  "#3d8560",
  "#7a5aa6",
  "#b9d3ee",
  "#f5cfa8",
];
const PLOT_COLORS = ["#2b62a8", "#23835b", "#7a4fb0", "#b9651b", "#1d8794", "#a83a72"];

/**
 * Values that mean the same in every trace, and so look the same.
 * @type {[RegExp, string][]}
 */
const FIXED_COLORS = [
  [/^trial\b/i, "#f2b84b"],
  [/^control\b/i, "#b4bcc8"],
  [/^p?mpi_(init|init_thread|finalize)$/i, "#c9ced6"],
  [/^(idle|sleep(ing)?)$/i, "#d5d9df"],
];

class Palette {
  /** @param {Outline} outline */
  constructor({ legend, lanes }) {
    let next = 0;
    const asked = new Set();
    /** @type {Map<string, string>} */
    this.colors = new Map([["", OTHER]]);
    /** Where each value stands in a stack. */
    this.order = new Map(legend.map(({ name }, at) => [name, at]));
    for (const { name, color } of legend) {
      const fixed = FIXED_COLORS.find(([pattern]) => pattern.test(name))?.[1];
      // A trace that gives two values one colour would leave them impossible to tell apart.
      const own = color && !asked.has(color) ? softened(color) : null;
      asked.add(color);
      this.colors.set(name, own ?? fixed ?? STATE_COLORS[next++ % STATE_COLORS.length]);
    }
    const variables = new Set(lanes.filter((lane) => lane.kind === "variable").map((lane) => lane.name));
    this.plots = new Map([...variables].map((name, at) => [name, PLOT_COLORS[at % PLOT_COLORS.length]]));
  }

  /** @param {string} name */
  state(name) {
    const known = this.colors.get(name);
    if (known) return known;
    let hash = 0;
    for (const letter of name) hash = (hash * 31 + letter.charCodeAt(0)) % 65521;
    return STATE_COLORS[hash % STATE_COLORS.length];
  }

  /** @param {string} name */
  plot(name) {
    return this.plots.get(name) ?? INK;
  }
}

/**
 * The colour in which text can be read on a background.
 * @param {string} color
 */
function inkOn(color) {
  const [red, green, blue] = channels(color);
  return 0.299 * red + 0.587 * green + 0.114 * blue > 135 ? INK : "#fff";
}

/** @param {string} color */
function channels(color) {
  return [1, 3, 5].map((at) => parseInt(color.slice(at, at + 2), 16));
}

/**
 * Many tracers ask for pure red or blue, on which arrows and text are lost. The hue is kept.
 * @param {string} color
 */
function softened(color) {
  const parts = channels(color);
  if (Math.min(...parts) > 32) return color;
  return `#${parts.map((part) => Math.round(104 + part * 0.4).toString(16)).join("")}`;
}
