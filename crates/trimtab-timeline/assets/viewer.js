// Holds what the reader has chosen, and keeps the figure in step with it.

/** @param {string} id */
function element(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

class Viewer {
  /**
   * @param {Outline} outline
   * @param {Source} source
   * @param {string} remark shown while there is nothing else to say
   */
  constructor(outline, source, remark) {
    this.outline = outline;
    this.source = source;
    this.remark = remark;
    this.palette = new Palette(outline);
    /** @type {Choice} */
    this.choice = {
      from: outline.start,
      to: outline.end,
      search: "",
      filter: "",
      hidden: new Set(),
      arrows: true,
      plots: plotsFit(outline),
      page: 0,
    };
    /** @type {{svg: SVGElement, drawing: Drawing} | null} */
    this.figure = null;
    /**
     * Where the match that was last visited starts.
     * @type {number | null}
     */
    this.match = null;
    this.stale = false;
    this.busy = false;
  }

  /** @param {Partial<Choice>} changes */
  choose(changes) {
    this.choice = { ...this.choice, ...changes };
    this.stale = true;
    if (!this.busy) this.catchUp().catch((error) => this.say(error.message));
  }

  /** Draws until the figure shows the latest choice. Those made in between are never drawn. */
  async catchUp() {
    this.busy = true;
    element("figure").setAttribute("aria-busy", "true");
    try {
      while (this.stale) {
        this.stale = false;
        await this.draw(this.choice);
        await new Promise(requestAnimationFrame);
      }
    } finally {
      this.busy = false;
      element("figure").setAttribute("aria-busy", "false");
    }
  }

  /** @param {Choice} choice */
  async draw(choice) {
    const layout = layOut(this.outline, choice, Math.max(element("stage").clientWidth, 320));
    const { from, to, search } = choice;
    const { columns, shown, paging } = layout;
    const arrows = choice.arrows ? MAX_ARROWS : 0;
    const scene = await this.source.scene({
      from,
      to,
      columns,
      exact: columns * BOXES_PER_COLUMN,
      arrows,
      shown,
      hidden: [...choice.hidden],
      search,
    });
    this.figure = drawFigure(this.outline, scene, layout, choice, this.palette);
    element("figure").replaceChildren(this.figure.svg);
    element("pager").hidden = paging.pages === 1;
    element("page").textContent = `Page ${paging.page + 1} of ${paging.pages}`;
  }

  /**
   * Shows a window, kept within the trace and no shorter than its times resolve.
   * @param {number} from
   * @param {number} to
   */
  show(from, to) {
    const { start, end } = this.outline;
    const finest = Math.max(1e-9, Math.max(Math.abs(start), Math.abs(end)) * 1e-14);
    const span = clamp(to - from, finest, end - start);
    const first = clamp((from + to - span) / 2, start, end - span);
    this.choose(span >= end - start ? { from: start, to: end } : { from: first, to: first + span });
  }

  fit() {
    this.show(...this.outline.focus);
  }

  /** @param {number} step */
  turnPage(step) {
    const pages = this.figure?.drawing.layout.paging.pages ?? 1;
    this.choose({ page: clamp(Math.min(this.choice.page, pages - 1) + step, 0, pages - 1) });
  }

  /**
   * The time at `pivot`, a fraction of the width, stays where it is.
   * @param {number} factor
   */
  zoom(factor, pivot = 0.5) {
    const { from, to } = this.choice;
    const still = from + (to - from) * pivot;
    this.show(still - (still - from) / factor, still + (to - still) / factor);
  }

  /** @param {number} widths */
  pan(widths) {
    const { from, to } = this.choice;
    this.show(from + (to - from) * widths, to + (to - from) * widths);
  }

  /** @param {string} name */
  toggle(name) {
    const hidden = new Set(this.choice.hidden);
    if (!hidden.delete(name)) hidden.add(name);
    this.choose({ hidden });
  }

  /** @param {string} search */
  async search(search) {
    this.match = null;
    this.choose({ search });
    if (!search) return this.say("");
    const { count } = await this.source.find(search, null);
    if (search === this.choice.search)
      this.say(`${formatNumber(count)} ${count === 1 ? "match" : "matches"}`);
  }

  /** Goes to the next match, and from the last to the first. */
  async nextMatch() {
    const { search } = this.choice;
    if (!search) return;
    const next =
      (await this.source.find(search, this.match)).next ?? (await this.source.find(search, null)).next;
    if (!next) return;
    const [start, end] = next;
    this.match = start;
    const span =
      Math.abs(end - start) * 5 ||
      Math.min(this.choice.to - this.choice.from, (this.outline.end - this.outline.start) / 10);
    this.show((start + end - span) / 2, (start + end + span) / 2);
  }

  /** @param {string} message */
  say(message) {
    element("status").textContent = message || this.remark;
  }

  /** @param {number} x @param {number} y @returns {Tip | null} */
  tipAt(x, y) {
    if (!this.figure) return null;
    const { probes, layout, outline } = this.figure.drawing;
    if (x < layout.left - 6) {
      const row = layout.rows.find(({ top, height }) => y >= top && y < top + height);
      const owner = row && outline.containers[row.container].name;
      return row ? { title: row.label, lines: owner && owner !== row.label ? [owner] : [] } : null;
    }
    for (let at = probes.length - 1; at >= 0; at--) {
      const tip = probes[at](x, y);
      if (tip) return tip;
    }
    return null;
  }
}
