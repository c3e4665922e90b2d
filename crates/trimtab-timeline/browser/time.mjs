// For the benchmark. Says "ready" once Chromium runs, reads the viewer's address from the standard input,
// says "drawn", and prints how many milliseconds each of a series of zooms took until it was painted.

import { once } from "node:events";
import { createInterface } from "node:readline";

import { Page } from "./chromium.mjs";

const STEPS = 12;

/** @param {string} button */
const timedClick = (button) => `(async () => {
  const start = performance.now();
  document.getElementById("${button}").click();
  do await new Promise((resolve) => setTimeout(resolve, 1));
  while (document.getElementById("figure").ariaBusy === "true");
  await new Promise(requestAnimationFrame);
  return performance.now() - start;
})()`;

await Page.with(async (page) => {
  const input = createInterface({ input: process.stdin });
  console.log("ready");
  const [url] = await once(input, "line");
  input.close();
  await page.open(url);
  console.log("drawn");
  for (const button of [...Array(STEPS).fill("zoom-in"), ...Array(STEPS).fill("zoom-out")]) {
    console.log(await page.evaluate(timedClick(button)));
  }
});
