// What the views of the whole store share: filters that live in the address, tables, and pages.

const ROWS_PER_PAGE = 100;
const TIME_HINT = "An age such as 12h or 7d, today, yesterday, or a date or time in UTC";

/** A bar of filters over an answer of the server. Its state is its address. */
class FilteredView {
  bar = el("div", "bar");
  area = Object.assign(el("div", "scroll table-area"), { tabIndex: 0, role: "region", ariaLabel: "Results" });
  element = el("main", "", this.bar, this.area);
  /** Counts the questions, so that a late answer to an old one is dropped. */
  #asked = 0;
  #kind;

  /** @param {string} kind The first part of its address. @param {URLSearchParams} query */
  constructor(kind, query) {
    this.#kind = kind;
    /** @type {Record<string, string>} */
    this.query = Object.fromEntries(query);
  }

  get offset() {
    return Math.max(0, Math.floor(Number(this.query.offset)) || 0);
  }

  /** Asks the server, and gives what draws its answer. @returns {Promise<() => void>} */
  async fetch() {
    throw new Error("each view has its own");
  }

  /** Returns whether the answer was drawn. A bad filter gets its error in the answer's place. */
  async load() {
    const asked = ++this.#asked;
    this.area.ariaBusy = "true";
    try {
      const draw = await this.fetch();
      if (asked !== this.#asked) return false;
      draw();
      return true;
    } catch (error) {
      if (error instanceof LinkError) throw error;
      if (asked === this.#asked) refill(this.area, failure(messageOf(error)));
      return false;
    } finally {
      if (asked === this.#asked) this.area.ariaBusy = "false";
    }
  }

  /** Changes some filters, and goes back to the first page. @param {Record<string, string>} changes */
  change(changes) {
    // A field also reports a change when it loses the focus because its view is leaving.
    if (this.element.inert) return;
    this.query = { ...this.query, offset: "", ...changes };
    addressBar.add(this.address());
    this.area.scrollTop = 0;
    this.load().catch(showTrouble);
  }

  address() {
    return address([this.#kind], this.query);
  }

  /** @param {string} name @param {string} label @param {string} [example] */
  field(name, label, example = "") {
    const field = textField(label, this.query[name] ?? "", example);
    field.onchange = () => this.change({ [name]: field.value });
    // The cross that empties the field is no change until the field is left.
    field.oninput = () => field.value === "" && this.change({ [name]: "" });
    return el("label", "field", label, field);
  }

  timeFields() {
    const fields = [this.field("since", "Since", "12h, 7d"), this.field("until", "Until", "yesterday")];
    return fields.map((field) => Object.assign(field, { title: TIME_HINT }));
  }

  /** @param {string} name @param {string} label */
  toggle(name, label) {
    return checkbox(label, Boolean(this.query[name]), (checked) => this.change({ [name]: checked ? "1" : "" }));
  }

  /** Says which rows these are, and leads to the others. @param {number} total @param {string} noun */
  pager(total, noun) {
    const { offset } = this;
    if (offset === 0 && total <= ROWS_PER_PAGE) return el("div", "pager faint", count(total, noun));
    /** @param {string} label @param {number} start @param {boolean} disabled */
    const turn = (label, start, disabled) => {
      const turnPage = () => this.change({ offset: start > 0 ? String(start) : "" });
      return named(label, Object.assign(button(label, turnPage), { disabled }));
    };
    const end = Math.min(total, offset + ROWS_PER_PAGE);
    const range = offset < total ? `${digits(offset + 1)} to ${digits(end)}` : "None";
    return el(
      "div",
      "pager",
      el("span", "faint", `${range} of ${count(total, noun)}`),
      turn("Previous page", Math.min(offset, total) - ROWS_PER_PAGE, offset === 0),
      turn("Next page", end, end === total),
    );
  }
}

/** @param {string} classes @param {HTMLElement[]} headings @param {HTMLElement[]} rows */
function table(classes, headings, rows) {
  return el("table", classes, el("thead", "", el("tr", "", headings)), el("tbody", "", rows));
}

/** What could not be read. Every figure beneath it may be too low. @param {string[]} problems */
function problemNotices(problems) {
  if (problems.length === 0) return null;
  return el(
    "div",
    "notices",
    failure("Some of the store could not be read, so these figures may be too low."),
    problems.map((problem) => warning(visibleText(problem))),
  );
}
