// A list that has elements only for the rows in sight, and one chosen row.

/** As in the style sheet. */
const ROW_HEIGHT = 26;
/** How many rows are drawn above and below those in sight. */
const SPARE_ROWS = 10;

class LongList {
  length = 0;
  /** -1 if none is. */
  chosen = -1;
  #rows = el("div", "rows");
  #label;
  #drawRow;
  #onChoose;

  /**
   * @param {string} label
   * @param {(index: number) => HTMLElement} drawRow
   * @param {(index: number) => void} onChoose Told when the reader chooses a row.
   */
  constructor(label, drawRow, onChoose) {
    this.#label = label.toLowerCase().replaceAll(" ", "-");
    this.#drawRow = drawRow;
    this.#onChoose = onChoose;
    this.element = Object.assign(el("div", "scroll list", this.#rows), {
      tabIndex: 0,
      role: "listbox",
      ariaLabel: label,
    });

    this.element.onscroll = () => this.draw();
    this.element.onkeydown = (event) => this.handleKey(event);
    // A row may be drawn anew between the press and the release, so the list finds it by its place.
    this.#rows.onclick = (event) => {
      const top = this.#rows.getBoundingClientRect().top;
      this.choose(Math.floor((event.clientY - top) / ROW_HEIGHT));
    };
    new ResizeObserver(() => this.draw()).observe(this.element);
  }

  /** @param {KeyboardEvent} event */
  handleKey(event) {
    const page = Math.max(1, Math.floor(this.element.clientHeight / ROW_HEIGHT) - 1);
    /** @type {Record<string, number>} */
    const targets = {
      ArrowDown: this.chosen + 1,
      ArrowUp: this.chosen - 1,
      PageDown: this.chosen + page,
      PageUp: this.chosen - page,
      Home: 0,
      End: this.length - 1,
    };
    if (!Object.hasOwn(targets, event.key) || event.altKey) return;
    event.preventDefault();
    this.choose(targets[event.key]);
  }

  /** @param {number} length */
  setLength(length) {
    this.length = length;
    this.#rows.style.height = `${length * ROW_HEIGHT}px`;
  }

  get firstInSight() {
    return Math.floor(this.element.scrollTop / ROW_HEIGHT);
  }

  /** @param {number} rows */
  scrollBy(rows) {
    this.element.scrollTop += rows * ROW_HEIGHT;
  }

  draw() {
    const first = Math.max(0, this.firstInSight - SPARE_ROWS);
    const inSight = Math.ceil(this.element.clientHeight / ROW_HEIGHT);
    const end = Math.min(this.length, first + inSight + 2 * SPARE_ROWS);

    const rows = [];
    for (let index = first; index < end; index++) {
      const row = this.#drawRow(index);
      row.id = `${this.#label}-${index}`;
      row.role = "option";
      row.ariaSelected = String(index === this.chosen);
      row.style.top = `${index * ROW_HEIGHT}px`;
      rows.push(row);
    }
    fill(this.#rows, rows);
    this.element.setAttribute("aria-activedescendant", `${this.#label}-${this.chosen}`);
  }

  /** Marks a row as the chosen one and brings it into sight, without telling anyone. @param {number} index */
  show(index) {
    this.chosen = index;
    if (index >= 0) {
      const top = index * ROW_HEIGHT;
      const room = this.element.clientHeight - ROW_HEIGHT;
      const nearest = Math.max(top - room, Math.min(top, this.element.scrollTop));
      // After a jump, the rows on both sides are of interest.
      const isJump = Math.abs(nearest - this.element.scrollTop) > 3 * ROW_HEIGHT;
      this.element.scrollTop = isJump ? top - room / 2 : nearest;
    }
    this.draw();
  }

  /** @param {number} index */
  choose(index) {
    if (this.length === 0) return;
    this.show(Math.max(0, Math.min(this.length - 1, index)));
    this.#onChoose(this.chosen);
  }

  /** Chooses the next row that passes a test, going round at the end.
   * @param {1 | -1} way @param {(index: number) => boolean} test */
  seek(way, test) {
    for (let distance = 1; distance <= this.length; distance++) {
      const index = (this.chosen + way * distance + 2 * this.length) % this.length;
      if (test(index)) return this.choose(index);
    }
  }
}

/** A strip beside a list that shows where its notable rows are, and leads to them. */
class Minimap {
  static SLOTS = 200;
  element = Object.assign(el("div", "minimap"), { ariaHidden: "true" });
  #list;

  /** @param {LongList} list */
  constructor(list) {
    this.#list = list;
  }

  /** @param {Record<string, (index: number) => boolean>} tests By the class of their marks. */
  draw(tests) {
    const length = this.#list.length;
    const marks = [];
    for (const [kind, test] of Object.entries(tests)) {
      let lastSlot = -1;
      for (let index = 0; index < length; index++) {
        const slot = Math.floor((index * Minimap.SLOTS) / length);
        if (slot === lastSlot || !test(index)) continue;
        lastSlot = slot;

        const mark = Object.assign(el("div", kind), { onclick: () => this.#list.choose(index) });
        // In a list that fits its pane, a mark stands beside its row.
        const share = `calc(${(index + 0.5) / length} * (100% - 4px))`;
        mark.style.top = `min(${share}, ${index * ROW_HEIGHT + ROW_HEIGHT / 2 - 2}px)`;
        marks.push(mark);
      }
    }
    fill(this.element, marks);
  }
}
