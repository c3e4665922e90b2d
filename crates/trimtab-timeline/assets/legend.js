// The legend, above the rows.

const LEGEND_LINE = 19;
const MAX_LEGEND_LINES = 4;
/** For "and 123 more". */
const MORE_ROOM = 90;

/**
 * Breaks names into lines, and leaves out those that do not fit.
 * @param {string[]} names
 * @param {number} width
 * @param {number} limit
 */
function flowLegend(names, width, limit) {
  /** @type {{name: string, text: string, x: number}[][]} */
  const lines = [];
  let x = Infinity;
  for (const name of names) {
    const text = fit(name, 260);
    const length = 16 + textWidth(text);
    if (x + length > width - MORE_ROOM) {
      if (lines.length >= limit) break;
      lines.push([]);
      x = 0;
    }
    lines[lines.length - 1].push({ name, text, x });
    x += length + 16;
  }
  return lines;
}

/**
 * Lists the values in sight, and those that were hidden.
 * @param {Drawing} drawing
 */
function drawLegend({ outline, scene, layout, choice, palette, frame }) {
  const inSight = new Set(choice.hidden);
  for (const lane of layout.rows.flatMap((row) => row.lanes)) {
    const { states, mix } = scene.lanes[lane];
    for (const [start, end, value] of states)
      if (end >= choice.from && start <= choice.to) inSight.add(scene.texts[value]);
    for (const [, value] of mix) inSight.add(scene.texts[value]);
  }
  inSight.delete("");
  const flow = (/** @type {string[]} */ names) =>
    flowLegend(names, layout.right - layout.left, layout.legendLines);
  // Those that take the most time get a place, and are then put in order.
  const placed = flow(outline.legend.map(({ name }) => name).filter((name) => inSight.has(name))).flat();
  const lines = flow(placed.map(({ name }) => name).sort(natural.compare));
  let y = (layout.legendLines - lines.length) * LEGEND_LINE - 7;
  for (const line of lines) {
    y += LEGEND_LINE;
    for (const { name, text, x } of line) {
      const [hidden, color, at] = [choice.hidden.has(name), palette.state(name), layout.left + x];
      const entry = shape(frame, "g", {
        "data-value": palette.order.get(name) ?? 0,
        opacity: hidden ? 0.45 : 1,
      });
      const swatch = { x: at, y: y - 5.5, width: 11, height: 11, rx: 2 };
      shape(entry, "rect", { ...swatch, fill: hidden ? "#fff" : color, stroke: color });
      label(entry, text, at + 16, y, hidden ? { "text-decoration": "line-through" } : {});
    }
  }
  const more = inSight.size - lines.flat().length;
  if (more) label(frame, `and ${more} more`, layout.right, y, { fill: SOFT, "text-anchor": "end" });
}
