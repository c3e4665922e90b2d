// The whole figure: rows, their labels, the time axis and the legend. What is on screen is what gets saved.

/**
 * @param {Outline} outline
 * @param {Scene} scene
 * @param {Layout} layout
 * @param {Choice} choice
 * @param {Palette} palette
 */
function drawFigure(outline, scene, layout, choice, palette) {
  const { left, right, rows, width } = layout;
  const svg = shape(null, "svg", {
    "font-family": FONT,
    "font-size": FONT_SIZE,
    fill: INK,
    role: "img",
    "aria-label": "Timeline",
  });
  shape(svg, "rect", { width: "100%", height: "100%", fill: "#fff" });
  shape(shape(svg, "clipPath", { id: "window" }), "rect", {
    x: left,
    y: 0,
    width: right - left,
    height: layout.bottom + 4,
  });
  const pixels = (right - left) / (choice.to - choice.from);
  const search = choice.search.toLowerCase();
  /** @type {Drawing} */
  const drawing = {
    outline,
    scene,
    layout,
    choice,
    palette,
    data: shape(svg, "g", { "clip-path": "url(#window)" }),
    frame: shape(svg, "g"),
    x: (time) => left + (time - choice.from) * pixels,
    time: (x) => choice.from + (x - left) / pixels,
    looks: scene.texts.map((text) =>
      choice.hidden.has(text)
        ? "hidden"
        : !search || text.toLowerCase().includes(search)
          ? "shown"
          : "dimmed",
    ),
    notes: new Set(),
    probes: [],
  };

  drawTimeAxis(drawing);
  drawRowLabels(drawing);
  const plots = rows.filter((row) => row.kind === "plot");
  drawPlots(drawing, plots);
  for (const row of rows.filter(({ kind }) => kind === "track")) {
    for (const lane of row.lanes) {
      if (outline.lanes[lane].kind === "states") drawStates(drawing, row, lane);
      else
        drawEvents(
          drawing,
          row,
          lane,
          plots.filter(({ container }) => container === row.container),
        );
    }
  }
  if (choice.arrows) drawLinks(drawing);
  if (!rows.length)
    drawing.notes.add(choice.filter ? "No row matches the filter." : "There is nothing on this timeline.");

  const { pages, first, total } = layout.paging;
  if (pages > 1)
    drawing.notes.add(
      `Rows ${formatNumber(first + 1)} to ${formatNumber(first + rows.length)} of ${formatNumber(total)}.`,
    );

  drawLegend(drawing);
  let bottom = layout.bottom + 56;
  if (drawing.notes.size) {
    label(drawing.frame, [...drawing.notes].join(" "), left, bottom, { "font-size": 11, fill: SOFT });
    bottom += 18;
  }
  svg.setAttribute("width", String(width));
  svg.setAttribute("height", String(bottom - 4));
  svg.setAttribute("viewBox", `0 0 ${width} ${bottom - 4}`);
  return { svg, drawing };
}

/** @param {Drawing} drawing */
function drawTimeAxis({ layout, choice, frame, data, x }) {
  const { left, right, top } = layout;
  const { title, ticks } = timeAxis(choice, right - left);
  const places = ticks.map(({ time }) => Math.round(x(time)) - 0.5);
  const bottom = layout.bottom + 4.5;
  shape(data, "path", { d: places.map((at) => `M${at} ${top}V${bottom}`).join(""), stroke: "#eef0f3" });
  /** @param {number} y @param {number} outward */
  const axis = (y, outward) => {
    const marks = places.map((at) => `M${at} ${y}v${4 * outward}`).join("");
    shape(frame, "path", { d: `M${left - 1} ${y}H${right}${marks}`, stroke: INK, fill: "none" });
    ticks.forEach((tick, at) =>
      label(frame, tick.label, places[at], y + 13 * outward, {
        "font-size": 11,
        "text-anchor": "middle",
        class: "tick",
      }),
    );
  };
  axis(bottom, 1);
  // A tall figure has room above it for the axis again.
  if (top - layout.legendLines * LEGEND_LINE > 20) axis(top - 4.5, -1);
  label(frame, title, (left + right) / 2, bottom + 32, { "text-anchor": "middle", class: "axis-title" });
}

/** @param {Drawing} drawing */
function drawRowLabels({ layout, frame }) {
  let clear = 0;
  for (const row of layout.rows) {
    const x = row.indent * INDENT;
    if (row.kind === "heading") {
      const text = fit(row.label, layout.right - x, 13, "bold");
      const y = row.top + row.height - 11;
      label(frame, text, x, y, { "font-size": 13, "font-weight": "bold" });
      const after = x + textWidth(text, 13, "bold") + 8;
      if (after < layout.right)
        shape(frame, "path", { d: `M${px(after)} ${y + 0.5}H${layout.right}`, stroke: "#cfd5dd" });
      clear = row.top + row.height - 4;
    } else if (row.kind === "track") {
      // Rows too thin for a label each get one every few rows.
      const [size, middle] = [row.height < 16 ? 10 : FONT_SIZE, row.top + row.height / 2];
      if (middle - size / 2 < clear) continue;
      label(frame, fit(row.label, layout.left - x - 6, size), x, middle, { "font-size": size, class: "row" });
      clear = middle + size / 2 + (row.height < size ? 4 : 0);
    }
  }
}
