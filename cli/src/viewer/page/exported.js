// Answers from the lines in an exported file what the server would. `export.rs` says what they are.

/** The lines before those of the rows' details. */
const LEADING_LINES = 3;
// As in `detail/state.rs`.
const MAX_HISTORY_CHARS = 200;
const LEAD_CHARS = 12;

/** @implements {Source} */
class ExportedSource {
  /** @type {StateEdit[][] | undefined} For each session. */
  #edits;
  /** @type {string[] | undefined} For each row. */
  #searchedTexts;

  /** @param {string} data */
  constructor(data) {
    this.lines = data.split("\n");
  }

  /** @returns {Promise<Timeline>} */
  async open() {
    return JSON.parse(this.lines[0]);
  }

  async changed() {
    return null;
  }

  downloadUrl() {
    return null;
  }

  /** @param {Timeline} timeline @param {string} text */
  async search(timeline, text) {
    this.#searchedTexts ??= /** @type {string[]} */ (JSON.parse(this.lines[2]));
    const texts = this.#searchedTexts;
    const wanted = folded(text);
    if (wanted === "") return [];
    const trace = /^[0-9a-f]{32}$/.test(wanted) && `"trace_id":"${wanted}"`;
    const isInTrace = (/** @type {number} */ position) => trace && this.lines[LEADING_LINES + position].includes(trace);
    return timeline.rows.filter((_, position) => texts[position].includes(wanted) || isInTrace(position));
  }

  /** @param {Timeline} timeline @param {number} position */
  async detail(timeline, position) {
    /** @type {Detail} */
    const detail = parseExact(this.lines[LEADING_LINES + position]);
    const edits = this.#editsOf(timeline.rows[position].session ?? 0);
    Object.assign(detail.state, statesAt(edits, detail.state.step));
    return detail;
  }

  /** @param {Timeline} _timeline @param {number} session @param {string} path */
  async history(_timeline, session, path) {
    const [name, ...keys] = parsePath(path);
    /** @type {Map<string | null, Json | undefined>} */
    const copies = new Map();
    /** @type {Map<string | null, string>} */
    const lastTexts = new Map();
    const entries = [];

    for (const edit of this.#editsOf(session)) {
      if (edit.name !== name || edit.kind === "turn") continue;
      const state = edited(copies.get(edit.writer), edit);
      copies.set(edit.writer, state);

      const text = heldText(state, keys);
      const lastText = lastTexts.get(edit.writer) ?? "(nothing)";
      if (text === lastText) continue;
      lastTexts.set(edit.writer, text);
      const { step, replica, is_after_gap } = edit;
      entries.push({
        step,
        replica,
        is_after_gap,
        is_known: state !== undefined,
        text: fromFirstDifference(lastText, text),
      });
    }
    return entries;
  }

  /** @param {number} session */
  #editsOf(session) {
    this.#edits ??= /** @type {StateEdit[][]} */ (parseExact(this.lines[1]));
    return this.#edits[session];
  }
}

/** As `fold` in `search.rs`. @param {string} text */
function folded(text) {
  return text.toLowerCase().replaceAll("ς", "σ").replaceAll('"', "").replace(/: +/g, ":");
}

/** @param {Json | undefined} state @param {string[]} keys */
function heldText(state, keys) {
  if (state === undefined) return "(not known)";
  const value = valueAt(state, keys);
  return value === undefined ? "(nothing)" : sortedJson(value);
}

/** @param {string} before @param {string} after */
function fromFirstDifference(before, after) {
  let shared = 0;
  while (shared < after.length && before[shared] === after[shared]) shared++;
  const text = shared > 2 * LEAD_CHARS ? `…${after.slice(shared - LEAD_CHARS)}` : after;
  return text.length > MAX_HISTORY_CHARS ? `${text.slice(0, MAX_HISTORY_CHARS - 1)}…` : text;
}

/** @param {StateEdit[]} allEdits @param {number} step */
function statesAt(allEdits, step) {
  /** @type {Map<string, StateEdit[]>} */
  const editsByName = new Map();
  for (const edit of allEdits) {
    if (edit.step > step) break;
    const edits = editsByName.get(edit.name) ?? [];
    edits.push(edit);
    editsByName.set(edit.name, edits);
  }

  /** @type {Pick<StateView, "values" | "unknown" | "writers">} */
  const states = { values: Object.create(null), unknown: [], writers: Object.create(null) };
  for (const name of [...editsByName.keys()].sort()) {
    const edits = editsByName.get(name) ?? [];
    const writer = edits[edits.length - 1].writer;
    if (edits.some((edit) => edit.writer !== writer)) states.writers[name] = writer ?? "";

    const own = edits.filter((edit) => edit.writer === writer && edit.kind !== "turn");
    const lastWhole = own.findLastIndex((edit) => edit.kind !== "patch");
    const value = own.slice(lastWhole).reduce(edited, /** @type {Json | undefined} */ (undefined));
    if (value === undefined) states.unknown.push(name);
    else states.values[name] = parseExact(sortedJson(value));
  }
  return states;
}

/** A state after an edit. It may be changed in place, so it shares nothing with the edit.
 * @param {Json | undefined} state @param {StateEdit} edit @returns {Json | undefined} */
function edited(state, edit) {
  if (edit.kind === "value") return parseExact(JSON.stringify(edit.content));
  if (edit.kind !== "patch" || state === undefined) return undefined;

  // With a list around it, the state itself can be replaced like any of its parts.
  const holder = [state];
  for (const operation of /** @type {PatchOperation[]} */ (parseExact(JSON.stringify(edit.content)))) {
    const keys = `0${operation.path}`.split("/").map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
    const key = keys.pop() ?? "";
    applyOperation(valueAt(holder, keys), key, operation);
  }
  return holder[0];
}

/** @param {Json | undefined} parent @param {string} key @param {PatchOperation} operation */
function applyOperation(parent, key, { op, value }) {
  if (Array.isArray(parent)) {
    const index = key === "-" ? parent.length : Number(key);
    const added = op === "remove" ? [] : [value];
    parent.splice(index, op === "add" ? 0 : 1, ...added);
  } else if (op === "remove") {
    delete members(parent)[key];
  } else {
    // An assignment would not make a member called `__proto__`.
    Object.defineProperty(parent, key, { value, enumerable: true, writable: true, configurable: true });
  }
}

/** JSON with the keys in order, as the server writes a state. @param {Json} value @returns {string} */
function sortedJson(value) {
  if (Array.isArray(value)) return `[${value.map(sortedJson).join(",")}]`;
  if (!isObject(value)) return JSON.stringify(value);
  const member = (/** @type {string} */ key) => `${JSON.stringify(key)}:${sortedJson(value[key])}`;
  return `{${Object.keys(value).sort().map(member).join(",")}}`;
}

const exportedData = document.getElementById("embedded")?.textContent ?? "";
const isExported = exportedData !== "";
/** @type {Source} */
const source = isExported ? new ExportedSource(exportedData) : serverSource;
