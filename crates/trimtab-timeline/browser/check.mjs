// Uses the viewer as a person would. The command-line tests make the pages and start this:
// node check.mjs SMALL_URL COMPARED_URL LARGE_URL REPORT_URL CROWDED_URL

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";

import { Page, until } from "./chromium.mjs";

const SHIFT = 8;
const MARKUP = "</script><img src=x onerror=alert(1)>";

/** @param {Page} page @param {{x: number, y: number}} place */
async function tipAt(page, place) {
  await page.mouse("mouseMoved", place);
  return (await page.texts("#tip:not([hidden])")).join();
}

/**
 * The numbers on the time axis.
 * @param {Page} page
 */
async function ticks(page) {
  return (await page.texts(".tick")).map(Number);
}

/** @param {Page} page @param {string} button @param {string} name */
async function saved(page, button, name) {
  await page.click(button);
  await until(name, () => existsSync(join(page.folder, name)));
  return until(`the bytes of ${name}`, () =>
    readFile(join(page.folder, name)).then((bytes) => bytes.length > 0 && bytes),
  ).then((bytes) => /** @type {Buffer} */ (bytes));
}

/** @param {Page} page */
async function smallTrace(page) {
  assert.deepEqual(await page.texts(".row"), ["rank 2", "rank 10"]);
  assert.deepEqual(await page.texts("[data-value]"), [MARKUP, "compute", "recv", "send"]);
  assert.equal(await page.evaluate("document.images.length"), 0);
  const compute = await page.middle("g[clip-path] text", "compute");
  assert.match(await tipAt(page, compute), /^computerank 2\n4 s from 0\.000 s/);
  assert.match(
    await tipAt(page, await page.middle(".links path")),
    /^rank 2 → rank 10.*1\.5 s from 4\.500 s\nSize: 4096/s,
  );

  await page.click("#zoom-in");
  const zoomed = await ticks(page);
  assert.deepEqual([zoomed[0], zoomed.at(-1)], [2.5, 7.5]);
  await page.drag(compute, { ...compute, x: compute.x + 900 });
  assert.equal((await ticks(page))[0], 0);
  await page.click("#zoom-all");
  await page.drag(compute, { ...compute, x: compute.x + 100 }, SHIFT);
  assert.ok((await ticks(page)).every((tick) => tick > 1.9 && tick < 3));
  await page.click("#zoom-all");
  await page.mouse("mouseWheel", compute, { deltaX: 0, deltaY: -150 });
  await until("the wheel to zoom", async () => (await ticks(page)).at(-1) !== 10);
  await page.click("#zoom-all");

  const svg = (await saved(page, "#save-svg", "timeline.svg")).toString();
  const parsed = `new DOMParser().parseFromString(${JSON.stringify(svg)}, "image/svg+xml")`;
  assert.equal(await page.evaluate(`${parsed}.querySelector(".axis-title").textContent`), "Time (s)");
  const png = await saved(page, "#save-png", "timeline.png");
  assert.equal(
    png.readUInt32BE(16),
    3 * (await page.evaluate(`document.getElementById("stage").clientWidth`)),
  );

  await page.click("[data-value]", "compute");
  assert.equal(await tipAt(page, compute), "");
  await page.click("#arrows");
  assert.deepEqual(await page.texts(".links"), []);
  await page.type("filter", "rank 10");
  assert.deepEqual(await page.texts(".row"), ["rank 10"]);
  await page.type("search", "SEND");
  await until("the count", async () => (await page.texts("#status"))[0] === "1 match");
}

/** @param {Page} page */
async function comparedTraces(page) {
  assert.deepEqual(await page.texts(".row"), ["rank 2", "rank 10", "rank 2", "rank 10"]);
  assert.equal((await ticks(page)).at(-1), 10);
}

/**
 * Its ranks compute for three quarters of every millisecond, and one state is called needle.
 * @param {Page} page
 */
async function largeTrace(page) {
  const row = await page.middle(".states");
  assert.match(await tipAt(page, row), /7[456]\.\d% {2}compute\n2[456]\.\d% {2}wait/);
  await page.type("search", "needle");
  await until("the count", async () => (await page.texts("#status"))[0] === "1 match");
  await page.send("Input.dispatchKeyEvent", { type: "keyDown", key: "Enter" });
  await until("the match", async () => (await page.texts("g[clip-path] text")).includes("needle"));
  assert.match(await tipAt(page, row), /^needlerank 0\n250 µs from 77\.777750/);
}

/** @param {Page} page */
async function report(page) {
  assert.deepEqual(await page.texts("h1, header p, caption, th, td"), Array(5).fill(MARKUP));
  const labels = await page.texts("svg text");
  for (const text of ["Readahead", "(KiB, log)", "4", "128", "4096", "Power", "(W)"])
    assert.ok(labels.includes(text), text);
  assert.match(
    await tipAt(page, await page.middle(".events path")),
    /^Kept 4096 KiB: 2\.1x the control\.Decision at 3\.000 s/,
  );
  assert.match(await tipAt(page, await page.middle(".plot")), /^Readahead: 4,096 KiB/);
  assert.match(await tipAt(page, await page.middle(".plot ~ .plot")), /^Power: unknown/);
}

/**
 * 2,000 ranks work from second 9 to 10, between MPI_Init and MPI_Finalize, beside 100 plots.
 * @param {Page} page
 */
async function crowdedTrace(page) {
  const height = () => page.evaluate(`document.querySelector("#figure svg").clientHeight`);
  const shown = await ticks(page);
  assert.deepEqual([shown[0], shown.at(-1)], [9, 10]);
  assert.ok((await height()) < 1300);
  assert.ok((await page.middle("[data-value]")).y < (await page.middle(".states")).y);
  assert.deepEqual(await page.texts(".plot"), []);
  await page.click("#page-on");
  assert.deepEqual([await page.texts("#page"), (await page.texts(".row"))[0]], [["Page 2 of 4"], "rank 540"]);
  await page.type("filter", "link 7");
  await page.click("#plots");
  assert.equal((await page.texts(".plot")).length, 1);
}

await Page.with(async (page) => {
  for (const [at, check] of [smallTrace, comparedTraces, largeTrace, report, crowdedTrace].entries()) {
    await page.open(process.argv[2 + at]);
    await check(page);
  }
});
