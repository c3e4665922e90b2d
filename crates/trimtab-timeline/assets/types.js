// The shapes that the scripts share. Those of the data mirror src/view. Only the type checker reads this file.

/**
 * @typedef {{name: string, parent: number | null, end: number, linked: boolean}} Container
 * @typedef {{kind: "states" | "variable" | "events", container: number, name: string, unit: string, log: boolean}} Lane
 * @typedef {{start: number, end: number, focus: [from: number, to: number], containers: Container[], lanes: Lane[],
 *   legend: {name: string, color: string | null}[]}} Outline
 *
 * @typedef {[start: number, end: number, value: number, depth: number, details: number]} State
 * @typedef {[column: number, value: number, thousandths: number]} Share
 * @typedef {[time: number, value: number | null]} Sample
 * @typedef {[time: number, value: number, details: number, count: number]} Mark
 * @typedef {[start: number, end: number, value: number, details: number, from: number, to: number]} Link
 * @typedef {{states: State[], mix: Share[], samples: Sample[], events: Mark[]}} Items
 * @typedef {{from: number, step: number, texts: string[], lanes: Items[], links: Link[], linkStride: number,
 *   reduced: boolean}} Scene
 *
 * @typedef {{from: number, to: number, columns: number, exact: number, arrows: number, shown: boolean[],
 *   hidden: string[], search: string}} Query
 * @typedef {{count: number, next: [start: number, end: number] | null}} Found
 * @typedef {{scene(query: Query): Promise<Scene>, find(search: string, after: number | null): Promise<Found>}} Source
 */

/**
 * What the reader has chosen.
 * @typedef {{from: number, to: number, search: string, filter: string, hidden: Set<string>, arrows: boolean,
 *   plots: boolean, page: number}} Choice
 */

/**
 * A band of the figure. A "track" holds states, events or both.
 * @typedef {{kind: "heading" | "track" | "plot", label: string, indent: number, container: number, lanes: number[],
 *   top: number, height: number}} Row
 * @typedef {{rows: Row[], shown: boolean[], anchors: Map<number, number>, left: number, right: number,
 *   width: number, top: number, bottom: number, columns: number, legendLines: number,
 *   paging: {page: number, pages: number, first: number, total: number}}} Layout
 */

/**
 * @typedef {{title: string, lines: string[]}} Tip
 * @typedef {(x: number, y: number) => Tip | null} Probe
 */

/**
 * All that the parts of one drawing share. `data` is clipped to the time axis, and `frame` is not.
 * @typedef {object} Drawing
 * @property {Outline} outline
 * @property {Scene} scene
 * @property {Layout} layout
 * @property {Choice} choice
 * @property {Palette} palette
 * @property {SVGElement} data
 * @property {SVGElement} frame
 * @property {(time: number) => number} x
 * @property {(x: number) => number} time
 * @property {("shown" | "dimmed" | "hidden")[]} looks for each of the scene's texts
 * @property {Set<string>} notes what the reader must know about how the data is shown
 * @property {Probe[]} probes the last that answers wins
 */
