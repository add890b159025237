// Scenarios in the timeline of a session or a conversation.
import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import {
  chooseRow,
  click,
  clipboard,
  look,
  page,
  press,
  ROWS,
  STATE,
  STEP,
  see,
  settled,
  tabTo,
  waitForAddress,
  waitForCount,
} from "./browser.mjs";

export async function pastedTrace(_link, trace) {
  await see("killed");
  await page.keyboard.insertText(trace);
  await see("error: The vault is locked.", STEP);
  await see("the door stays shut", STEP);
  await see("This step did not change it.", STATE);
  assert.match(await page.title(), /^game-server \w+ · mcp-trace$/);
  await click("Copy trace id");
  assert.equal(await clipboard(), trace);

  await press("j");
  await see('world.room: "hall" → "cellar"', STATE);
  await waitForAddress(/\/17$/);
  await page.reload();
  await see('room: "cellar"', ".changed");
  await press("Home", "e");
  await see("error: The vault is locked.", STEP);

  // Back leads to the search, and does not open its trace again.
  await page.goBack();
  await waitForCount("tbody tr", 1);
  assert.equal(await page.getByRole("searchbox").first().inputValue(), trace);
  await page.getByRole("searchbox").first().fill("killed");
  await press("Enter");
  await see("the server died here", STEP);
  await see("killed during step", ".notices");
  await look("killed");
}

export async function searchAndFilter() {
  await settled();
  const tally = page.getByRole("status");
  const search = async (text, hits) => {
    await page.getByRole("searchbox", { name: "Search this timeline" }).fill(text);
    await press("Enter");
    await tally.getByText(hits, { exact: true }).waitFor();
  };

  // Every result says `"isError":false`, and that is no hit.
  await search("ERROR", "6 hits");
  await search("city: zürich", "1 hit");
  await see("Zürich", `${STEP} mark`);
  await search("needle", "2 hits");
  await see("Needle", `${STEP} mark`);
  assert.equal(await page.locator(".minimap .hit").count(), 2);
  assert.equal(await page.locator(".minimap .failed").count(), 3);
  // The other is far down in a large result, where the first answer of the server does not reach.
  await press("Escape", "n");
  await see("characters before the hit", STEP);
  await see("needle", `${STEP} mark`);
  await look("search");

  await page.getByLabel("Only hits").check();
  await waitForCount(ROWS, 2);
  await page.getByLabel("Only hits").uncheck();
  await page.getByLabel("Status").selectOption("any failure");
  await waitForCount(ROWS, 3);
  await see("2 hits, 2 filtered out");
  await page.getByLabel("Tool", { exact: true }).selectOption("charge");
  await waitForCount(ROWS, 1);
  await page.reload();
  await waitForCount(ROWS, 1);
  await see("2 hits, 2 filtered out");
  await page.goBack();
  await waitForCount(ROWS, 3);

  await page.getByLabel("Status").selectOption("");
  await page.getByLabel("Kind").selectOption("lifecycle");
  await waitForCount(ROWS, 2);
  await page.getByLabel("Kind").selectOption("");
  await page.locator(".minimap .failed").last().click();
  await see("card declined", STEP);
  await see("path: …", `${ROWS}.call`);
}

export async function overlapping() {
  await chooseRow("wait");
  await see("This step did not change it.", STATE);
  await see("Meanwhile, others changed it at 2 steps.", STATE);
  assert.deepEqual(await page.locator(".alongside").allTextContents(), ["+1", "+1"]);
  assert.equal(await page.locator(".tracks .begins").count(), 3);
  await look("overlapping");
  await click(/^Go to step/);
  await see("counter.count: 1 → 2", STATE);
}

export async function pinning() {
  await page.getByLabel("Kind").selectOption("state");
  await chooseRow("whole value");
  await page.getByLabel("Kind").selectOption("");
  await settled();

  // A node that was opened stays open, and one that was closed stays closed.
  await page.locator(`${STATE} summary .key`, { hasText: "deeper" }).click();
  await page.locator(`${STATE} summary .key`, { hasText: "tags" }).click();
  await press("j");
  await settled();
  await see("treasure", `${STATE} .string`);
  assert.equal(await page.locator(`${STATE} .string`).getByText("draft").count(), 0);

  await tabTo(page.getByRole("button", { name: "Pin read_doc.body", exact: true }).last());
  await press("Enter");
  await see("3 changes", ".pinned");
  await press("]");
  await see("red", `${STATE} del`);
  await see("blue", `${STATE} ins`);
  await see("unchanged", STATE);
  await look("pinned");
  await press("}");
  await page.locator(`${STATE} ins .space`).waitFor();
  await waitForAddress(/pin=read_doc.body/);
  await page.reload();
  await see("3 changes", ".pinned");
  await click("Previous");
  await see("blue", `${STATE} ins`);

  await page.getByLabel("Pinned path").fill("read_doc.id");
  await press("Enter");
  await see("1234567890123456789", "[aria-label=History]");
  await page.getByLabel("Pinned path").fill("read_doc.cells.c29");
  await press("Enter");
  await see("2 changes", ".pinned");
  await click("Last");
  await see("This step made 30 changes:", STATE);
  await click("Show all: 18 more changes");
  await waitForCount(`${STATE} .change`, 30);
}

/** What each row shows, and what some searches and histories find. */
async function everythingShown(paths) {
  const shown = [];
  await settled();
  await press("Home");
  const chosen = () => page.locator("[aria-label=Timeline]").getAttribute("aria-activedescendant");
  for (let last = ""; last !== (await chosen()); await press("j")) {
    last = await chosen();
    await settled();
    const step = await page.locator(STEP).textContent();
    shown.push(step.replaceAll("download", ""), await page.locator(STATE).textContent());
  }
  for (const path of paths) {
    await page.getByLabel("Pinned path").fill(path);
    await press("Enter");
    await settled();
    shown.push(await page.locator(".pinned").textContent());
  }
  return shown;
}

export async function sameAsExported(_link, file, ...paths) {
  const served = await everythingShown(paths);
  assert.ok(served.some((text) => text.includes("This step made")));
  await page.goto(file);
  assert.deepEqual(await everythingShown(paths), served);
}

export async function part() {
  await see(/This file is a part, with 2 of 5 calls/);
  await press("p");
  await page.keyboard.type("read_doc.id");
  await press("Enter");
  await see("by 9", "[aria-label=History]");
  await press("[");
  await see("Earlier versions are missing", STATE);
}

export async function live(link, start, call) {
  const take = (item) => execSync(`${call} '{"item": "${item}"}' || true`, { shell: "bash", stdio: "ignore" });
  await see("No session is in");
  await look("empty");
  execSync(start, { shell: "bash" });
  take("lamp");
  await page.locator("tbody a").click();
  await chooseRow("You take the lamp");
  await page.locator(`${STEP} summary`).first().click();
  await page.locator(`${STEP} pre`).first().selectText();
  const places = () =>
    page
      .locator(`${ROWS}[aria-selected=true], ${STEP}`)
      .evaluateAll((parts) => parts.map((part) => `${part.getBoundingClientRect().top} ${part.textContent}`));
  const before = await places();

  take("sword");
  await see("There is no sword here.", ROWS);
  await settled();
  assert.deepEqual(await places(), before);
  assert.equal(await page.evaluate(() => getSelection().toString()), "You take the lamp.");

  await page.getByRole("switch").check();
  take("shield");
  await see("There is no shield here.", STEP);
  await look("live");
  await press("k");
  assert.equal(await page.getByRole("switch").isChecked(), false);

  // In the list, a new session waits until it is asked for.
  await page.goto(`${link}#/?all=1`);
  await waitForCount("tbody tr", 1);
  execSync(start.replace("start game", "start other"), { shell: "bash" });
  await see("Show 1 new session");
  await waitForCount("tbody tr", 1);
  await click("Show 1 new session");
  await waitForCount("tbody tr", 2);
}

/** The name of the lane that each of some rows is in. */
async function lanesOf(rows) {
  const names = await page.locator(".lane-names .lane").all();
  const lefts = await Promise.all(names.map(async (name) => (await name.boundingBox()).x));
  const lanes = [];
  for (const line of await page.locator(`${rows} .lane:last-child`).all()) {
    const { x } = await line.boundingBox();
    lanes.push(await names[lefts.findIndex((left) => Math.abs(left - x) < 2)]?.textContent());
  }
  return lanes;
}

export async function conversation() {
  await see("3 sessions");
  await see("is not valid JSON", STEP);
  assert.deepEqual(await lanesOf(`${ROWS}.call`), ["memory", "time", "filesystem", "memory"]);
  assert.equal(await page.locator(STATE).isVisible(), false);
  await chooseRow("Successfully wrote");
  await see("Successfully wrote", STEP);
  await look("conversation");
  await page.reload();
  await see("Successfully wrote", STEP);
}

export async function traceOfAgent(_link, trace) {
  await page.getByRole("searchbox").first().fill(trace);
  await see("error: The vault is locked.", STEP);
  await waitForAddress(/^#\/conversation\//);
  assert.deepEqual(await lanesOf(`${ROWS}.call`), ["game", "notebook", "game", "notebook"]);
  assert.deepEqual(new Set(await lanesOf(`${ROWS}.event`)), new Set(["model"]));
  await look("agent");

  // A pin stays with its server while another's rows are read.
  await press("p");
  await page.keyboard.type("world.room");
  await press("Enter");
  await see("2 changes in game", ".pinned");
  await chooseRow("Worth noting");
  await see("agent has recorded no state", STATE);
  await press("]");
  await see('world.room: "hall" → "cellar"', STATE);
  await see("direction: down", STEP);

  await chooseRow("number=2");
  await see("number: 2", STEP);
  await waitForAddress(/\/[0-9a-f]{16}\?/);
  await page.reload();
  await see("number: 2", STEP);
}

/** Prints how long a large session takes. Nothing has read it before, and the page is loaded anew. */
export async function large(link, session) {
  await page.goto("about:blank");
  const timed = async (work) => {
    const began = performance.now();
    await work();
    return Math.round(performance.now() - began);
  };
  const appears = (text) =>
    page.waitForFunction((wanted) => document.querySelector("main")?.textContent.includes(wanted), text);

  const opened = await timed(async () => {
    await page.goto(`${link}#/session/${session}`, { waitUntil: "commit" });
    await appears("shown shortened");
  });
  const searches = [];
  for (const [text, hits] of [
    ["order-49999", "1 hit"],
    ["shipped", "49,999 hits"],
  ]) {
    await page.getByRole("searchbox").first().fill(text);
    searches.push(await timed(() => Promise.all([press("Enter"), appears(hits)])));
    await settled();
  }

  await press("Escape", "End");
  await see("session.end", `${STEP} h1`);
  assert.ok((await page.locator(ROWS).count()) < 100 && (await page.content()).length < 1e6);
  const slowestFrame = await page.evaluate(async () => {
    let slowest = 0;
    for (let frame = 0; frame < 120; frame++) {
      const began = performance.now();
      document.querySelector("[role=listbox]").scrollTop -= 3000;
      await new Promise(requestAnimationFrame);
      slowest = Math.max(slowest, performance.now() - began);
    }
    return Math.round(slowest);
  });
  console.log(`opened in ${opened} ms; a search with one hit, and with 49,999: ${searches.join(" and ")} ms`);
  console.log(`slowest of 120 frames while scrolling: ${slowestFrame} ms`);
}

/** The README's picture. */
export async function picture() {
  await page.getByLabel("Pinned path").fill("world.room");
  await press("Enter");
  await page.getByRole("searchbox").first().fill("vault");
  await press("Enter");
  await see("You see treasure", STEP);
  await see("4 changes", ".pinned");
  await page.getByRole("searchbox").first().blur();
  await look("session");
}
