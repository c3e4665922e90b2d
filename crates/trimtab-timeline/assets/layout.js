// Which rows the figure has, and where they are.

const INDENT = 12;
const TICK_ROOM = 50;
/** Columns times rows. More would take too long to draw. */
const CELL_BUDGET = 8000;
const natural = new Intl.Collator("en", { numeric: true });

/**
 * A container is shown if its name, or that of one around it, holds one of the filter's words.
 * @param {Container[]} containers
 * @param {string} filter
 */
function shownContainers(containers, filter) {
  const words = filter
    .toLowerCase()
    .split(",")
    .map((word) => word.trim())
    .filter(Boolean);
  /** @type {boolean[]} */
  const shown = [];
  for (const { name, parent } of containers) {
    shown.push(
      !words.length ||
        (parent !== null && shown[parent]) ||
        words.some((word) => holdsWord(name.toLowerCase(), word)),
    );
  }
  return shown;
}

/**
 * "rank 1" is in "rank 1" but not in "rank 12".
 * @param {string} name
 * @param {string} word
 */
function holdsWord(name, word) {
  for (let at = name.indexOf(word); at >= 0; at = name.indexOf(word, at + 1)) {
    const splitsNumber = (/** @type {number} */ edge) =>
      edge > 0 && /^\d\d$/.test(name.slice(edge - 1, edge + 1));
    if (!splitsNumber(at) && !splitsNumber(at + word.length)) return true;
  }
  return false;
}

/**
 * The rows in the order of the tree, not yet placed.
 * @param {Outline} outline
 * @param {boolean[]} shown
 */
function listRows({ containers, lanes }, shown) {
  const children = containers.map(() => /** @type {number[]} */ ([]));
  const own = containers.map(() => /** @type {number[]} */ ([]));
  const needed = containers.map(({ linked }, at) => linked && shown[at]);
  lanes.forEach(({ container }, at) => {
    if (!shown[container]) return;
    own[container].push(at);
    needed[container] = true;
  });
  /** @type {number[]} */
  const roots = [];
  for (let at = containers.length - 1; at >= 0; at--) {
    const { parent } = containers[at];
    if (!needed[at]) continue;
    (parent === null ? roots : children[parent]).push(at);
    if (parent !== null) needed[parent] = true;
  }

  /** @type {Row[]} */
  const rows = [];
  /** @param {number} container @param {number} indent @param {boolean} alone */
  const visit = (container, indent, alone) => {
    const { name, linked, parent } = containers[container];
    /** @param {Row["kind"]} kind @param {string} text @param {number[]} held */
    const add = (kind, text, held) =>
      rows.push({ kind, label: text, indent, container, lanes: held, top: 0, height: 0 });
    const [states, variables, events] = ["states", "variable", "events"].map((kind) =>
      own[container].filter((at) => lanes[at].kind === kind),
    );
    const inner = children[container].reverse();
    const simple = states.length <= 1 && !variables.length && (own[container].length > 0 || linked);
    if (simple && !(alone && events.length && !linked) && !(parent === null && !alone)) {
      add("track", name, [...states, ...events]);
      indent++;
    } else if (own[container].length || !alone) {
      add("heading", name, []);
      indent++;
      for (const at of [...states, ...events]) add("track", lanes[at].name, [at]);
      for (const at of variables) add("plot", lanes[at].name, [at]);
      if (own[container].length && parent !== null) indent--;
    }
    // Numbered siblings, such as ranks, are often made out of order.
    const stem = (/** @type {number} */ at) => containers[at].name.replace(/\d+/g, "");
    if (inner.every((at) => stem(at) === stem(inner[0])))
      inner.sort((a, b) => natural.compare(containers[a].name, containers[b].name));
    for (const child of inner) visit(child, indent, inner.length === 1 && !own[container].length);
  };
  for (const root of roots.reverse()) visit(root, 0, roots.length === 1);
  return rows;
}

/** @param {Outline} outline @param {string} filter @param {number} width @returns {Layout} */
function layOut(outline, filter, width) {
  const shown = shownContainers(outline.containers, filter);
  const rows = listRows(outline, shown);
  const count = (/** @type {Row["kind"]} */ kind) => rows.filter((row) => row.kind === kind).length;
  const [tracks, plots] = [count("track"), count("plot")];
  const trackHeight = plots
    ? clamp(Math.floor(900 / tracks), 16, 26)
    : clamp(Math.floor(640 / tracks), 3, 44);
  const heights = { heading: trackHeight < 16 ? 20 : 30, track: trackHeight, plot: plots > 12 ? 60 : 88 };
  const tall = rows.reduce((sum, row) => sum + heights[row.kind], 0) > 720;
  const top = tall ? 32 : 12;

  let [bottom, labels] = [top, 40];
  /** @type {Map<number, number>} */
  const anchors = new Map();
  rows.forEach((row, at) => {
    [row.top, row.height] = [bottom, heights[row.kind]];
    bottom += row.height;
    // Arrows meet a container at its first row that is not a heading.
    const headsOwnRows = row.kind === "heading" && rows[at + 1]?.container === row.container;
    if (!headsOwnRows && !anchors.has(row.container)) anchors.set(row.container, row.top + row.height / 2);
    if (row.kind !== "heading") {
      labels = Math.max(
        labels,
        row.indent * INDENT + textWidth(row.label) + (row.kind === "plot" ? TICK_ROOM + 6 : 14),
      );
    }
  });
  const left = Math.round(Math.min(Math.max(labels, plots ? 140 : 0), 240, width / 3));
  const right = width - 18;
  const columns = Math.round(clamp(CELL_BUDGET / (tracks + plots), 24, Math.max((right - left) / 4, 24)));
  return { rows, shown, anchors, left, right, width, top, bottom, columns };
}
