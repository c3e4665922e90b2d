// Making SVG. Text from a trace only ever becomes a text node or an attribute's value.

const FONT = "Helvetica, Arial, 'Liberation Sans', sans-serif";
const FONT_SIZE = 12;
const ruler = /** @type {CanvasRenderingContext2D} */ (document.createElement("canvas").getContext("2d"));

/** @typedef {Record<string, string | number>} Attributes */

/**
 * @param {Element | null} parent
 * @param {string} tag
 * @param {Attributes} [attributes]
 * @returns {SVGElement}
 */
function shape(parent, tag, attributes = {}) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) {
    element.setAttribute(name, String(typeof value === "number" ? px(value) : value));
  }
  parent?.append(element);
  return element;
}

/**
 * Text whose middle is at height `y`.
 * @param {Element} parent
 * @param {string} text
 * @param {number} x
 * @param {number} y
 * @param {Attributes} [attributes]
 */
function label(parent, text, x, y, attributes = {}) {
  const size = Number(attributes["font-size"] ?? FONT_SIZE);
  // XML, and so a saved figure, has no place for control characters.
  shape(parent, "text", { x, y: y + size * 0.35, ...attributes }).textContent = text.replace(
    /[\p{Cc}\ufffe\uffff]/gu,
    " ",
  );
}

/** @param {number} value */
function px(value) {
  return Math.round(value * 100) / 100;
}

/** @param {string} text */
function textWidth(text, size = FONT_SIZE, weight = "normal") {
  ruler.font = `${weight} ${size}px ${FONT}`;
  return ruler.measureText(text).width;
}

/**
 * As much of a text as fits a width, or nothing.
 * @param {string} text
 * @param {number} width
 */
function fit(text, width, size = FONT_SIZE, weight = "normal") {
  if (text.length < 1000 && textWidth(text, size, weight) <= width) return text;
  const letters = [...text.slice(0, 400)];
  const shortened = (/** @type {number} */ count) => `${letters.slice(0, count).join("").trimEnd()}…`;
  const count = partitionPoint(
    [...letters.keys()],
    (at) => textWidth(shortened(at + 1), size, weight) <= width,
  );
  return count >= 4 ? shortened(count) : "";
}

/** Gathers many shapes into one path for each colour and layer, which is what keeps a dense figure quick. */
class Paths {
  /** @type {Map<string, string[]>[]} */
  layers = [];

  /** @param {string} color @param {string} outline */
  add(color, outline, layer = 0) {
    const paths = (this.layers[layer] ??= new Map());
    const known = paths.get(color);
    if (known) known.push(outline);
    else paths.set(color, [outline]);
  }

  /**
   * @param {string} color
   * @param {number} x
   * @param {number} y
   * @param {number} width
   * @param {number} height
   */
  box(color, x, y, width, height, layer = 0) {
    this.add(color, `M${px(x)} ${px(y)}H${px(x + width)}v${px(height)}H${px(x)}z`, layer);
  }

  /** @param {Element} parent @param {Attributes} attributes @param {"fill" | "stroke"} paint */
  draw(parent, attributes, paint = "fill") {
    const group = shape(parent, "g", attributes);
    this.layers.forEach((paths) => {
      for (const [color, outlines] of paths) shape(group, "path", { d: outlines.join(""), [paint]: color });
    });
  }
}

/**
 * A text on one line, or on two if it is too wide.
 * @param {string} text
 * @param {number} width
 */
function wrap(text, width) {
  const words = text.split(" ");
  const fitting = partitionPoint(
    [...words.keys()],
    (at) => textWidth(words.slice(0, at + 1).join(" ")) <= width,
  );
  const lines = [words.slice(0, fitting).join(" "), words.slice(fitting).join(" ")];
  return lines.filter(Boolean).map((line) => fit(line, width));
}
