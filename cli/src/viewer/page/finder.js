// The search and the filters above a timeline.

/** A search waits this long for the next letter. */
const TYPING_PAUSE_MS = 200;

class RowFinder {
  /** @type {Set<string>} The keys of the rows that the search has found. */
  hits = new Set();
  /** @type {RegExp | null} What they were found with. */
  wanted = null;
  /** @type {{asked: string, done: Promise<void>}} */
  #latest = { asked: "", done: Promise.resolve() };
  #timer = 0;
  #tally = Object.assign(el("span", "tally"), { role: "status" });
  #selects;
  #onlyHits;
  #view;

  /** @param {URLSearchParams} query @param {TimelineView} view */
  constructor(query, view) {
    this.#view = view;
    this.field = textField(
      "Search this timeline",
      query.get("find") ?? "",
      "Search arguments, results and logs  ( / )",
    );
    this.field.classList.add("grow");
    this.field.oninput = () => {
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.search().catch(showTrouble), TYPING_PAUSE_MS);
    };
    this.field.onkeydown = (event) => {
      if (event.key === "Enter") this.#goToHit(event.shiftKey ? -1 : 1).catch(showTrouble);
    };

    const onFilter = () => view.filtersChanged();
    this.#selects = {
      tool: dropdown("Tool", onFilter),
      status: dropdown("Status", onFilter),
      kind: dropdown("Kind", onFilter),
    };
    this.#onlyHits = checkbox("Only hits", query.has("hits"), onFilter);
    this.offerChoices(Object.fromEntries(query));

    this.controls = [
      this.field,
      this.#tally,
      button("↑", () => this.#goToHit(-1), "Previous hit (N)"),
      button("↓", () => this.#goToHit(1), "Next hit (n)"),
      this.#onlyHits.element,
      Object.values(this.#selects),
    ];
  }

  /** Its part of the address. */
  get query() {
    const { tool, status, kind } = this.#selects;
    return {
      find: this.field.value,
      hits: this.#onlyHits.input.checked,
      tool: tool.value,
      status: status.value,
      kind: kind.value,
    };
  }

  /** Offers the tools, statuses and kinds that the timeline has.
   * @param {{tool?: string, status?: string, kind?: string}} chosen */
  offerChoices(chosen = this.query) {
    const { rows } = this.#view.timeline;
    const statuses = new Set(rows.map((row) => row.status)).add("any failure");
    setChoices(this.#selects.tool, "All tools", new Set(rows.map(toolOf)), chosen.tool ?? "");
    setChoices(this.#selects.status, "Any status", statuses, chosen.status ?? "");
    setChoices(this.#selects.kind, "All kinds", new Set(rows.map((row) => row.kind)), chosen.kind ?? "");
  }

  clearFilters() {
    this.offerChoices({});
    this.#onlyHits.input.checked = false;
  }

  /** @param {Row} row */
  isHit(row) {
    return this.hits.size > 0 && this.hits.has(keyOf(row));
  }

  /** The positions of the rows that pass the filters. */
  positionsShown() {
    const { tool, status, kind, hits } = this.query;
    const hasStatus = (/** @type {Row} */ row) => (status === "any failure" ? row.failed : row.status === status);
    /** @type {number[]} */
    const positions = [];
    this.#view.timeline.rows.forEach((row, position) => {
      if (tool && toolOf(row) !== tool) return;
      if (status && !hasStatus(row)) return;
      if (kind && row.kind !== kind) return;
      if (hits && this.wanted && !this.isHit(row)) return;
      positions.push(position);
    });
    return positions;
  }

  /** @param {number[]} shown The positions of the rows that pass the filters. */
  drawTally(shown) {
    // In a live session the search may have found rows that the timeline does not have yet.
    const { rows } = this.#view.timeline;
    const total = rows.filter((row) => this.isHit(row)).length;
    const hidden = total - shown.filter((position) => this.isHit(rows[position])).length;
    const tally = count(total, "hit") + (hidden > 0 ? `, ${digits(hidden)} filtered out` : "");
    fill(this.#tally, this.wanted !== null && tally);
  }

  /** Ends once the hits are those of the text that is in the field now. */
  search() {
    clearTimeout(this.#timer);
    const text = this.field.value;
    const asked = text && `${this.#view.timeline.stamp} ${text}`;
    if (asked !== this.#latest.asked) this.#latest = { asked, done: this.#ask(text, asked) };
    return this.#latest.done;
  }

  /** @param {string} text @param {string} asked */
  async #ask(text, asked) {
    try {
      const hits = await (text ? source.search(this.#view.timeline, text) : []);
      if (asked !== this.#latest.asked) return;
      const isNewText = patternFor(text)?.source !== this.wanted?.source;
      this.hits = new Set(hits.map(keyOf));
      this.wanted = patternFor(text);
      this.#view.hitsChanged(isNewText);
    } catch (error) {
      // The same text may be tried again.
      this.#latest = { asked: "failed", done: Promise.resolve() };
      throw error;
    }
  }

  /** @param {1 | -1} way */
  async #goToHit(way) {
    await this.search();
    this.#view.seek(way, (row) => this.isHit(row));
  }
}
