// The timeline of one session, or of a conversation.
//
// A row has a *position* among all rows of the timeline, and an *index* among those that pass the filters.

/** The hex digits of a span's id, which no step's number has as many of. */
const SPAN_ID_DIGITS = 16;

/** `#/session/REF/PLACE`. In a conversation, the REF is also the session that has the place.
 * @param {Address} address */
async function timelineView({ parts, query }) {
  const [kind, ref = "", place = ""] = parts;
  const span = place.length === SPAN_ID_DIGITS ? place : "";
  const timeline = await source.open({ ref: query.get("trace") ?? ref, conversation: kind === "conversation", span });

  const session = Math.max(
    0,
    timeline.sessions.findIndex((one) => one.id === ref),
  );
  const position = place ? positionOf(timeline, session, span || Number(place)) : -1;
  const view = new TimelineView(timeline, position >= 0 ? position : (timeline.focus ?? 0), query);
  // Only the server knows the span of a row that is a step.
  if (place && position < 0 && (!span || isExported)) view.warnOf(`There is no step ${place} here.`);
  return view;
}

/** A request's row also stands for its response. -1 if there is no such row.
 * @param {Timeline} timeline @param {number} session @param {Place} place */
function positionOf(timeline, session, place) {
  return timeline.rows.findIndex(
    (row) => (row.session ?? 0) === session && (row.place === place || row.response === place),
  );
}

/** @implements {View} */
class TimelineView {
  /** @type {number[]} For each index, the position. */
  #shown = [];
  #heading = el("header", "bar");
  #notices = el("div", "notices");
  #laneNames = el("div", "");
  #rowTally = el("span", "faint");
  #painter;
  #minimap;
  #listColumn;
  #details;
  #detailSplit;
  #follow;

  /** @param {Timeline} timeline @param {number} position @param {URLSearchParams} query */
  constructor(timeline, position, query) {
    this.timeline = timeline;
    /** Of the chosen row. -1 if no row passes the filters. */
    this.position = position;
    this.title = `${timeline.heading.title} ${timeline.heading.id}`;
    this.#painter = new RowPainter(timeline);

    /** @type {RowFinder} */
    this.finder = new RowFinder(query, this);
    this.list = new LongList(
      "Timeline",
      (index) => this.#drawRow(index),
      (index) => this.#chosenByReader(index),
    );
    this.#minimap = new Minimap(this.list);
    this.#details = new DetailPanes(this, query.get("pin") ?? "");
    this.#follow = followSwitch(query.has("follow"), () => this.#followChanged());

    const listAndMap = el("div", "with-map", this.list.element, this.#minimap.element);
    this.#listColumn = el("div", "column", this.#laneNames, listAndMap);
    // The list keeps its width when the state folds away.
    this.#detailSplit = new SplitPanes("step", [this.#details.step, this.#details.stateColumn], [4, 3]);
    const halves = [this.#listColumn, this.#detailSplit.element];
    const panes = timeline.is_conversation
      ? new SplitPanes("conversation", halves, [11, 9]).element
      : new SplitPanes("session", halves, [9, 11]).element;

    const isLive = timeline.sessions.some((session) => session.is_active);
    this.#follow.element.hidden = !isLive;
    const nextError = button("Next error", () => this.seek(1, hasFailed), "Next error (e)");
    const toolbar = el("div", "bar", this.finder.controls, this.#rowTally, nextError, this.#follow.element);
    // In a live session a warning may come at any time. At the bottom it moves nothing.
    const parts = isLive ? [toolbar, panes, this.#notices] : [this.#notices, toolbar, panes];
    this.element = el("main", "", this.#heading, parts);

    const isHit = (/** @type {Row} */ row) => this.finder.isHit(row);
    const pin = this.#details.pin;
    /** @type {Key[]} */
    this.keys = [
      { key: "j", does: "next row, as ↓ in the list", run: () => this.list.choose(this.list.chosen + 1) },
      { key: "k", does: "previous row", run: () => this.list.choose(this.list.chosen - 1) },
      { key: "/", does: "search", run: () => this.finder.field.select() },
      { key: "n", does: "next hit", run: () => this.seek(1, isHit) },
      { key: "N", does: "previous hit", run: () => this.seek(-1, isHit) },
      { key: "e", does: "next error", run: () => this.seek(1, hasFailed) },
      { key: "E", does: "previous error", run: () => this.seek(-1, hasFailed) },
      { key: "m", does: "next marker", run: () => this.seek(1, (row) => row.kind === "marker") },
      { key: "p", does: "pin a path", run: () => pin.field.select() },
      { key: "]", does: "next change of the pinned value", run: () => pin.next() },
      { key: "[", does: "its previous change", run: () => pin.previous() },
      { key: "}", does: "its last change", run: () => pin.last() },
      { key: "f", does: "follow a live session, or stop", run: () => isLive && this.#follow.input.click() },
    ];
  }

  shown() {
    this.list.element.focus({ preventScroll: true });
    this.#drawFrame();
    this.#filterRows();
    this.#showChosen();
    this.#keepUp();
    this.finder.search().catch(showTrouble);
  }

  /** @param {string} text */
  warnOf(text) {
    this.#notices.before(warning(text));
  }

  /** Takes in what has been recorded since. The chosen row and the rows in sight stay where they are. */
  async refresh() {
    const changed = await source.changed(this.timeline);
    if (!changed || this.element.inert) return;

    const firstIndex = this.list.firstInSight;
    const old = this.timeline;
    /** @param {number | undefined} position */
    const newPosition = (position) => {
      const row = old.rows[position ?? -1];
      if (!row) return -1;
      const session = changed.sessions.findIndex((one) => one.id === sessionOf(old, row).id);
      return positionOf(changed, session, row.place);
    };
    const firstPosition = newPosition(this.#shown[firstIndex]);
    this.position = newPosition(this.position);
    this.timeline = changed;
    this.#painter = new RowPainter(changed);

    this.finder.offerChoices();
    this.#drawFrame();
    this.#filterRows({ keepsChosen: true });
    const newFirstIndex = this.#shown.indexOf(firstPosition);
    if (newFirstIndex >= 0) this.list.scrollBy(newFirstIndex - firstIndex);
    this.list.draw();
    this.#details.load();
    this.#keepUp();
    await this.finder.search();
  }

  /** @param {1 | -1} way @param {(row: Row) => boolean} test */
  seek(way, test) {
    this.list.seek(way, (index) => test(this.#rowAt(index)));
  }

  /** @param {number} session @param {number} step */
  goToStep(session, step) {
    this.#goTo(positionOf(this.timeline, session, step));
  }

  pinChanged() {
    this.remember({ asNewEntry: true });
    this.#foldEmptyState();
    this.#details.load();
  }

  filtersChanged() {
    this.#filterRows();
    this.remember({ asNewEntry: true });
    this.#showChosen();
  }

  /** @param {boolean} isNewText Otherwise the timeline has grown. */
  hitsChanged(isNewText) {
    this.#filterRows({ keepsChosen: !isNewText });
    if (isNewText) this.#showChosen();
    else this.list.draw();
  }

  /** Puts the view's state into the address. */
  remember({ asNewEntry = false } = {}) {
    if (this.element.inert) return;
    const row = this.timeline.rows[this.position];
    const here = row ? [sessionOf(this.timeline, row).id, row.place] : [this.timeline.sessions[0].id];
    const query = {
      trace: this.timeline.trace,
      ...this.finder.query,
      pin: this.#details.pin.path,
      follow: this.#follow.input.checked,
    };
    const hash = address([this.timeline.is_conversation ? "conversation" : "session", ...here], query);
    if (asNewEntry) addressBar.add(hash);
    else addressBar.rewrite(hash);
  }

  /** @param {number} index */
  #rowAt(index) {
    return this.timeline.rows[this.#shown[index]];
  }

  /** @param {number} index */
  #drawRow(index) {
    const row = this.#rowAt(index);
    return this.#painter.draw(row, this.finder.isHit(row), this.finder.wanted);
  }

  #drawHeading() {
    update(this.#heading, timelineHeading(this.timeline, this.timeline.rows[this.position], this.finder.query.find));
  }

  #drawFrame() {
    this.#drawHeading();
    // A notice that stays may get another position for its call.
    const goToCall = (/** @type {number} */ index) => this.#goTo(this.timeline.notices[index].row ?? -1);
    const notices = this.timeline.notices.map((notice, index) => timelineNotice(notice, () => goToCall(index)));
    update(this.#notices, notices);
    fill(this.#laneNames, this.#painter.header());
    this.#listColumn.className = `column ${this.#painter.layout}`;
    this.#listColumn.style.setProperty("--step-digits", String(this.#painter.stepDigits));
    this.#listColumn.style.setProperty("--lanes", String(this.timeline.lanes.length));
    this.#foldEmptyState();
  }

  #foldEmptyState() {
    const row = this.timeline.rows[this.position];
    if (row) this.#detailSplit.fold(1, !sessionOf(this.timeline, row).has_state && !this.#details.pin.path);
  }

  /** If the chosen row does not pass, the next one that does is chosen, unless it is kept for its reader. */
  #filterRows({ keepsChosen = false } = {}) {
    const shown = this.finder.positionsShown();
    if (keepsChosen && this.position >= 0 && !shown.includes(this.position)) {
      shown.push(this.position);
      shown.sort((a, b) => a - b);
    }
    this.#shown = shown;
    this.position = shown.find((position) => position >= this.position) ?? shown.at(-1) ?? -1;
    this.list.setLength(shown.length);
    this.list.chosen = shown.indexOf(this.position);

    const isHit = (/** @type {number} */ index) => this.finder.isHit(this.#rowAt(index));
    this.#minimap.draw({ failed: (index) => hasFailed(this.#rowAt(index)), hit: isHit });
    this.finder.drawTally(shown);
    const total = this.timeline.rows.length;
    fill(this.#rowTally, shown.length < total && `${digits(shown.length)} of ${count(total, "row")}`);
  }

  #showChosen() {
    this.list.show(this.#shown.indexOf(this.position));
    this.#drawHeading();
    this.#foldEmptyState();
    this.remember();
    this.#details.load();
  }

  /** @param {number} index */
  #chosenByReader(index) {
    this.#follow.input.checked = false;
    this.position = this.#shown[index];
    this.#showChosen();
  }

  /** Goes to a row, and lifts the filters if they hide it. @param {number} position */
  #goTo(position) {
    if (position < 0) return;
    if (!this.#shown.includes(position)) {
      this.finder.clearFilters();
      this.filtersChanged();
    }
    this.list.choose(this.#shown.indexOf(position));
  }

  #followChanged() {
    this.remember();
    this.#keepUp();
  }

  /** While following, shows the latest row that is more than a part of a call. */
  #keepUp() {
    if (!this.#follow.input.checked) return;
    const isPart = (/** @type {Row} */ row) => row.depth !== undefined && ["state", "marker"].includes(row.kind);
    this.position = this.#shown.findLast((position) => !isPart(this.timeline.rows[position])) ?? this.position;
    this.list.scrollBy(this.list.length);
    this.#showChosen();
  }
}

/** @param {Row} row */
function hasFailed(row) {
  return row.failed === true;
}
