// Drives the viewer in headless Chromium: node run.mjs SCENARIO LINK [ARGUMENT...]
// SCREENSHOTS names a directory to fill with each view, light, dark and narrow.
import assert from "node:assert/strict";
import { browser, page, trouble } from "./browser.mjs";
import * as comparison from "./comparison.mjs";
import * as payloads from "./payloads.mjs";
import * as store from "./store.mjs";
import * as timeline from "./timeline.mjs";

const scenarios = { ...comparison, ...payloads, ...store, ...timeline };
const [scenario, link, ...rest] = process.argv.slice(2);
try {
  await page.goto(link);
  await scenarios[scenario](link, ...rest);
  assert.deepEqual(trouble, []);
} catch (error) {
  const shown = await page.locator("body").innerText();
  console.error(trouble, page.url(), JSON.stringify(shown.slice(0, 3000)));
  throw error;
} finally {
  await browser.close();
}
