// Numbers, times and the ticks of axes.

/** @type {[seconds: number, name: string][]} */
const TIME_UNITS = [
  [1, "s"],
  [1e-3, "ms"],
  [1e-6, "µs"],
  [1e-9, "ns"],
];

/** @param {number} value @param {number} low @param {number} high */
function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

/** @param {number} seconds */
function timeUnit(seconds) {
  return TIME_UNITS.find(([size]) => Math.abs(seconds) >= size) ?? TIME_UNITS[seconds ? 3 : 0];
}

/** @param {number} value @param {number} digits */
function significant(value, digits) {
  return Number(value.toPrecision(digits));
}

/** @param {number} value */
function formatNumber(value) {
  if (value !== 0 && (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e15)) return value.toExponential(3);
  return value.toLocaleString(
    "en-US",
    Math.abs(value) >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 },
  );
}

/**
 * A number as short as a tick needs it.
 * @param {number} value
 */
function formatTick(value) {
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-3 || size >= 1e15)) return significant(value, 3).toExponential();
  if (size < 1e4 || (size < 1e6 && value % 1000 !== 0)) return String(significant(value, 6));
  return value
    .toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 })
    .replace("B", "G")
    .replace("K", "k");
}

/** @param {number} seconds */
function formatDuration(seconds) {
  const [size, name] = timeUnit(seconds);
  return `${significant(seconds / size, 4)} ${name}`;
}

/**
 * An instant, as precisely as the window resolves it.
 * @param {number} time
 * @param {Choice} choice
 */
function formatInstant(time, { from, to }) {
  return `${time.toFixed(clamp(Math.ceil(3.5 - Math.log10(to - from)), 0, 9))} s`;
}

/**
 * The least of 1, 2 or 5 times a power of ten that is at least `rough`.
 * @param {number} rough
 */
function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * ([1, 2, 5].find((factor) => factor * power >= rough * 0.999999) ?? 10);
}

/**
 * The multiples of `step` from `low` to `high`.
 * @param {number} low
 * @param {number} high
 * @param {number} step
 */
function multiples(low, high, step) {
  const first = Math.ceil(low / step - 1e-6);
  const count = clamp(Math.floor(high / step + 1e-6) - first + 1, 0, 200);
  return Array.from({ length: count || 0 }, (_, at) => (first + at) * step + 0);
}

/**
 * The ticks and title of the time axis. Deep in a trace, the ticks count from a round time so as to stay short.
 * @param {Choice} choice @param {number} width
 */
function timeAxis({ from, to }, width) {
  const span = to - from;
  const coarse = 10 ** Math.ceil(Math.log10(span));
  const base = Math.abs(from) > span * 100 ? Math.floor(from / coarse) * coarse : 0;
  const [size, unit] = timeUnit(Math.max(Math.abs(from - base), Math.abs(to - base)));
  const offsets = multiples(from - base, to - base, roundStep(span / Math.max(width / 80, 2)));
  const after = base ? ` after ${base.toFixed(clamp(-Math.round(Math.log10(coarse)), 0, 9))} s` : "";
  return {
    title: `Time (${unit}${after})`,
    ticks: offsets.map((offset) => ({ time: base + offset, label: String(significant(offset / size, 9)) })),
  };
}

/**
 * The number of leading items that pass a test, which no later item passes.
 * @template T @param {T[]} items @param {(item: T) => boolean} passes
 */
function partitionPoint(items, passes) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (passes(items[middle])) low = middle + 1;
    else high = middle;
  }
  return low;
}
