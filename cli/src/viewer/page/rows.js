// One row of a timeline, with its lane and the tracks of the calls that overlap.

/** With more lanes than this, their names do not fit above them, and each row says whose it is. */
const MAX_WIDE_LANES = 5;
const LANE_COLOURS = 6;
const MAX_INDENTS = 6;

/** What tells a row from all others of its timeline. @param {{session?: number, place: Place}} row */
function keyOf(row) {
  return `${row.session ?? 0}/${row.place}`;
}

/** @param {Row} row */
function toolOf(row) {
  return row.kind === "call" ? (row.tool ?? row.title) : "";
}

/** @param {number} lane */
function laneColour(lane) {
  return `colour-${lane % LANE_COLOURS}`;
}

/** Draws the rows of one timeline. */
class RowPainter {
  #longestMs = 0;
  #tracks = 0;
  #lanes;

  /** @param {Timeline} timeline */
  constructor(timeline) {
    this.#lanes = timeline.lanes;
    let lastStep = 0;
    for (const row of timeline.rows) {
      if (row.kind !== "span") this.#longestMs = Math.max(this.#longestMs, row.ms ?? 0);
      this.#tracks = Math.max(this.#tracks, (row.overlap?.track ?? -1) + 1);
      if (typeof row.place === "number") lastStep = Math.max(lastStep, row.place);
    }
    this.stepDigits = Math.max(4, String(lastStep).length);
  }

  /** The class of the element around the list. */
  get layout() {
    if (this.#lanes.length === 0) return "";
    return this.#lanes.length > MAX_WIDE_LANES ? "lanes many" : "lanes";
  }

  /** The names above the lanes. */
  header() {
    if (this.#lanes.length === 0) return null;
    const names = this.#lanes.map((title, lane) =>
      Object.assign(el("span", `lane ${laneColour(lane)}`, el("span", "title", title)), { title }),
    );
    return el(
      "div",
      "row lane-names",
      el("span", "step"),
      this.#tracks > 0 && this.#drawTracks({}),
      el("div", "", names),
    );
  }

  /** @param {Row} row @param {boolean} isHit @param {RegExp | null} wanted */
  draw(row, isHit, wanted) {
    const marked = (/** @type {string} */ text) => markedText(text, isHit ? wanted : null);
    const indent = el("span", "indent");
    indent.style.width = `${Math.min(row.depth ?? 0, MAX_INDENTS) * 1.5}ch`;
    const lane = row.lane ?? 0;
    const hasLanes = this.#lanes.length > 0;
    const openCalls = row.overlap?.open_calls ?? 0;

    return el(
      "div",
      `row ${row.kind} ${row.status} ${row.failed ? "failed" : ""} ${isHit ? "hit" : ""} ${laneColour(lane)}`,
      el("span", "step", typeof row.place === "number" && String(row.place)),
      this.#tracks > 0 && this.#drawTracks(row),
      hasLanes && this.#drawLanes(lane),
      indent,
      el("span", "title", hasLanes && el("span", "server", `${this.#lanes[lane]} `), marked(row.title)),
      el(
        "span",
        "texts",
        row.text !== undefined && el("span", "detail", marked(row.text)),
        row.outcome !== undefined && el("span", "outcome", "→ ", marked(row.outcome)),
      ),
      openCalls > 0 &&
        Object.assign(el("span", "alongside", `+${openCalls}`), { title: `${count(openCalls, "other call")} open` }),
      row.duration !== undefined && [el("span", "time", row.duration), this.#drawBar(row)],
    );
  }

  /** The lines of the lanes up to a row's own, from which its text runs on to the right. @param {number} own */
  #drawLanes(own) {
    const lines = [];
    for (let lane = 0; lane <= own; lane++) lines.push(el("span", `lane ${laneColour(lane)}`));
    return el("span", "lane-lines", lines);
  }

  /** @param {Pick<Row, "overlap">} row */
  #drawTracks({ overlap }) {
    const tracks = [];
    for (let track = 0; track < this.#tracks; track++) {
      const isPassing = ((overlap?.passing ?? 0) >> track) % 2 === 1;
      if (overlap?.track === track) tracks.push(el("span", "begins"));
      else tracks.push(el("span", isPassing ? "passes" : ""));
    }
    return el("span", "tracks", tracks);
  }

  /** The root keeps short calls in sight beside a long one. @param {Row} row */
  #drawBar(row) {
    const bar = el("div", "");
    bar.style.width = `${100 * Math.sqrt(Math.min(1, (row.ms ?? 0) / this.#longestMs))}%`;
    return el("div", "meter", bar);
  }
}
