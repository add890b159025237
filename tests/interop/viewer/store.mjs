// Scenarios about the whole store, and about the link to the viewer.
import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { click, look, page, press, STEP, see, tabTo, waitForAddress, waitForCount } from "./browser.mjs";

async function enter(label, text) {
  await page.getByRole("searchbox", { name: label }).fill(text);
  await press("Enter");
}

export async function sessions(link) {
  await waitForCount("tbody tr", 4);
  assert.equal(await page.title(), "Sessions · mcp-trace");
  await look("sessions");
  await page.getByLabel("Also the 1 without a call").check();
  await waitForCount("tbody tr", 5);

  // "ada" is not "adam".
  await enter("User", "ada");
  await waitForCount("tbody tr", 1);
  await page.reload();
  await waitForCount("tbody tr", 1);
  await page.goBack();
  await waitForCount("tbody tr", 5);
  await enter("Metadata", "locale=nb");
  await waitForCount("tbody tr", 1);
  await enter("Metadata", "");
  await page.getByLabel("Only with errors").check();
  await waitForCount("tbody tr", 2);
  await page.getByLabel("Service").selectOption("game-server");
  await waitForCount("tbody tr", 1);
  await enter("Until", "yesterday");
  await see("No session in");
  await enter("Until", "teatime");
  await see("write an age");

  // Half a filter does not follow the reader into the view that Back leads to.
  await click("Tools", "link");
  await see("Calls", "th");
  await click("Sessions", "link");
  await page.getByRole("searchbox", { name: "User" }).pressSequentially("ad");
  await page.goBack();
  await see("Calls and errors over time");
  await waitForAddress(/^#\/tools$/);

  // Enter waits for its own search, however slow that is.
  await page.goto(`${link}#/`);
  await waitForCount("tbody tr", 4);
  await page.route("**/api/sessions?*", async (route) => {
    await page.waitForTimeout(300);
    await route.continue();
  });
  await enter("Search the sessions", "vault");
  await see("game", "header h1");
  await page.unroute("**/api/sessions?*");

  await page.goto(`${link}#/`);
  await enter("Search the sessions", " `last` ");
  await see("killed", "header");
  await page.goto(`${link}#/session/nothing`);
  await see("no session, trace or recording");
  await look("error");

  await click("All sessions", "link");
  await page.locator("tbody input").nth(1).check();
  await page.locator("tbody input").nth(2).check();
  await click("Compare two");
  await see(/differing call/);
}

export async function tools() {
  await click("Tools", "link");
  await see("1 to 100 of 106 tools");
  assert.equal(await page.title(), "Tools · mcp-trace");
  // On a busy machine a call may be slow enough for a warning of its own.
  await see(/Show all: [2-4] more warnings/);
  await look("tools");
  await click("Next page");
  await waitForCount("tbody tr", 6);

  const firstTool = async (column, tool) => {
    await tabTo(page.getByRole("button", { name: column }));
    await press("Enter");
    await page.locator("tbody tr:first-child b", { hasText: tool }).waitFor();
  };
  await firstTool("Errors", "refund");
  await firstTool("Bytes", "export");
  await page.reload();
  await page.locator("th[aria-sort=descending]", { hasText: "Bytes" }).waitFor();
  await firstTool("Bytes", "tool_");
  await click("Calls");

  await click(/^130$/, "link");
  await see("1 to 100 of 130 calls");
  await click("Next page");
  await waitForCount("tbody tr", 30);
  await page.goBack();
  await page.goBack();
  await click("12 · 9.2%", "link");
  await waitForCount("tbody tr", 12);
  await look("calls");
  await page.locator("tbody a").first().click();
  await see("declined 129", STEP);

  await click("Tools", "link");
  await page.locator("tr", { hasText: "pay" }).locator("td:nth-child(6) a").click();
  await see("Only the calls that took");
  assert.ok((await page.locator("tbody tr").count()) >= 7);
  await page.goBack();
  await see("lately 12 of 20 calls failed");
  await click("Show those calls", "link");
  await waitForCount("tbody tr", 12);
  await page.goBack();
  await page.locator(".notice", { hasText: "times in a row" }).getByRole("link").first().click();
  await see("poll", `${STEP} h1`);
  await waitForAddress(/^#\/session\//);
}

export async function damagedStore(link) {
  for (const place of ["", "tools", "calls"]) {
    await page.goto("about:blank");
    await page.goto(`${link}#/${place}`);
    await see("these figures may be too low");
    await see(".parquet");
  }
}

export async function deadLinks(link, deleteSession, stopViewer) {
  await page.goto(link.replace("token=", "token=0"));
  await see("Open the link that `mcp-trace ui` printed");
  await look("stale");

  await page.goto(`${link}#/session/last`);
  await see("The vault is locked", STEP);
  execSync(deleteSession);
  await see("no session, trace or recording", "[role=alert]");

  await click("Tools", "link");
  await see("No call passes");
  execSync(stopViewer);
  await see("Run `mcp-trace ui` again", "[role=alert]");
  await click("Sessions", "link");
  await see("This link does not work");
}
