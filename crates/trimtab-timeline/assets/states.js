// States: boxes where there is room for them, and each value's share of a column where there is not.

/** Deeper states than this share one layer and one height. */
const MAX_INSET_DEPTH = 64;
/** A lane with more states than this for each column shows shares. */
const BOXES_PER_COLUMN = 3;

/**
 * Keeps the states that are wider than a column, and sums the others' own time, as src/view/reduce.rs does.
 * @param {State[]} states @param {number} from @param {number} step
 */
function mixStates(states, from, step) {
  /** @type {State[][]} */
  const [wide, around] = [[], []];
  /** @type {Map<number, number>[]} */
  const columns = [];
  /** @param {number} column @param {number} value @param {number} seconds */
  const add = (column, value, seconds) => {
    const sums = (columns[column] ??= new Map());
    sums.set(value, (sums.get(value) ?? 0) + seconds);
  };
  for (const state of states) {
    const [start, end, value, depth] = state;
    while (around.length && around[around.length - 1][3] >= depth) around.pop();
    if (end - start >= step) {
      wide.push(state);
      continue;
    }
    const begin = Math.max(start, from);
    const column = Math.floor((begin - from) / step);
    const edge = from + (column + 1) * step;
    const parent = around.at(-1);
    for (const [at, seconds] of [
      [column, Math.min(end, edge) - begin],
      [column + 1, end - edge],
    ]) {
      if (seconds < 0) continue;
      add(at, value, seconds);
      if (parent) add(at, parent[2], -seconds);
    }
    around.push(state);
  }
  /** @type {Share[]} */
  const mix = [];
  columns.forEach((sums, column) =>
    sums.forEach((seconds, value) => mix.push([column, value, (1000 * Math.max(seconds, 0)) / step])),
  );
  return { states: wide, mix, from, step };
}

/**
 * What a lane shows in the window.
 * @param {Drawing} drawing
 * @param {Items} items
 */
function visibleStates({ scene, choice, looks, layout }, items) {
  const states = items.states.filter(
    ([start, end, value]) => end >= choice.from && start <= choice.to && looks[value] !== "hidden",
  );
  if (items.mix.length || states.length <= layout.columns * BOXES_PER_COLUMN) {
    return {
      states,
      mix: items.mix.filter(([, value]) => looks[value] !== "hidden"),
      from: scene.from,
      step: scene.step,
    };
  }
  return mixStates(states, choice.from, (choice.to - choice.from) / layout.columns);
}

/**
 * Where and how one lane's states are drawn.
 * @typedef {{top: number, height: number, x(time: number): number, color(value: number): string}} Band
 * @typedef {ReturnType<typeof mixStates>} VisibleStates
 */

/** @param {Drawing} drawing @param {Row} row @param {number} lane */
function drawStates(drawing, row, lane) {
  const { scene, layout, looks, palette } = drawing;
  const visible = visibleStates(drawing, scene.lanes[lane]);
  const margin = row.height >= 30 ? 7 : row.height >= 16 ? 3 : row.height >= 6 ? 0.5 : 0;
  /** @type {Band} */
  const band = {
    top: row.top + margin,
    height: row.height - 2 * margin,
    x: (time) => clamp(drawing.x(time), layout.left - 2, layout.right + 2),
    color: (value) => (looks[value] === "dimmed" ? DIMMED : palette.state(scene.texts[value])),
  };
  const place = { x: layout.left, y: band.top, width: layout.right - layout.left, height: band.height };
  shape(drawing.data, "rect", { ...place, fill: "#f4f5f8", class: "states" });
  drawBoxes(drawing, band, visible);
  if (visible.mix.length) drawShares(drawing, band, visible);
  drawing.probes.push((x, y) =>
    y >= row.top && y < row.top + row.height ? stateTip(drawing, row, visible, x) : null,
  );
}

/** @param {Drawing} drawing @param {Band} band @param {VisibleStates} visible */
function drawBoxes({ scene, looks, choice, data }, { top, height, x, color }, { states, mix }) {
  const [boxes, slivers] = [new Paths(), new Paths()];
  const labels = shape(null, "g", { "font-size": 11, "text-anchor": "middle" });
  states.forEach(([start, end, value, depth], at) => {
    const [left, right, level] = [x(start), x(end), Math.min(depth, MAX_INSET_DEPTH)];
    const inset = (height / 2) * (1 - 0.7 ** level);
    const next = states[at + 1];
    // A hairline of background tells two states of one colour apart.
    const gap = right - left > 6 && next?.[2] === value && next[0] >= end ? 1 : 0;
    // A state shorter than a pixel is faint, so that it is seen but does not look longer than it is.
    const least = choice.search && looks[value] === "shown" ? 2 : 0.3;
    const paths = right - left < 1 ? slivers : boxes;
    paths.box(color(value), left, top + inset, Math.max(right - left - gap, least), height - inset, level);

    const clear = next && next[0] < end ? x(next[0]) : right;
    if (height - inset < 12 || clear - left < 28 || mix.length || looks[value] === "dimmed") return;
    const text = fit(scene.texts[value], clear - left - 8, 11);
    if (text === scene.texts[value] || text.length > 10) {
      label(labels, text, (left + clear) / 2, top + (height + inset) / 2, { fill: inkOn(color(value)) });
    }
  });
  boxes.draw(data, { "shape-rendering": "crispEdges" });
  slivers.draw(data, {});
  data.append(labels);
}

/** @param {Drawing} drawing @param {Band} band @param {VisibleStates} visible */
function drawShares(
  { scene, looks, choice, palette, notes, data },
  { top, height, x, color },
  { mix, from, step },
) {
  const order = (/** @type {number} */ value) => palette.order.get(scene.texts[value]) ?? 1e6 + value;
  const paths = new Paths();
  let [column, filled] = [-1, 0];
  for (const [at, value, thousandths] of mix.sort((a, b) => a[0] - b[0] || order(a[1]) - order(b[1]))) {
    if (at !== column) [column, filled] = [at, 0];
    const [left, right] = [x(from + at * step), x(from + (at + 1) * step)];
    if (left === right) continue;
    const share = (Math.min(thousandths, 1000) / 1000) * height;
    if (choice.search && looks[value] === "shown") {
      // However rare a match is, it has to be seen.
      const least = Math.max(share, Math.min(height, 4));
      paths.box(color(value), left, top + Math.max(height - filled - least, 0), right - left, least, 1);
    } else if (share >= 0.1) {
      paths.box(color(value), left, top + height - filled - share, right - left, share);
    }
    filled += share;
  }
  paths.draw(data, { "shape-rendering": "crispEdges" });
  notes.add(`Stacked bars: each state's share of ${formatDuration(significant(step, 2))}.`);
}

/**
 * @param {Drawing} drawing
 * @param {Row} row
 * @param {VisibleStates} visible
 * @param {number} x
 * @returns {Tip | null}
 */
function stateTip({ scene, outline, choice, time }, row, { states, mix, from, step }, x) {
  const where = outline.containers[row.container].name;
  const column = Math.floor((time(x) - from) / step);
  const shares = mix.filter((share) => share[0] === column).sort((a, b) => b[2] - a[2]);
  if (shares.length) {
    const line = (/** @type {Share} */ [, value, thousandths]) =>
      `${(thousandths / 10).toFixed(1)}%  ${scene.texts[value] || "other"}`;
    return {
      title: `${where}: ${formatDuration(step)} from ${formatInstant(from + column * step, choice)}`,
      lines: shares.slice(0, 12).map(line),
    };
  }
  const within = (/** @type {number} */ reach) =>
    states.findLast(([start, end]) => start <= time(x + reach) && end >= time(x - reach));
  const state = within(0) ?? within(2);
  if (!state) return null;
  const [start, end, value, , details] = state;
  const when = `${formatDuration(end - start)} from ${formatInstant(start, choice)}`;
  return { title: scene.texts[value], lines: [where, when, scene.texts[details]] };
}
