// Follows one value of the state: its history, and the way to each of its changes.

class Pin {
  /** @type {HistoryEntry[]} */
  #entries = [];
  /** What the entries were loaded for. */
  #loadedFor = "";
  /** The first and the last step of the chosen row. */
  #steps = { first: 0, last: 0 };
  #note = el("span", "faint grow");
  #field;
  #list;
  #history;
  #onPath;
  #goToStep;

  /** @param {string} path @param {() => void} onPath @param {(step: number) => void} goToStep */
  constructor(path, onPath, goToStep) {
    this.path = path;
    this.#onPath = onPath;
    this.#goToStep = goToStep;

    this.#field = textField("Pinned path", path, "Pin a path, such as cart.total");
    this.#field.onchange = () => this.pin(this.#field.value.trim());
    this.#list = new LongList(
      "History",
      (index) => this.#drawEntry(this.#entries[index]),
      (index) => goToStep(this.#entries[index].step),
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
    this.element = el("div", "pinned", this.#field, this.#history);
  }

  /** @param {string} path */
  pin(path) {
    if (path === this.path) return;
    this.path = path;
    this.#field.value = path;
    if (!path && this.#history.contains(document.activeElement)) this.#field.focus();
    this.#history.hidden = !path;
    this.#onPath();
  }

  /** Shows the history as seen from a row. @param {Timeline} timeline @param {Row} row @param {number} lastStep */
  async update(timeline, row, lastStep) {
    // A span is no step, and stands just behind the one before it.
    this.#steps = { first: typeof row.place === "number" ? row.place : lastStep + 0.5, last: lastStep };
    const session = row.session ?? 0;
    const wanted = JSON.stringify([timeline.stamp, session, this.path]);
    if (wanted !== this.#loadedFor) {
      this.#entries = this.path ? await source.history(timeline, session, this.path) : [];
      this.#loadedFor = wanted;
      this.#list.setLength(this.#entries.length);
    }

    const total = this.#entries.length;
    fill(this.#note, total > 0 ? count(total, "change") : "Nothing was ever there.");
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

  /** @param {HistoryEntry | undefined} entry */
  #goTo(entry) {
    if (!entry) return;
    // A second press may come before that step has been loaded.
    this.#steps = { first: entry.step, last: entry.step };
    this.#goToStep(entry.step);
  }

  /** @param {HistoryEntry} entry */
  #drawEntry({ step, text }) {
    return el("div", "row", el("span", "step", String(step)), el("span", "detail", visibleText(text)));
  }
}
