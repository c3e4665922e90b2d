// Drives one page of a headless Chromium over its debugging pipe.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";

const PATIENCE_MS = 180_000;
const FLAGS = [
  "--headless",
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
  "--disable-dev-shm-usage",
  "--no-proxy-server",
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  "--remote-debugging-pipe",
  "--window-size=1400,1100",
];

/**
 * Waits for a truthy answer.
 * @template T
 * @param {string} what
 * @param {() => Promise<T> | T} ask
 */
export async function until(what, ask) {
  for (const start = Date.now(); Date.now() - start < PATIENCE_MS; await pause(10)) {
    const answer = await ask();
    if (answer) return answer;
  }
  throw new Error(`gave up waiting for ${what}`);
}

export class Page {
  /**
   * Uncaught exceptions and errors on the console.
   * @type {string[]}
   */
  errors = [];
  /** @type {Map<number, (reply: any) => void>} */
  #waiting = new Map();
  #sent = 0;
  /** @type {string | undefined} */
  #session;

  /** @param {string} folder for the profile and for downloads */
  constructor(folder) {
    this.folder = folder;
    const asRoot = process.getuid?.() === 0 ? ["--no-sandbox"] : [];
    this.browser = spawn("chromium", [...FLAGS, ...asRoot, `--user-data-dir=${join(folder, "profile")}`], {
      stdio: ["ignore", "ignore", "ignore", "pipe", "pipe"],
    });
    this.exited = once(this.browser, "exit");
    let unread = "";
    /** @type {import("node:stream").Readable} */ (this.browser.stdio[4])
      .setEncoding("utf8")
      .on("data", (text) => {
        const messages = (unread + text).split("\0");
        unread = messages.pop() ?? "";
        for (const message of messages) this.#receive(JSON.parse(message));
      });
  }

  /**
   * Runs `use` in a fresh browser, and fails if the page had errors.
   * @param {(page: Page) => Promise<void>} use
   */
  static async with(use) {
    const page = new Page(await mkdtemp(join(tmpdir(), "trimtab-browser-")));
    try {
      const { targetId } = await page.send("Target.createTarget", { url: "about:blank" });
      await page.send("Browser.setDownloadBehavior", { behavior: "allow", downloadPath: page.folder });
      page.#session = (await page.send("Target.attachToTarget", { targetId, flatten: true })).sessionId;
      await page.send("Runtime.enable");
      await page.send("Log.enable");
      await use(page);
      if (page.errors.length) throw new Error("the page had errors");
    } finally {
      for (const error of page.errors) console.error(error);
      page.#session = undefined;
      await page.send("Browser.close").catch(() => {});
      await page.exited;
      await rm(page.folder, { recursive: true, force: true, maxRetries: 20 });
    }
  }

  /** @param {any} message */
  #receive(message) {
    const { id, method, params } = message;
    this.#waiting.get(id)?.(message);
    this.#waiting.delete(id);
    if (method === "Runtime.exceptionThrown") this.errors.push(JSON.stringify(params.exceptionDetails));
    if (method === "Log.entryAdded" && params.entry.level === "error") this.errors.push(params.entry.text);
  }

  /** @param {string} method @returns {Promise<any>} */
  async send(method, params = {}) {
    const id = ++this.#sent;
    const answered = new Promise((resolve) => this.#waiting.set(id, resolve));
    const pipe = /** @type {import("node:stream").Writable} */ (this.browser.stdio[3]);
    pipe.write(`${JSON.stringify({ id, method, params, sessionId: this.#session })}\0`);
    const reply = await Promise.race([
      answered,
      this.exited.then(() => ({ error: { message: "Chromium has exited" } })),
    ]);
    if (reply.error) throw new Error(`${method}: ${reply.error.message}`);
    return reply.result;
  }

  /** @param {string} expression */
  async evaluate(expression) {
    const { result, exceptionDetails } = await this.send("Runtime.evaluate", {
      expression,
      returnByValue: true,
      awaitPromise: true,
    });
    if (exceptionDetails) throw new Error(`${expression}: ${result.description}`);
    return result.value;
  }

  /** Waits until the figure shows the latest choice. */
  async drawn() {
    await until("the figure", () =>
      this.evaluate(`!!document.querySelector('#figure[aria-busy="false"] svg')`),
    );
  }

  /** @param {string} url */
  async open(url) {
    await this.send("Page.navigate", { url });
    await until("the page", () =>
      this.evaluate(`location.href === ${JSON.stringify(url)}`).catch(() => false),
    );
    await this.drawn();
  }

  /** @param {string} selector @returns {Promise<string[]>} */
  texts(selector) {
    return this.evaluate(
      `[...document.querySelectorAll(${JSON.stringify(selector)})].map((it) => it.textContent)`,
    );
  }

  /**
   * The middle of the first element that matches.
   * @param {string} selector
   * @returns {Promise<{x: number, y: number}>}
   */
  middle(selector, text = "") {
    return this.evaluate(`{
      const all = [...document.querySelectorAll(${JSON.stringify(selector)})];
      const box = all.find((it) => it.textContent.includes(${JSON.stringify(text)})).getBoundingClientRect();
      ({ x: box.x + box.width / 2, y: box.y + box.height / 2 });
    }`);
  }

  /** @param {string} type @param {{x: number, y: number}} place */
  async mouse(type, place, details = {}) {
    await this.send("Input.dispatchMouseEvent", { type, ...place, ...details });
  }

  /** @param {{x: number, y: number}} from @param {{x: number, y: number}} to */
  async drag(from, to, modifiers = 0) {
    await this.mouse("mousePressed", from, { button: "left", clickCount: 1, modifiers });
    if (from !== to) await this.mouse("mouseMoved", to, { button: "left", modifiers });
    await this.mouse("mouseReleased", to, { button: "left", clickCount: 1, modifiers });
    await this.drawn();
  }

  /** @param {string} selector */
  async click(selector, text = "") {
    const place = await this.middle(selector, text);
    await this.drag(place, place);
  }

  /**
   * Replaces what an input holds.
   * @param {string} id
   * @param {string} text
   */
  async type(id, text) {
    await this.evaluate(`document.getElementById("${id}").select()`);
    await this.send("Input.insertText", { text });
    await this.drawn();
  }
}
