// Connects the pointer, the keys and the toolbar to the viewer, and starts it.

/** @param {string} id */
function input(id) {
  return /** @type {HTMLInputElement} */ (element(id));
}

/** @param {Tip | null} tip @param {MouseEvent} event */
function showTip(tip, { clientX, clientY }) {
  const box = element("tip");
  box.hidden = !tip;
  if (!tip) return;
  box.replaceChildren(
    Object.assign(document.createElement("strong"), { textContent: tip.title }),
    tip.lines.filter(Boolean).join("\n"),
  );
  box.style.left = box.style.top = "0";
  const { offsetWidth: width, offsetHeight: height } = box;
  box.style.left = `${Math.max(clientX + 30 + width > innerWidth ? clientX - 14 - width : clientX + 14, 0)}px`;
  box.style.top = `${Math.max(clientY + 20 + height > innerHeight ? clientY - 14 - height : clientY + 16, 0)}px`;
}

/**
 * A line at one place, or a band between two.
 * @param {Layout} layout
 * @param {number} x
 * @param {number} other
 */
function showCursor({ left, right, top, bottom }, x, other) {
  const cursor = element("cursor");
  const [from, to] = [clamp(Math.min(x, other), left, right), clamp(Math.max(x, other), left, right)];
  cursor.hidden = x === other && from !== x;
  cursor.classList.toggle("range", x !== other);
  Object.assign(cursor.style, {
    left: `${from}px`,
    width: `${to - from}px`,
    top: `${top}px`,
    height: `${bottom - top + 4}px`,
  });
}

/** @param {Viewer} viewer */
function connectPointer(viewer) {
  const stage = element("stage");
  /** @type {{x: number, choice: Choice, selects: boolean} | null} */
  let drag = null;
  /**
   * Calls a handler with the place in the figure.
   * @template {"pointerdown" | "pointermove" | "pointerup" | "wheel" | "dblclick"} K
   * @param {K} type
   * @param {(event: HTMLElementEventMap[K], x: number, y: number, drawing: Drawing) => void} handle
   */
  const on = (type, handle) => {
    stage.addEventListener(
      type,
      (event) => {
        const { left, top } = stage.getBoundingClientRect();
        if (viewer.figure) handle(event, event.clientX - left, event.clientY - top, viewer.figure.drawing);
      },
      { passive: false },
    );
  };
  const leave = () => {
    element("tip").hidden = element("cursor").hidden = true;
  };

  on("pointerdown", (event, x) => {
    if (event.button !== 0) return;
    const entry = /** @type {Element} */ (event.target).closest("[data-value]");
    if (entry) return viewer.toggle(viewer.outline.legend[Number(entry.getAttribute("data-value"))].name);
    drag = { x, choice: viewer.choice, selects: event.shiftKey };
    stage.setPointerCapture(event.pointerId);
    showTip(viewer.tipAt(x, event.clientY - stage.getBoundingClientRect().top), event);
  });
  on("pointermove", (event, x, y, { layout }) => {
    leave();
    if (!drag) {
      if (y >= layout.top && y <= layout.bottom) showCursor(layout, x, x);
      showTip(viewer.tipAt(x, y), event);
    } else if (drag.selects) {
      showCursor(layout, x, drag.x);
    } else {
      const { from, to } = drag.choice;
      const moved = ((drag.x - x) / (layout.right - layout.left)) * (to - from);
      viewer.show(from + moved, to + moved);
    }
  });
  on("pointerup", (_, x, __, { time }) => {
    if (drag?.selects && Math.abs(x - drag.x) > 3) {
      viewer.show(time(Math.min(x, drag.x)), time(Math.max(x, drag.x)));
      leave();
    }
    drag = null;
  });
  on("wheel", (event, x, _, { layout: { left, right } }) => {
    const scale = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    const pageScrolls = document.documentElement.scrollHeight > innerHeight;
    leave();
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) viewer.pan((event.deltaX * scale) / (right - left));
    else if (event.ctrlKey || event.metaKey || !pageScrolls) {
      viewer.zoom(2 ** clamp((-event.deltaY * scale) / 150, -1, 1), clamp((x - left) / (right - left), 0, 1));
    } else return;
    event.preventDefault();
  });
  on("dblclick", (_, __, y, { layout }) => {
    if (y >= layout.top && y <= layout.bottom + 40) viewer.fit();
  });
  stage.addEventListener("pointerleave", leave);
  stage.addEventListener("pointercancel", () => (drag = null));
}

/** @param {Viewer} viewer */
function connectToolbar(viewer) {
  const report = (/** @type {Promise<void> | null} */ work) =>
    work?.catch((error) => viewer.say(error.message));
  element("zoom-in").onclick = () => viewer.zoom(2);
  element("zoom-out").onclick = () => viewer.zoom(0.5);
  element("zoom-all").onclick = () => viewer.fit();
  element("save-svg").onclick = () => report(viewer.figure && saveSvg(viewer.figure.svg));
  element("save-png").onclick = () => report(viewer.figure && savePng(viewer.figure.svg));
  element("arrows-label").hidden = !viewer.outline.containers.some(({ linked }) => linked);
  input("arrows").onchange = () => viewer.choose({ arrows: input("arrows").checked });
  input("filter").oninput = () => viewer.choose({ filter: input("filter").value, page: 0 });
  element("plots-label").hidden = !viewer.outline.lanes.some(({ kind }) => kind === "variable");
  input("plots").checked = viewer.choice.plots;
  input("plots").onchange = () => viewer.choose({ plots: input("plots").checked, page: 0 });
  element("page-back").onclick = () => viewer.turnPage(-1);
  element("page-on").onclick = () => viewer.turnPage(1);
  input("search").oninput = () => report(viewer.search(input("search").value));
  input("search").onkeydown = (event) => {
    if (event.key === "Enter") report(viewer.nextMatch());
  };

  /** @type {Record<string, () => void>} */
  const keys = {
    "+": () => viewer.zoom(2),
    "=": () => viewer.zoom(2),
    "-": () => viewer.zoom(0.5),
    0: () => viewer.fit(),
    ArrowLeft: () => viewer.pan(-0.2),
    ArrowRight: () => viewer.pan(0.2),
    "/": () => input("search").focus(),
  };
  document.addEventListener("keydown", (event) => {
    if (
      event.target instanceof HTMLInputElement ||
      event.ctrlKey ||
      event.metaKey ||
      event.altKey ||
      !Object.hasOwn(keys, event.key)
    )
      return;
    event.preventDefault();
    keys[event.key]();
  });
}

function startViewer() {
  /** @type {{outline: Outline, scene: Scene | null}} */
  const { outline, scene } = JSON.parse(element("data").textContent ?? "");
  const isCropped = outline.focus[0] > outline.start || outline.focus[1] < outline.end;
  const remark = scene?.reduced
    ? "This is an overview; trimtab trace view shows every event."
    : isCropped
      ? "Zoom out for MPI_Init and MPI_Finalize."
      : "";
  const viewer = new Viewer(outline, scene ? embeddedSource(scene) : serverSource(), remark);
  connectPointer(viewer);
  connectToolbar(viewer);
  viewer.say("");
  viewer.fit();
  let width = element("stage").clientWidth;
  new ResizeObserver(() => {
    if (width !== element("stage").clientWidth) viewer.choose({});
    width = element("stage").clientWidth;
  }).observe(element("stage"));
}

startViewer();
