// Scenarios with two sessions side by side.
import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { click, clipboard, look, page, press, see, waitForAddress, waitForCount } from "./browser.mjs";

export async function ignoring(link, a, b, program) {
  await page.goto(`${link}#/diff/${a}/${b}`);
  await see("4 differing calls");
  await see("First divergence: create");
  await see("These look like times or random ids");
  await look("comparison");
  const field = page.getByRole("searchbox", { name: "Ignore" });
  await field.fill("/[/");
  await press("Enter");
  await page.locator("input:invalid").waitFor();
  assert.match(await field.evaluate((input) => input.validationMessage), /no regular expression/);
  await click("Ignore created_at");
  await see("3 differing calls");

  // Only a space and a carriage return tell these two texts apart.
  await see("First divergence: render");
  await page.locator("ins .space").waitFor();
  await see("\\r", "ins .escape");
  await look("white-space");
  await click(/^Ignore$/);
  await see("2 differing calls");

  await see("70 differences");
  await click("Show all: 20 more differences");
  await waitForCount(".difference", 70);
  await see("1234567890123456789", "del");
  await see("1234567890123456790", "ins");
  await press("e");
  await page.locator(".half:last-child.failed").waitFor();
  await waitForAddress(/pair=6/);
  await page.reload();
  await see("out of stock", "[aria-label=Differences]");
  await page.getByLabel("Only differences").check();
  await waitForCount(".row", 2);

  await click("Swap sides");
  await page.locator(".half:first-child.failed").waitFor();
  await click("Copy command");
  const command = await clipboard();
  assert.ok(command.startsWith(`mcp-trace diff ${b} ${a} --ignore created_at --ignore `), command);
  const report = execSync(`${command.replace("mcp-trace", program)} || true`, { encoding: "utf8" });
  assert.match(report, /the same, 2 changed/);

  await click("Stop ignoring created_at");
  await see("3 differing calls");
  await page.getByLabel("Whole conversations").check();
  await page.locator("button[title*='--conversation']").waitFor();
}

export async function replayThatDied() {
  await page.locator("tr", { hasText: "killed" }).getByRole("checkbox").check();
  await page.locator("tr", { hasText: "replay of" }).getByRole("checkbox").check();
  await click("Compare two");
  await see("killed during step", ".sides");
  await see("died", ".half.fatal");
  await look("comparison-death");

  await click("Sessions", "link");
  await page.locator("tr", { hasText: "replay of" }).getByRole("link").click();
  await click("compare", "link");
  await see("First divergence: go");
  await see("19 → 18");
}

export async function withoutContent(link, a, b) {
  await page.goto(`${link}#/diff/${a}/${b}`);
  await see("Cannot tell");
  await see("Not compared in A");
  await press("End");
  await see("so it could not be compared");
  assert.doesNotMatch(await page.locator("main").innerText(), /No difference|The same in both/);
}
