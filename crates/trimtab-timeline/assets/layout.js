// Which rows the figure has, and where they are.

const INDENT = 12;
const TICK_ROOM = 50;
/** Columns times rows. More would take too long to draw. */
const CELL_BUDGET = 8000;
/** Rows beyond this height go on further pages. It is enough for 512 ranks. */
const PAGE_HEIGHT = 1080;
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
 * @param {boolean} withPlots
 */
function listRows({ containers, lanes }, shown, withPlots) {
  const children = containers.map(() => /** @type {number[]} */ ([]));
  const own = containers.map(() => /** @type {number[]} */ ([]));
  // A platform's hosts and routers are linked too, and have nothing to show without their plots.
  const needed = containers.map(({ linked }, at) => linked && shown[at] && withPlots);
  lanes.forEach(({ container, kind }, at) => {
    if (!shown[container] || (kind === "variable" && !withPlots)) return;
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

/**
 * Whether plots are shown at first. The thousands in a simulated platform would bury its ranks.
 * @param {Outline} outline
 */
function plotsFit({ lanes }) {
  const plots = lanes.filter(({ kind }) => kind === "variable").length;
  const ranks = new Set(lanes.filter(({ kind }) => kind === "states").map((lane) => lane.container));
  const hasOwnStates = lanes.some((lane) => lane.kind === "variable" && ranks.has(lane.container));
  return plots * 60 <= PAGE_HEIGHT || !ranks.size || hasOwnStates;
}

/**
 * Gives each row its height, and picks the rows of one page. No page ends on a heading.
 * @param {Row[]} all
 * @param {boolean} linked
 * @param {number} wanted
 */
function paginate(all, linked, wanted) {
  const count = (/** @type {Row["kind"]} */ kind) => all.filter((row) => row.kind === kind).length;
  const [tracks, plots] = [count("track"), count("plot")];
  const track = plots
    ? clamp(Math.floor(900 / tracks), 16, linked ? 36 : 26)
    : clamp(Math.floor(640 / tracks), 2, 44);
  const heights = { heading: track < 16 ? 20 : 30, track, plot: plots > 12 ? 60 : 88 };
  const starts = [0];
  let filled = 0;
  all.forEach((row, at) => {
    row.height = heights[row.kind];
    const mayBreak = at > 0 && all[at - 1].kind !== "heading" && row.container !== all[at - 1].container;
    // A container's rows stay together, and a little more than a page is not worth a second.
    if (filled >= (mayBreak && all.length - at > 4 ? PAGE_HEIGHT : 2 * PAGE_HEIGHT)) {
      starts.push(at);
      filled = 0;
    }
    filled += row.height;
  });
  const page = clamp(wanted, 0, starts.length - 1);
  const paging = { page, pages: starts.length, first: starts[page], total: all.length };
  return { rows: all.slice(starts[page], starts[page + 1]), paging };
}

/** @param {Outline} outline @param {Choice} choice @param {number} width @returns {Layout} */
function layOut(outline, choice, width) {
  const all = listRows(outline, shownContainers(outline.containers, choice.filter), choice.plots);
  const { rows, paging } = paginate(
    all,
    outline.containers.some((it) => it.linked),
    choice.page,
  );
  const drawn = rows.filter((row) => row.kind !== "heading");
  const labels = drawn.reduce(
    (widest, row) =>
      Math.max(
        widest,
        row.indent * INDENT + textWidth(row.label) + (row.kind === "plot" ? TICK_ROOM + 6 : 14),
      ),
    rows.some((row) => row.kind === "plot") ? 140 : 40,
  );
  const [left, right] = [Math.round(Math.min(labels, 240, width / 3)), width - 18];
  // The legend has the same room at every zoom, so that the rows stay where they are.
  const names = outline.legend.map(({ name }) => name);
  const legendLines = flowLegend(names, right - left, MAX_LEGEND_LINES).length;
  const tall = rows.reduce((sum, row) => sum + row.height, 0) > 720;
  const top = legendLines * LEGEND_LINE + (tall ? 38 : 12);

  let bottom = top;
  const shown = outline.containers.map(() => false);
  /** @type {Map<number, number>} */
  const anchors = new Map();
  rows.forEach((row, at) => {
    row.top = bottom;
    bottom += row.height;
    shown[row.container] = true;
    // Arrows meet a container at its first row that is not a heading.
    const headsOwnRows = row.kind === "heading" && rows[at + 1]?.container === row.container;
    if (!headsOwnRows && !anchors.has(row.container)) anchors.set(row.container, row.top + row.height / 2);
  });
  const columns = Math.round(clamp(CELL_BUDGET / drawn.length, 24, Math.max((right - left) / 4, 24)));
  return { rows, shown, anchors, left, right, width, top, bottom, columns, legendLines, paging };
}
