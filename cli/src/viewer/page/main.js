// The frame around the views: the address, the keys, the theme, and keeping live views fresh.

const REFRESH_MS = 2000;

/** @type {View} */
let view = { element: el("main", ""), title: "" };
/** Counts the changes of address, so that a view that loads slowly does not replace a later one. */
let routeNumber = 0;
const trouble = Object.assign(failure(), { hidden: true, role: "alert", id: "trouble" });
const keysHelp = Object.assign(el("div", "keys"), { popover: "auto" });

/** @param {unknown} error */
function showTrouble(error) {
  trouble.textContent = messageOf(error);
  trouble.hidden = false;
}

function switchTheme() {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
  preferences.set("theme", style.colorScheme);
}

function showKeys() {
  const line = (/** @type {string} */ key, /** @type {string} */ does) => [el("kbd", "", key), el("span", "", does)];
  fill(
    keysHelp,
    view.keys?.map(({ key, does }) => line(key, does)),
    line("Tab", "next control or pane; the arrows scroll or resize it"),
    view.list && line("Esc", "back to the list"),
    line("?", "these keys"),
  );
  keysHelp.togglePopover();
}

/** @returns {Promise<View>} */
async function viewAtAddress() {
  const address = currentAddress();
  const kind = address.parts[0];
  if (isExported || kind === "session" || kind === "conversation") return timelineView(address);
  if (kind === "diff") return comparisonView(address);

  let filtered;
  if (kind === "tools") filtered = new ToolsView(address);
  else if (kind === "calls") filtered = new CallsView(address.query);
  else filtered = new SessionsView(address.query);
  await filtered.load();
  return filtered;
}

/** @param {unknown} error @returns {View} */
function errorView(error) {
  const isLink = error instanceof LinkError;
  const title = isLink ? "This link does not work" : "This cannot be shown";
  const ways = el(
    "div",
    "tools",
    button("Try again", route),
    history.length > 1 && button("Go back", () => history.back()),
    !isLink && !isExported && link("All sessions", "#/"),
  );
  const content = el("div", "empty", el("h1", "", title), el("p", "failed", visibleText(messageOf(error))), ways);
  return { element: el("main", "", content), title, isError: true };
}

async function route() {
  const number = ++routeNumber;
  addressBar.forget();
  // The view that is leaving must not write to the address any more.
  view.element.inert = true;
  document.body.ariaBusy = "true";
  const next = await viewAtAddress().catch(errorView);
  if (number !== routeNumber) return;

  view.element.replaceWith(next.element);
  view = next;
  document.body.ariaBusy = "false";
  document.title = `${view.title} · mcp-trace`;
  trouble.hidden = true;
  view.shown?.();
}

/** Also notices that the viewer has stopped, and that it is back. */
async function keepFresh() {
  const current = view;
  if (!document.hidden && !current.isError && !current.element.inert) {
    try {
      await (current.refresh?.() ?? ask("/page/alive", {}));
      trouble.hidden = true;
    } catch (error) {
      if (current === view) showTrouble(error);
    }
  }
  setTimeout(keepFresh, REFRESH_MS);
}

/** @param {KeyboardEvent} event */
function handleKey(event) {
  const { target } = event;
  // AltGr, with which some keyboards type a bracket, counts as Ctrl and Alt.
  const isShortcut = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
  if (isShortcut || event.defaultPrevented || view.element.inert) return;
  if (event.key === "Escape" && view.list && !keysHelp.matches(":popover-open")) {
    event.preventDefault();
    view.list.element.focus();
    return;
  }
  const isField = target instanceof HTMLInputElement && target.type === "search";
  if (isField || target instanceof HTMLSelectElement) return;

  const run = event.key === "?" ? showKeys : view.keys?.find(({ key }) => key === event.key)?.run;
  if (run) {
    event.preventDefault();
    run();
  } else if (target === document.body) {
    view.list?.handleKey(event);
  }
}

document.documentElement.style.colorScheme = preferences.get("theme") ?? "";
const frame = el(
  "nav",
  "",
  el("b", "", "mcp-trace"),
  !isExported && [link("Sessions", "#/"), link("Tools", address(["tools"]))],
  el("span", "grow"),
  Object.assign(button("Keys", showKeys), { className: "wide-only" }),
  button("Light / dark", switchTheme),
);
document.body.append(frame, view.element, trouble, keysHelp);

addEventListener("hashchange", route);
addEventListener("keydown", handleKey);
// A link may be followed before the address has caught up with the view that Back should return to.
addEventListener("click", () => addressBar.flush(), { capture: true });
route();
if (!isExported) setTimeout(keepFresh, REFRESH_MS);
