// The two panes beside a timeline: the chosen step, and the state that it left.

class DetailPanes {
  step = pane("Step");
  #state = pane("State");
  #stepMemory = new PaneMemory();
  #stateMemory = new PaneMemory();
  /** @type {{key: string, detail: Detail} | null} */
  #shown = null;
  #isLoading = false;
  #isWanted = false;
  /** The key of the row that is wanted with nothing left out. */
  #wholeKey = "";
  #view;

  /** @param {TimelineView} view @param {string} pinnedPath */
  constructor(view, pinnedPath) {
    this.#view = view;
    const onPath = () => {
      view.pinChanged();
    };
    this.pin = new Pin(pinnedPath, onPath, view);
    this.stateColumn = el("div", "column", this.pin.element, this.#state);
  }

  /** Shows the chosen row. One request runs at a time: while a key is held, only the last row matters. */
  async load() {
    this.#isWanted = true;
    if (this.#isLoading) return;
    this.#isLoading = true;
    while (this.#isWanted) {
      this.#isWanted = false;
      this.step.ariaBusy = "true";
      try {
        await this.#loadChosen();
      } catch (error) {
        this.#shown = null;
        refill(this.step, failure(messageOf(error)));
        refill(this.#state);
      }
      this.step.ariaBusy = "false";
    }
    this.#isLoading = false;
  }

  async #loadChosen() {
    const { timeline, position, finder } = this.#view;
    const row = timeline.rows[position];
    if (!row) {
      this.#shown = null;
      refill(this.step, el("p", "faint", "No step passes the filters."));
      refill(this.#state);
      return;
    }

    const key = keyOf(row);
    const isWhole = key === this.#wholeKey;
    const detail = await source.detail(timeline, position, isWhole);
    const wanted = finder.isHit(row) ? finder.wanted : null;
    const isNewRow = key !== this.#shown?.key;
    const isNewSearch = wanted?.source !== this.#stepMemory.wanted?.source;
    // Drawing it again would undo the reader's selection.
    const isSame = !isNewRow && !isNewSearch && JSON.stringify(detail) === JSON.stringify(this.#shown?.detail);

    if (!isSame) {
      this.#shown = { key, detail };
      this.#stepMemory.wanted = wanted;
      this.#draw(detail, row, isNewRow);
      if (wanted && (isNewRow || isNewSearch || isWhole)) this.#revealHit(detail, key);
    }
    await this.pin.update(timeline, position, detail.state.step);
  }

  /** @param {Detail} detail @param {Row} row @param {boolean} isNewRow */
  #draw(detail, row, isNewRow) {
    const session = sessionOf(this.#view.timeline, row);
    /** @type {StepActions} */
    const actions = {
      server: this.#view.timeline.is_conversation ? session.label : null,
      downloadUrl: (part) => source.downloadUrl(session.id, row.place, part),
      showWhole: () => this.#showWhole(keyOf(row)),
      goToStep: (step) => this.#view.goToStep(row.session ?? 0, step),
      pin: (path) => this.pin.pin(path),
    };

    if (isNewRow) {
      this.#stepMemory.unfolded.clear();
      this.#stateMemory.unfolded.clear();
    }
    const stepTop = isNewRow ? 0 : this.step.scrollTop;
    const stateTop = isNewRow ? 0 : this.#state.scrollTop;
    refill(this.step, stepContent(detail, row, this.#stepMemory, actions));
    const noState = el("p", "faint", visibleText(session.label), " has recorded no state.");
    refill(this.#state, session.has_state ? stateContent(detail.state, this.#stateMemory, actions) : noState);
    this.step.scrollTop = stepTop;
    this.#state.scrollTop = stateTop;
  }

  /** Scrolls to the first hit. There may be more in what the server has left out.
   * @param {Detail} detail @param {string} key */
  #revealHit(detail, key) {
    if (isShortened(detail)) this.#showWhole(key);
    const mark = this.step.querySelector("mark");
    if (!mark) return;
    const below = mark.getBoundingClientRect().bottom - this.step.getBoundingClientRect().bottom;
    if (below > 0) this.step.scrollTop += below + this.step.clientHeight / 2;
  }

  /** @param {string} key */
  #showWhole(key) {
    this.#wholeKey = key;
    this.load();
  }
}
