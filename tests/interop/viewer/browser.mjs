// One page, and the ways in which the scenarios look at it.
import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { chromium } from "playwright-core";

const WIDE = { width: 1440, height: 760 };
const NARROW = { width: 390, height: 800 };

const executablePath = execSync("command -v chromium", { encoding: "utf8" }).trim();
export const browser = await chromium.launch({ executablePath });
export const page = await browser.newPage({ viewport: WIDE, permissions: ["clipboard-read", "clipboard-write"] });
page.setDefaultTimeout(Number(process.env.PATIENCE_MS ?? 90_000));

/** Errors of the page's scripts, dialogs, and requests to anywhere else. */
export const trouble = [];
page.on("pageerror", (error) => trouble.push(error.message));
page.on("dialog", (dialog) => trouble.push(dialog.message()));
page.on("request", (request) => {
  if (!/^(data|file):|^http:\/\/127\.0\.0\.1:/.test(request.url())) trouble.push(request.url());
});

export const STEP = "[aria-label=Step]";
export const STATE = "[aria-label=State]";
export const ROWS = "[aria-label=Timeline] .row";

export function see(text, within = "body") {
  return page.locator(within).getByText(text).filter({ visible: true }).first().waitFor();
}

export function click(name, role = "button") {
  return page.getByRole(role, { name }).first().click();
}

export async function press(...keys) {
  for (const key of keys) await page.keyboard.press(key);
}

export function waitForCount(selector, count) {
  return page.waitForFunction((wanted) => document.querySelectorAll(wanted.selector).length === wanted.count, {
    selector,
    count,
  });
}

export function waitForAddress(pattern) {
  return page.waitForFunction((source) => new RegExp(source).test(location.hash), pattern.source);
}

export function clipboard() {
  return page.evaluate(() => navigator.clipboard.readText());
}

/** Waits until the panes show the row that is chosen. */
export function settled() {
  return page.locator(`${STEP}[aria-busy=false]`).waitFor();
}

export async function chooseRow(text) {
  await page.locator(ROWS, { hasText: text }).first().click();
  await settled();
}

/** Presses Tab until an element has the focus, which shows that the keyboard reaches it. */
export async function tabTo(locator) {
  for (let presses = 0; presses < 200; presses++) {
    if (await locator.evaluate((element) => element === document.activeElement)) return;
    await press("Tab");
  }
  assert.fail(`Tab does not reach ${locator}`);
}

/** Checks that the view fits a phone, and takes its pictures if they are wanted. */
export async function look(name) {
  const shoot = async (look) => {
    const directory = process.env.SCREENSHOTS;
    if (directory) await page.screenshot({ path: `${directory}/${name}-${look}.png` });
  };
  await page.emulateMedia({ colorScheme: "dark" });
  await shoot("dark");
  await page.emulateMedia({ colorScheme: "light" });
  await shoot("light");

  await page.setViewportSize(NARROW);
  await shoot("narrow");
  const widths = await page.evaluate(() =>
    [document.documentElement, ...document.querySelectorAll(".scroll")].map((part) => part.scrollWidth),
  );
  assert.ok(Math.max(...widths) <= NARROW.width, `${name} is wider than a phone: ${widths}`);
  await page.setViewportSize(WIDE);
}
