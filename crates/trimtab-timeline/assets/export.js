// Saving the figure.

const PNG_SCALE = 3;
/** Browsers refuse a canvas with a longer side. */
const MAX_PNG_SIDE = 16000;

/** @param {Blob} blob @param {string} name */
function download(blob, name) {
  const anchor = Object.assign(document.createElement("a"), {
    href: URL.createObjectURL(blob),
    download: name,
  });
  anchor.click();
  setTimeout(() => URL.revokeObjectURL(anchor.href), 60000);
}

/** @param {SVGElement} svg */
async function saveSvg(svg) {
  download(new Blob([new XMLSerializer().serializeToString(svg)], { type: "image/svg+xml" }), "timeline.svg");
}

/** @param {SVGElement} svg */
async function savePng(svg) {
  const image = new Image();
  image.src = `data:image/svg+xml;charset=utf-8,${encodeURIComponent(new XMLSerializer().serializeToString(svg))}`;
  await image.decode();
  const scale = Math.min(PNG_SCALE, MAX_PNG_SIDE / Math.max(image.width, image.height));
  const canvas = new OffscreenCanvas(Math.round(image.width * scale), Math.round(image.height * scale));
  canvas.getContext("2d")?.drawImage(image, 0, 0, canvas.width, canvas.height);
  download(await canvas.convertToBlob(), "timeline.png");
}
