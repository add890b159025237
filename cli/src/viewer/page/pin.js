// Follows one value of the state: its history, and the way to each of its changes.

class Pin {
  /** @type {HistoryEntry[]} */
  #entries = [];
  /** The session whose value it is. It stays that while the rows of other servers are read. */
  #session = 0;
  /** What the entries were loaded for. */
  #loaded = { stamp: "", path: "" };
  /** Where the chosen row begins and ends among that session's steps. */
  #steps = { first: 0, last: 0 };
  #note = el("span", "faint grow");
  #list;
  #history;
  #onPath;
  #view;

  /** @param {string} path @param {() => void} onPath @param {TimelineView} view */
  constructor(path, onPath, view) {
    this.path = path;
    this.#onPath = onPath;
    this.#view = view;

    this.field = textField("Pinned path", path, "Pin a path, such as cart.total  ( p )");
    this.field.onchange = () => this.pin(this.field.value.trim());
    // The keys that go to its changes must not be typed into it.
    this.field.onkeyup = (event) => event.key === "Enter" && view.list.element.focus();
    this.#list = new LongList(
      "History",
      (index) => historyRow(this.#entries[index]),
      (index) => this.#goTo(this.#entries[index]),
    );
    const buttons = el(
      "div",
      "tools",
      this.#note,
      button("Previous", () => this.previous(), "The change before this step ([)"),
      button("Next", () => this.next(), "The next change (])"),
      button("Last", () => this.last(), "The last change of all (})"),
      button("Unpin", () => this.pin("")),
    );
    this.#history = Object.assign(el("div", "", buttons, this.#list.element), { hidden: !path });
    this.element = el("div", "pinned", this.field, this.#history);
  }

  /** @param {string} path */
  pin(path) {
    if (path === this.path) return;
    this.path = path;
    this.field.value = path;
    if (!path && this.#history.contains(document.activeElement)) this.#view.list.element.focus();
    this.#history.hidden = !path;
    this.#onPath();
  }

  /** Shows the history as seen from a row. @param {Timeline} timeline @param {number} position @param {number} lastStep */
  async update(timeline, position, lastStep) {
    const row = timeline.rows[position];
    await this.#load(timeline, row.session ?? 0);

    if ((row.session ?? 0) === this.#session && typeof row.place === "number") {
      this.#steps = { first: row.place, last: lastStep };
    } else {
      // A span, or another server's row, stands just behind the last step before it.
      const isOwnStep = (/** @type {Row} */ other) =>
        (other.session ?? 0) === this.#session && typeof other.place === "number";
      const before = Number(timeline.rows.slice(0, position).findLast(isOwnStep)?.place ?? 0);
      this.#steps = { first: before + 0.5, last: before };
    }

    fill(this.#note, this.#tally(timeline));
    const current = this.#entries.findLastIndex((entry) => entry.step <= this.#steps.last);
    if (current === this.#list.chosen) this.#list.draw();
    else this.#list.show(current);
  }

  next() {
    this.#goTo(this.#entries.find((entry) => entry.step > this.#steps.first));
  }

  previous() {
    this.#goTo(this.#entries.findLast((entry) => entry.step < this.#steps.first));
  }

  last() {
    this.#goTo(this.#entries.at(-1));
  }

  /** A new path is looked for in the chosen row's session, and then in the others.
   * @param {Timeline} timeline @param {number} chosenSession */
  async #load(timeline, chosenSession) {
    const { path } = this;
    if (path === this.#loaded.path && timeline.stamp === this.#loaded.stamp) return;
    const first = path === this.#loaded.path ? this.#session : chosenSession;

    /** @type {HistoryEntry[]} */
    let entries = [];
    for (const session of new Set([first, ...timeline.sessions.keys()])) {
      if (!path || !timeline.sessions[session]?.has_state) continue;
      entries = await source.history(timeline, session, path);
      this.#session = session;
      if (entries.length > 0) break;
    }
    this.#entries = entries;
    this.#loaded = { stamp: timeline.stamp, path };
    this.#list.setLength(entries.length);
  }

  /** @param {Timeline} timeline */
  #tally(timeline) {
    if (this.#entries.length === 0) return "This recording has nothing there.";
    const known = this.#entries.filter((entry) => entry.is_known).length;
    const isAll = this.#entries.every((entry) => entry.is_known && !entry.is_after_gap);
    const server = timeline.is_conversation && [" in ", visibleText(timeline.sessions[this.#session].label)];
    return [count(known, "change"), !isAll && " known", server];
  }

  /** @param {HistoryEntry | undefined} entry */
  #goTo(entry) {
    if (!entry) return;
    // A second press may come before that step has been loaded.
    this.#steps = { first: entry.step, last: entry.step };
    this.#view.goToStep(this.#session, entry.step);
  }
}

/** @param {HistoryEntry} entry */
function historyRow({ step, replica, is_known, is_after_gap, text }) {
  return el(
    "div",
    "row",
    el("span", "step", is_known && is_after_gap ? `by ${step}` : String(step)),
    replica !== null && el("span", "title", visibleText(`[${replica}]`)),
    el("span", "detail", visibleText(text)),
  );
}
