// A JSON value as a tree whose nodes are made only when they are opened.

const CHILDREN_AT_FIRST = 100;
/** The children of a node with more than this many are closed at first. */
const MANY_CHILDREN = 30;
const PREVIEW_VALUES = 2;
const PREVIEW_CHARS = 24;

/**
 * @typedef {object} TreeNode
 * @property {string | null} key
 * @property {Json} value
 * @property {string} path From the top of the tree.
 * @property {number} openLevels How many levels are open unless the reader has said otherwise.
 * @property {string[][]} changes The paths of what has changed, from this node down.
 * @property {boolean} [isInText] Whether it is a part of JSON that a string holds.
 */

class JsonTree {
  #memory;
  #name;
  #onPin;

  /**
   * @param {PaneMemory} memory
   * @param {string} name Tells its nodes from those of the pane's other trees.
   * @param {(path: string) => void} [onPin] With this, each node has a button that pins it.
   */
  constructor(memory, name, onPin) {
    this.#memory = memory;
    this.#name = name;
    this.#onPin = onPin;
  }

  /** A value's parts, with no node around them. @param {Json} value @param {string[][]} changes */
  draw(value, changes = []) {
    const root = { key: null, value, path: "", openLevels: 4, changes };
    const hasChildren = childrenOf(value).length > 0;
    return el("div", "json", hasChildren ? this.#children(root) : this.#node(root));
  }

  /** A value as one closed node. @param {string} label @param {Json} value */
  drawClosed(label, value) {
    return el("div", "json faint", this.#node({ key: label, value, path: "", openLevels: 0, changes: [] }, false));
  }

  /** @param {TreeNode} node @returns {HTMLElement} */
  #node(node, opensAtHit = true) {
    const { key, value } = node;
    const label = key !== null && el("span", "key", markedText(key, this.#memory.wanted), ": ");
    const classes = node.changes.some((path) => path.length === 0) ? "node changed" : "node";

    const inText = typeof value === "string" ? jsonIn(value) : undefined;
    const size = childrenOf(inText ?? value).length;
    if (size === 0) return el("div", classes, label, this.#scalar(node), this.#pinButton(node));

    const shape = Array.isArray(inText ?? value) ? `[${digits(size)}]` : `{${digits(size)}}`;
    const note = el("span", "faint", inText === undefined ? shape : `${shape} as JSON in a text`);
    const preview = el("span", "preview", visibleText(previewOf(inText ?? value)));
    const summary = el("summary", "", label, note, preview, this.#pinButton(node));
    const place = this.#placeOf(node);
    const content = () => {
      if (inText === undefined) return this.#children(node);
      const tree = this.#children({ ...node, value: inText, changes: [], isInText: true });
      return el("div", "", tree, this.#asText(String(value), place));
    };

    const isChosen = this.#memory.opened.get(place) ?? (node.openLevels > 0 || node.changes.length > 0);
    const details = foldable(summary, content, this.#memory, place, isChosen || (opensAtHit && this.#hasHit(value)));
    details.className = node.changes.length > 0 ? `${classes} holds-change` : classes;
    return details;
  }

  /** @param {TreeNode} node */
  #children(node) {
    const entries = childrenOf(node.value);
    const changesBelow = (/** @type {string} */ key) =>
      node.changes.filter((path) => path[0] === key).map((path) => path.slice(1));

    /** @param {[string, Json]} entry */
    const draw = ([key, value]) =>
      this.#node({
        key,
        value,
        path: pathBelow(node.path, key, Array.isArray(node.value)),
        openLevels: entries.length > MANY_CHILDREN ? 0 : node.openLevels - 1,
        changes: changesBelow(key),
        isInText: node.isInText,
      });
    const changedKeys = new Set(node.changes.map((path) => path[0]));
    return growingList(entries, draw, {
      memory: this.#memory,
      place: this.#placeOf(node),
      first: CHILDREN_AT_FIRST,
      noun: Array.isArray(node.value) ? "item" : "member",
      isNotable: ([key, value]) => changedKeys.has(key) || this.#memory.hasHit(key) || this.#hasHit(value),
    });
  }

  /** @param {TreeNode} node */
  #scalar(node) {
    const { value } = node;
    if (typeof value !== "string") return el("span", "scalar", markedText(JSON.stringify(value), this.#memory.wanted));
    const text = longText(value, this.#memory, this.#placeOf(node));
    return value.includes("\n") ? el("pre", "text", text) : el("span", "string", '"', text, '"');
  }

  /** @param {string} text @param {string} place */
  #asText(text, place) {
    const content = () => el("pre", "text", longText(text, this.#memory, place));
    return foldable(el("summary", "faint", "as text"), content, this.#memory, `${place} as text`);
  }

  /** @param {TreeNode} node */
  #pinButton({ path, isInText }) {
    const onPin = this.#onPin;
    if (!onPin || isInText) return null;
    return named(path, pinButton(path, onPin));
  }

  /** @param {TreeNode} node */
  #placeOf(node) {
    return `${this.#name} ${node.path}`;
  }

  /** @param {Json} value @returns {boolean} */
  #hasHit(value) {
    const memory = this.#memory;
    if (memory.wanted === null) return false;
    if (typeof value === "string") {
      // The search reads the escapes of JSON in a text, so its hit may show only in the tree.
      return memory.hasHit(value) || (value.includes("\\") && this.#hasHit(jsonIn(value) ?? null));
    }
    const children = childrenOf(value);
    if (children.length === 0) return value !== null && memory.hasHit(JSON.stringify(value));
    const hasKeys = !Array.isArray(value);
    return children.some(([key, child]) => (hasKeys && memory.hasHit(key)) || this.#hasHit(child));
  }
}

/** @param {string} path @param {(path: string) => void} onPin */
function pinButton(path, onPin) {
  const pin = button("pin", () => onPin(path), "Follow this value through the session");
  return Object.assign(pin, { className: "pin", ariaLabel: `Pin ${path}` });
}

/** What tells a closed node from its neighbours: its first few plain values. @param {Json} value */
function previewOf(value) {
  const plain = childrenOf(value).filter(([, child]) => !Array.isArray(child) && !isObject(child));
  const texts = plain.slice(0, PREVIEW_VALUES).map(([, child]) => {
    const text = JSON.stringify(typeof child === "string" ? child.slice(0, PREVIEW_CHARS) : child);
    return typeof child === "string" && child.length > PREVIEW_CHARS ? `${text.slice(0, -1)}…"` : text;
  });
  return texts.length > 0 ? ` ${texts.join(", ")}${plain.length > PREVIEW_VALUES ? ", …" : ""}` : "";
}

/**
 * A node that makes its content when it is first opened, and that a pane remembers as open or closed.
 * @param {HTMLElement} summary
 * @param {() => HTMLElement} content
 * @param {PaneMemory} memory
 * @param {string} place
 */
function foldable(summary, content, memory, place, isOpen = memory.opened.get(place) ?? false) {
  const details = Object.assign(el("details", "", named(place, summary)), { open: isOpen });
  if (isOpen) details.append(content());
  summary.onclick = (event) => {
    if (event.target instanceof HTMLButtonElement) return;
    memory.opened.set(place, !details.open);
    if (details.children.length === 1) details.append(content());
  };
  return details;
}
