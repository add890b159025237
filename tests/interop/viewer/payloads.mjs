// Scenarios about what a step holds.
import assert from "node:assert/strict";
import { chooseRow, click, look, page, press, ROWS, STEP, see, settled, tabTo, waitForCount } from "./browser.mjs";

export async function everyKindOfContent() {
  await chooseRow("gallery");
  await see("id: 1234567890123456789", STEP);
  await see("huge: 123456789012345678901234567890", STEP);
  await see("ratio: 1.0", STEP);
  assert.equal(await page.locator(`${STEP} pre`).first().innerText(), "def f():\n\treturn 1\n");
  await see("as JSON in a text", STEP);
  await see("order: 9007199254740993", STEP);
  await page.waitForFunction(() => document.querySelector("img")?.naturalWidth === 40);
  await page.locator("audio").waitFor();
  await see("resource link", STEP);
  await see("file:///notes/today.md", STEP);
  await see("Save this application/pdf", STEP);
  await see("Structured content", STEP);
  await see("temperature: 21.5", STEP);
  await see("\\u202e", `${STEP} .escape`);
  await look("content");

  await chooseRow("many");
  await click("Show all: 10 more items");
  await see("item 59", STEP);

  await chooseRow("a line");
  const [shortened] = await page.getByRole("button", { name: "Show all of it" }).all();
  await shortened?.click();
  await click("Show all 700,007 characters");
  await see(/THE END$/, STEP);
}

export async function allLogLines() {
  await chooseRow("flood");
  await waitForCount(".log", 500);
  await click("Show 100 earlier lines");
  await waitForCount(".log", 600);
}

export async function panesAndKeys() {
  const scrollTop = (selector) => page.locator(selector).evaluate((element) => element.scrollTop);
  const width = async () => (await page.locator(STEP).boundingBox()).width;
  await chooseRow("many");
  const chosen = await page.locator(`${ROWS}[aria-selected=true]`).textContent();

  const before = await width();
  await tabTo(page.getByRole("separator").first());
  await press("ArrowLeft");
  assert.ok((await width()) > before + 30);
  const divider = await page.getByRole("separator").first().boundingBox();
  await page.mouse.move(divider.x + 3, divider.y + 100);
  await page.mouse.down();
  await page.mouse.move(divider.x - 100, divider.y + 100);
  await page.mouse.up();
  const after = await width();
  assert.ok(after > before + 130);

  await tabTo(page.locator(STEP));
  await press("PageDown");
  await page.waitForFunction((step) => document.querySelector(step).scrollTop > 400, STEP);
  await page.locator(STEP).evaluate((pane) => pane.scrollTo(0, 450));
  assert.equal(await page.locator(`${ROWS}[aria-selected=true]`).textContent(), chosen);
  await press("j");
  await see("huge", `${STEP} h1`);
  await page.waitForFunction((step) => document.querySelector(step).scrollTop < 100, STEP);
  assert.ok((await scrollTop("[aria-label=Timeline]")) === 0);

  await press("?");
  await see("next hit");
  await look("keys");
  await press("Escape");
  await click("Light / dark");
  await page.reload();
  await settled();
  assert.equal(await page.evaluate(() => document.documentElement.style.colorScheme), "dark");
  assert.equal(Math.round(await width()), Math.round(after));
}

async function assertInert() {
  await see("<img src=x");
  const found = await page.evaluate(() => [
    window.pwned,
    document.querySelectorAll("script, svg, iframe, img[src=x], a:not([href^='#'], [download])").length,
  ]);
  assert.deepEqual(found, [undefined, 2]);
}

/** Opens every row, with a search and a pinned value, where each text is markup. */
export async function inertTimeline(_link, markup) {
  await page.getByRole("searchbox").first().fill("<img");
  await press("Enter");
  await page.locator("mark").first().waitFor();
  await page.getByLabel("Pinned path").fill(`read_doc[${JSON.stringify(markup)}]`);
  await press("Enter");
  await see("<img src=x", "[aria-label=History]");

  for (let row = 0; row < (await page.locator(ROWS).count()); row++) {
    await page.locator(`#timeline-${row}`).click();
    await settled();
    for (const summary of await page.locator(`${STEP} summary`).all()) {
      await summary.evaluate((element) => element.parentNode.open || element.click());
    }
    await assertInert();
  }
  await page.locator(`${ROWS}.call`).first().click();
  await page.waitForFunction(() => document.querySelector("img")?.naturalWidth === 40);
}

export async function inertStore(link, a, b) {
  for (const place of ["", "tools", "calls", `conversation/${a}`, `diff/${a}/${b}`, "session/an%3Cimg%20src=x"]) {
    await page.goto("about:blank");
    await page.goto(`${link}#/${place}`);
    await assertInert();
  }
  await page.goto(`${link}#/diff/${a}/${b}`);
  await see("First divergence");
  for (let pair = 0; pair < 3; pair++) {
    await press("e");
    await assertInert();
  }
  await press("End");
  await click(/^Ignore every .*<img/);
  await page.locator(".rule").waitFor();
  await assertInert();
}
