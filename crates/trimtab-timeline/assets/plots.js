// Variables, as step plots. Those of one name share their scale, across containers and traces.

/** @typedef {{ticks: number[], position(value: number): number}} ValueScale `position` runs from 0 at the bottom to 1 */

/**
 * The samples that hold at some time in the window.
 * @param {Sample[]} samples
 * @param {Choice} choice
 */
function visibleSamples(samples, { from, to }) {
  const first = Math.max(partitionPoint(samples, ([time]) => time <= from) - 1, 0);
  return samples.slice(
    first,
    partitionPoint(samples, ([time]) => time <= to),
  );
}

/** @param {number[]} values @param {number} intervals @returns {ValueScale} */
function linearScale(values, intervals) {
  const [least, most] = [
    values.reduce((a, b) => Math.min(a, b), 0),
    values.reduce((a, b) => Math.max(a, b), 0),
  ];
  const rough = roundStep((most - least || 1) / intervals);
  const step = values.every(Number.isInteger) ? Math.max(rough, 1) : rough;
  const low = Math.floor(least / step) * step;
  const high = Math.max(Math.ceil(most / step) * step, low + step);
  return { ticks: multiples(low, high, step), position: (value) => (value - low) / (high - low) };
}

/**
 * Sizes go by powers of two. Zero, which has no logarithm, gets a line of its own at the bottom.
 * @param {number[]} values
 * @param {number} intervals
 * @param {string} unit
 * @returns {ValueScale}
 */
function logScale(values, intervals, unit) {
  const log = /iB$|^B$|^bytes$/.test(unit) ? Math.log2 : Math.log10;
  const base = log === Math.log2 ? 2 : 10;
  const powers = values.filter((value) => value > 0).map((value) => log(value));
  if (!powers.length) return linearScale(values, intervals);
  const zero = powers.length < values.length ? 1 : 0;
  let low = Math.floor(powers.reduce((a, b) => Math.min(a, b)));
  let high = Math.ceil(powers.reduce((a, b) => Math.max(a, b)));
  if (low === high) [low, high] = [low - 1, high + 1];
  const stride = Math.ceil((high - low) / (intervals - zero));
  const steps = Math.ceil((high - low) / stride);
  // A little room below the lowest tick keeps the line off the axis, where it would read as zero.
  const floor = zero || 0.35;
  const ticks = Array.from({ length: steps + 1 }, (_, at) => base ** (low + at * stride));
  const position = (/** @type {number} */ value) =>
    value > 0 ? ((log(value) - low) / stride + floor) / (steps + floor) : 0;
  // A setting takes few values, and those are the ones that a reader wants to read off.
  const taken = [...new Set(values)].sort((a, b) => a - b);
  const apart = taken.every(
    (value, at) => !at || position(value) - position(taken[at - 1]) > 0.6 / intervals,
  );
  return { ticks: apart ? taken : zero ? [0, ...ticks] : ticks, position };
}

/** @param {Drawing} drawing @param {Row[]} rows */
function drawPlots(drawing, rows) {
  /** @type {Map<string, Row[]>} */
  const alike = new Map();
  for (const row of rows) {
    const { name, unit, log } = drawing.outline.lanes[row.lanes[0]];
    const key = JSON.stringify([name, unit, log]);
    (alike.get(key) ?? alike.set(key, []).get(key))?.push(row);
  }
  for (const group of alike.values()) {
    const series = group.map((row) =>
      visibleSamples(drawing.scene.lanes[row.lanes[0]].samples, drawing.choice),
    );
    const values = series.flat().flatMap(([, value]) => (value === null ? [] : [value]));
    const { log, unit } = drawing.outline.lanes[group[0].lanes[0]];
    const intervals = group[0].height > 70 ? 4 : 3;
    const scale = log ? logScale(values, intervals, unit) : linearScale(values, intervals);
    group.forEach((row, at) => drawPlot(drawing, row, series[at], scale));
  }
}

/**
 * The outlines of the stretches in which a variable is known. Within a pixel only the extremes are kept.
 * @param {Sample[]} samples @param {number} end @param {(time: number) => number} x @param {(value: number) => number} y
 */
function stepOutlines(samples, end, x, y) {
  /** @type {{left: number, outline: string}[]} */
  const stretches = [];
  let open = false;
  for (let at = 0; at < samples.length;) {
    const [time, value] = samples[at++];
    if (value === null) {
      open = false;
      continue;
    }
    const left = px(x(time));
    let [least, most, last] = [value, value, value];
    for (
      let next;
      at < samples.length && (next = samples[at][1]) !== null && x(samples[at][0]) - left < 0.5;
      at++
    ) {
      [least, most, last] = [Math.min(least, next), Math.max(most, next), next];
    }
    if (!open) stretches.push({ left, outline: `M${left} ${px(y(value))}` });
    open = true;
    const swing = least < most ? `V${px(y(least))}V${px(y(most))}` : "";
    stretches[stretches.length - 1].outline += `${swing}V${px(y(last))}H${px(x(samples[at]?.[0] ?? end))}`;
  }
  return stretches;
}

/** @param {Drawing} drawing @param {Row} row @param {Sample[]} samples @param {ValueScale} scale */
function drawPlot(drawing, row, samples, scale) {
  const { outline, layout, frame, data, choice } = drawing;
  const { name, unit, log } = outline.lanes[row.lanes[0]];
  const { name: owner, end } = outline.containers[row.container];
  const [top, bottom] = [row.top + 9, row.top + row.height - 9];
  const x = (/** @type {number} */ time) => clamp(drawing.x(time), layout.left - 2, layout.right + 2);
  const y = (/** @type {number} */ value) => bottom - scale.position(value) * (bottom - top);
  const color = drawing.palette.plot(name);

  const line = (/** @type {number} */ level) => `M${layout.left} ${Math.round(level) + 0.5}H${layout.right}`;
  shape(data, "path", { d: scale.ticks.map((tick) => line(y(tick))).join(""), stroke: RULE });
  shape(frame, "path", {
    d: `M${layout.left - 0.5} ${top}V${bottom + 1}${line(bottom)}`,
    stroke: OTHER,
    fill: "none",
  });
  for (const tick of scale.ticks) {
    label(frame, formatTick(tick), layout.left - 5, y(tick), {
      "font-size": 10,
      "text-anchor": "end",
      fill: SOFT,
    });
  }
  const [indent, middle] = [row.indent * INDENT, (top + bottom) / 2];
  const scaleText = [unit, log ? "log" : ""].filter(Boolean).join(", ");
  const room = layout.left - indent - TICK_ROOM + 8;
  const lines = wrap(name, room);
  const first = middle - 7.5 * (lines.length - (scaleText ? 0 : 1));
  lines.forEach((text, at) => label(frame, text, indent, first + 15 * at));
  if (scaleText)
    label(frame, fit(`(${scaleText})`, room, 11), indent, first + 15 * lines.length, {
      "font-size": 11,
      fill: SOFT,
    });

  const stretches = stepOutlines(samples, end, x, y);
  const zero = px(y(0));
  shape(data, "path", {
    d: stretches.map((it) => `${it.outline}V${zero}H${it.left}z`).join(""),
    fill: color,
    "fill-opacity": 0.1,
  });
  const stroke = {
    fill: "none",
    stroke: color,
    "stroke-width": 1.5,
    "stroke-linejoin": "round",
    "stroke-linecap": "round",
  };
  shape(data, "path", { d: stretches.map((it) => it.outline).join(""), class: "plot", ...stroke });

  drawing.probes.push((atX, atY) => {
    const time = drawing.time(atX);
    if (atY < row.top || atY >= row.top + row.height || time > end) return null;
    const sample = samples[partitionPoint(samples, ([start]) => start <= time) - 1];
    if (!sample) return null;
    const value = sample[1] === null ? "unknown" : `${formatNumber(sample[1])} ${unit}`.trim();
    return { title: `${name}: ${value}`, lines: [owner, `since ${formatInstant(sample[0], choice)}`] };
  });
}
