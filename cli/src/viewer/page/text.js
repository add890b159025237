// Recorded text as people read it: with its line breaks, with hits marked, and with nothing hidden.

/** A longer text is folded at first. */
const FOLDED_CHARS = 4000;
/** How much of a folded text stands before a hit that is far down. */
const CHARS_BEFORE_HIT = 300;
/** A browser lays a long text out only piece by piece, as it comes into sight. */
const CHARS_PER_PIECE = 50_000;
/** What is invisible, or would reorder the text around it. A line break and a tab are neither. */
const ACTIVE_CHARACTER = /((?!\r\n)[^\P{Cc}\n\t]|[\u200e\u200f\u2028-\u202e\u2066-\u2069\ufeff])/u;

/** What a pane keeps from one drawing to the next. */
class PaneMemory {
  /** @type {RegExp | null} What is being searched for. */
  wanted = null;
  /** @type {Map<string, boolean>} The nodes that the reader has opened or closed, by their places. */
  opened = new Map();
  /** @type {Map<string, number>} How many items of each long list the reader has asked for. */
  lengths = new Map();
  /** @type {Set<string>} The long texts that are unfolded. That holds for one step only. */
  unfolded = new Set();

  /** @param {string} text */
  hasHit(text) {
    return this.wanted !== null && text.search(this.wanted) >= 0;
  }
}

/** What to mark for a search. A tree draws a key apart from its value, so each is marked by itself too.
 * @param {string} text */
function patternFor(text) {
  const pieces = [text, ...text.split(/": *|: +/).map((piece) => piece.replaceAll('"', ""))].filter(Boolean);
  const escapedPieces = pieces.map((piece) => piece.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"));
  return text ? new RegExp(escapedPieces.join("|"), "giu") : null;
}

/** @param {string} character */
function escaped(character) {
  const code = character.charCodeAt(0).toString(16).padStart(4, "0");
  return el("span", "escape", character === "\r" ? "\\r" : `\\u${code}`);
}

/** @param {string} text @returns {Child[]} */
function visibleText(text) {
  const parts = text.split(ACTIVE_CHARACTER);
  return parts.map((part, index) => {
    const isActive = index % 2 === 1;
    return isActive ? escaped(part) : part;
  });
}

/** @param {string} text @param {RegExp | null} wanted @returns {Child[]} */
function markedText(text, wanted) {
  /** @type {Child[]} */
  const parts = [];
  let done = 0;
  for (const hit of wanted ? text.matchAll(wanted) : []) {
    parts.push(visibleText(text.slice(done, hit.index)), el("mark", "", visibleText(hit[0])));
    done = hit.index + hit[0].length;
  }
  parts.push(visibleText(text.slice(done)));
  return parts;
}

/** A text of any length. @param {string} text @param {PaneMemory} memory @param {string} place */
function longText(text, memory, place, foldedChars = FOLDED_CHARS) {
  const element = el("span", "");
  const unfold = () => {
    memory.unfolded.add(place);
    const piece = (/** @type {string} */ part) => el("div", "piece", markedText(part, memory.wanted));
    refill(element, piecesOf(text).map(piece));
  };

  if (text.length <= foldedChars) {
    fill(element, markedText(text, memory.wanted));
  } else if (memory.unfolded.has(place)) {
    unfold();
  } else {
    const hit = memory.wanted ? text.search(memory.wanted) : -1;
    const start = hit > Math.max(foldedChars / 2, CHARS_BEFORE_HIT) ? hit - CHARS_BEFORE_HIT : 0;
    fill(
      element,
      start > 0 && el("span", "gap", `… ${count(start, "character")} before the hit …`),
      markedText(text.slice(start, start + foldedChars), memory.wanted),
      start + foldedChars < text.length && "…",
      el("div", "more", button(`Show all ${count(text.length, "character")}`, unfold)),
    );
  }
  return element;
}

/** Cuts a text after a line where it can, and never inside a character. @param {string} text */
function piecesOf(text) {
  const pieces = [];
  let rest = text;
  while (rest.length > CHARS_PER_PIECE) {
    const head = rest.slice(0, CHARS_PER_PIECE).replace(/[\ud800-\udbff]$/, "");
    const length = head.lastIndexOf("\n") + 1 || head.length;
    pieces.push(rest.slice(0, length));
    rest = rest.slice(length);
  }
  pieces.push(rest);
  return pieces;
}

/** With a sign on each space, tab and line break. The text itself stays as it is. @param {string} text */
function withWhiteSpace(text) {
  /** @type {Record<string, string>} */
  const classes = { " ": "space", "\t": "tab", "\n": "break" };
  return text.split(/([\s\u200b-\u200d])/).map((part, index) => {
    const isWhiteSpace = index % 2 === 1;
    if (!isWhiteSpace) return visibleText(part);
    return part in classes ? el("span", classes[part], part) : escaped(part);
  });
}

/** What came or went. @param {string} text @param {PaneMemory} memory @param {string} place */
function changedText(text, memory, place) {
  return text.length > FOLDED_CHARS ? longText(text, memory, place) : withWhiteSpace(text);
}

/** How a text changed. @param {Piece[]} pieces @param {PaneMemory} memory @param {string} place */
function textDiff(pieces, memory, place) {
  /** @param {Piece} piece @param {number} index */
  const draw = ({ kind, text }, index) => {
    if (kind === "same") return el("span", "", markedText(text, memory.wanted));
    if (kind === "skipped") return el("span", "gap", `… ${text} unchanged …`);
    return el(kind === "added" ? "ins" : "del", "", changedText(text, memory, `${place}/${index}`));
  };
  return el("pre", "text diff", growingList(pieces, draw, { memory, place, first: 400, noun: "part" }));
}

/**
 * The first items of a list and those that are notable. Buttons say how many others there are, and show them.
 * @template T
 * @param {T[]} items
 * @param {(item: T, index: number) => Child} draw
 * @param {{memory: PaneMemory, place: string, first: number, noun: string, isNotable?: (item: T) => boolean}} options
 */
function growingList(items, draw, { memory, place, first, noun, isNotable }) {
  const element = el("div", "");
  const show = (/** @type {number} */ length) => {
    memory.lengths.set(place, length);
    /** @type {Child[]} */
    const notable = [];
    for (let index = length; isNotable && index < items.length && notable.length < first; index++) {
      if (isNotable(items[index])) notable.push(draw(items[index], index));
    }

    const hidden = items.length - length - notable.length;
    const buttons = hidden > 0 && [
      hidden > first &&
        named(
          "more",
          button(`Show ${digits(first)} more`, () => show(length + first)),
        ),
      button(`Show all: ${count(hidden, `more ${noun}`)}`, () => show(items.length)),
    ];
    refill(element, items.slice(0, length).map(draw), buttons && el("div", "more", buttons), notable);
  };
  show(Math.max(first, memory.lengths.get(place) ?? 0));
  return element;
}
