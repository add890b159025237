// Folding JSON, and the content of MCP results as what it is.

const ITEMS_AT_ONCE = 100;
const LONGEST_INLINE = 2000;

/** @param {Json | undefined} value @returns {Record<string, Json>} */
function members(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value) ? value : {};
}

/** @param {string} text */
function longText(text) {
  const shown = el("span", "", text.slice(0, LONGEST_INLINE));
  if (text.length > LONGEST_INLINE)
    shown.append(
      " ",
      button(`Show all ${count(text.length, "character")}`, () => fill(shown, text)),
    );
  return shown;
}

/**
 * A value as a tree whose children are made only when it is opened.
 * @param {string | null} key
 * @param {Json} value
 * @param {number} openLevels
 * @param {string[][]} changes The paths below this value to highlight.
 * @returns {HTMLElement}
 */
function jsonTree(key, value, openLevels, changes = []) {
  const label = key !== null && el("span", "key", `${key}: `);
  const mark = changes.some((path) => path.length === 0) ? "changed" : "";
  const entries = typeof value === "object" && value !== null ? Object.entries(value) : [];
  if (entries.length === 0) {
    return el(
      "div",
      mark,
      label,
      el("span", typeof value === "string" ? "string" : "scalar", longText(JSON.stringify(value))),
    );
  }
  const children = el("div", "");
  const size = Array.isArray(value) ? `[${entries.length}]` : `{${entries.length}}`;
  const details = el("details", mark, el("summary", "", label, el("span", "faint", size)), children);
  /** @param {number} from */
  const add = (from) => {
    const below = (/** @type {string} */ name) =>
      changes.filter((path) => path[0] === name).map((path) => path.slice(1));
    const shown = entries.slice(from, from + ITEMS_AT_ONCE);
    children.append(
      ...shown.map(([name, child]) => jsonTree(name, child, entries.length > 30 ? 0 : openLevels - 1, below(name))),
    );
    if (from + ITEMS_AT_ONCE >= entries.length) return;
    const more = button(`${entries.length - from - ITEMS_AT_ONCE} more`, () => {
      more.remove();
      add(from + ITEMS_AT_ONCE);
    });
    children.append(more);
  };
  details.open = openLevels > 0 || changes.length > 0;
  if (details.open) add(0);
  else details.addEventListener("toggle", () => add(0), { once: true });
  return details;
}

/** @param {Json} value @param {number} openLevels @param {string[][]} changes */
function jsonBlock(value, openLevels, changes = []) {
  const entries = Object.entries(members(value));
  if (entries.length === 0 || entries.length > 30) return el("div", "json", jsonTree(null, value, 1, changes));
  const below = (/** @type {string} */ name) => changes.filter((path) => path[0] === name).map((path) => path.slice(1));
  return el("div", "json", ...entries.map(([key, child]) => jsonTree(key, child, openLevels, below(key))));
}

/** @param {Json} item */
function contentItem(item) {
  const { text, data, blob, mimeType } = { ...members(item), ...members(members(item).resource) };
  const image = data ?? blob;
  // As the source of an `img`, an SVG runs no script and loads nothing.
  if (typeof image === "string" && typeof mimeType === "string" && /^image\/[\w.+-]+$/.test(mimeType)) {
    return Object.assign(el("img", ""), {
      src: `data:${mimeType};base64,${image}`,
      alt: `An image of type ${mimeType}`,
    });
  }
  return typeof text === "string" ? el("pre", "text", longText(text)) : null;
}
