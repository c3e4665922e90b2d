// Events as markers, and links as arrows.

const MAX_ARROWS = 600;
/** With more events than this in sight, their lines through the plots would hide the plots. */
const MAX_GUIDES = 40;

/**
 * @param {Drawing} drawing
 * @param {Row} row
 * @param {number} lane
 * @param {Row[]} plots those of the row's container
 */
function drawEvents(drawing, row, lane, plots) {
  const { scene, layout, looks, choice, outline } = drawing;
  /**
   * Markers that would cover each other become one.
   * @type {{x: number, marks: Mark[]}[]}
   */
  const piles = [];
  for (const mark of scene.lanes[lane].events) {
    if (mark[0] < choice.from || mark[0] > choice.to || looks[mark[1]] === "hidden") continue;
    const [x, last] = [drawing.x(mark[0]), piles.at(-1)];
    if (last && x - last.x < 4) last.marks.push(mark);
    else piles.push({ x, marks: [mark] });
  }
  const ownRow = row.lanes.length === 1;
  const size = clamp(row.height / 2 - 1, 2, ownRow ? 6 : 4);
  const y = ownRow ? row.top + row.height / 2 : row.top + size + 1;
  const [markers, guides] = [new Paths(), new Paths()];
  piles.forEach(({ x, marks }, at) => {
    const lit = marks.some((mark) => looks[mark[1]] === "shown");
    markers.add(
      lit ? MARKER : DIMMED,
      `M${px(x)} ${px(y - size)}l${size} ${size}l${-size} ${size}l${-size} ${-size}z`,
      Number(lit),
    );
    if (!lit) return;
    if (plots.length && piles.length <= MAX_GUIDES) {
      const last = plots[plots.length - 1];
      guides.add(MARKER, `M${Math.round(x) + 0.5} ${px(y + size)}V${last.top + last.height - 9}`);
    }
    const room = (piles[at + 1]?.x ?? layout.right + 10) - x - 2 * size - 10;
    if (ownRow && row.height >= 14 && room > 50) {
      label(drawing.data, fit(scene.texts[marks[marks.length - 1][1]], room, 11), x + size + 4, y, {
        "font-size": 11,
      });
    }
  });
  guides.draw(drawing.data, { "stroke-dasharray": "2 3", "stroke-opacity": 0.55 }, "stroke");
  markers.draw(drawing.frame, { stroke: "#fff", "stroke-width": 0.8, class: "events" });

  drawing.probes.push((atX, atY) => {
    if (Math.abs(atY - y) > (ownRow ? row.height / 2 : size + 2)) return null;
    const near = piles
      .filter(({ x }) => Math.abs(x - atX) <= size + 2)
      .sort((a, b) => Math.abs(a.x - atX) - Math.abs(b.x - atX));
    const pile = near[0] ?? (ownRow ? piles.findLast(({ x }) => x < atX) : undefined);
    if (!pile) return null;
    const [[time, value, details], ...rest] = pile.marks;
    const listed = rest.slice(0, 4);
    const unlisted = pile.marks.reduce((sum, mark) => sum + mark[3], 0) - 1 - listed.length;
    const lines = [
      `${outline.lanes[lane].name} at ${formatInstant(time, choice)}, ${outline.containers[row.container].name}`,
      scene.texts[details],
      ...listed.map((mark) => `${formatInstant(mark[0], choice)}: ${scene.texts[mark[1]]}`),
      unlisted ? `and ${formatNumber(unlisted)} more` : "",
    ];
    return { title: scene.texts[value], lines };
  });
}

/**
 * The links to draw, thinned as src/view/scene.rs does.
 * @param {Drawing} drawing
 */
function visibleLinks({ scene, layout, choice, notes }) {
  const crossing = scene.links.filter(([start, end, , , from, to]) => {
    const placed = layout.anchors.has(from) && layout.anchors.has(to);
    return placed && Math.max(start, end) >= choice.from && Math.min(start, end) <= choice.to;
  });
  const stride = Math.max(Math.ceil(crossing.length / MAX_ARROWS), 1);
  if (stride * scene.linkStride > 1)
    notes.add(`About 1 arrow in ${formatNumber(stride * scene.linkStride)} is drawn.`);
  return stride === 1 ? crossing : crossing.filter((_, at) => (at * 0.618033988749895) % 1 < 1 / stride);
}

/** @param {Drawing} drawing */
function drawLinks(drawing) {
  const { scene, layout, looks, choice, outline } = drawing;
  const [shafts, heads] = [new Paths(), new Paths()];
  const links = visibleLinks(drawing);
  const crowded = links.length > 200;
  const segments = links.map((link) => {
    const [start, end, value, , from, to] = link;
    const [fromY, toY] = [layout.anchors.get(from) ?? 0, layout.anchors.get(to) ?? 0];
    // Cut just outside the window, because coordinates far beyond it lose their precision.
    const point = (/** @type {number} */ time) => {
      const kept = clamp(time, drawing.time(layout.left - 20), drawing.time(layout.right + 20));
      return [drawing.x(kept), fromY + (toY - fromY) * (end === start ? 0 : (kept - start) / (end - start))];
    };
    const [[x1, y1], [x2, y2]] = [point(start), end === start ? [drawing.x(end), toY] : point(end)];
    const length = Math.hypot(x2 - x1, y2 - y1) || 1;
    const [alongX, alongY] = [(x2 - x1) / length, (y2 - y1) / length];
    const color = looks[value] === "dimmed" ? OTHER : end < start ? BACKWARD : INK;
    if (end < start) drawing.notes.add("Red arrows point back in time.");
    const head = Math.min(crowded ? 4.5 : 7, length * 0.6);
    const [backX, backY, wide] = [x2 - alongX * head, y2 - alongY * head, head * 0.36];
    shafts.add(color, `M${px(x1)} ${px(y1)}L${px(backX)} ${px(backY)}`);
    heads.add(
      color,
      `M${px(x2)} ${px(y2)}L${px(backX - alongY * wide)} ${px(backY + alongX * wide)}L${px(backX + alongY * wide)} ${px(backY - alongX * wide)}z`,
    );
    return { link, x1, y1, alongX, alongY, length };
  });
  const opacity = crowded ? 0.5 : 0.85;
  shafts.draw(
    drawing.data,
    { "stroke-width": crowded ? 0.6 : 0.9, "stroke-opacity": opacity, fill: "none", class: "links" },
    "stroke",
  );
  heads.draw(drawing.data, { "fill-opacity": opacity });

  drawing.probes.push((x, y) => {
    const hit = segments.find(({ x1, y1, alongX, alongY, length }) => {
      const along = clamp((x - x1) * alongX + (y - y1) * alongY, 0, length);
      return Math.hypot(x - x1 - along * alongX, y - y1 - along * alongY) <= (crowded ? 1 : 2.5);
    });
    if (!hit) return null;
    const [start, end, value, details, from, to] = hit.link;
    return {
      title: `${outline.containers[from].name} → ${outline.containers[to].name}`,
      lines: [
        scene.texts[value],
        `${formatDuration(end - start)} from ${formatInstant(start, choice)}`,
        scene.texts[details],
      ],
    };
  });
}
