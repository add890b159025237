// The figures of each tool. Each of them leads to its calls.

/** @type {{key: FigureKey, label: string, classes: string}[]} */
const TOOL_COLUMNS = [
  { key: "calls", label: "Calls", classes: "number" },
  { key: "error_rate", label: "Errors", classes: "number" },
  { key: "mean_ms", label: "Mean", classes: "number wide-only" },
  { key: "p50_ms", label: "p50", classes: "number wide-only" },
  { key: "p95_ms", label: "p95", classes: "number" },
  { key: "max_ms", label: "Max", classes: "number wide-only" },
  { key: "bytes", label: "Bytes", classes: "number" },
];
const FINDINGS_AT_FIRST = 5;

/** @implements {View} */
class ToolsView extends FilteredView {
  title = "Tools";
  #memory = new PaneMemory();
  /** @type {{asked: string, figures: ToolFigures} | null} Sorting and paging need no new answer. */
  #last = null;

  /** @param {Address} address */
  constructor({ parts, query }) {
    // Links of the first release have the hours in their path.
    if (parts[1]) query.set("since", `${parts[1]}h`);
    super("tools", query);
    fill(this.bar, callFilters(this));
  }

  /** @override */
  async fetch() {
    const { sort, rising, offset, ...filters } = this.query;
    const asked = queryText(filters);
    /** @type {ToolFigures} */
    const figures = asked === this.#last?.asked ? this.#last.figures : await ask("/api/tools", filters);
    return () => {
      this.#last = { asked, figures };
      this.#draw(figures);
    };
  }

  /** @param {ToolFigures} figures */
  #draw(figures) {
    const { tools, unusual } = figures.stats;
    const findings = growingList(unusual, (finding) => this.#finding(finding), {
      memory: this.#memory,
      place: "findings",
      first: FINDINGS_AT_FIRST,
      noun: "warning",
    });
    const headings = [
      el("th", "", "Tool"),
      TOOL_COLUMNS.map((column) => this.#sortingHeading(column)),
      el("th", "chart wide-only", "Calls and errors over time"),
      el("th", "chart wide-only", "Longest and mean time"),
    ].flat();
    const page = this.#sorted(tools).slice(this.offset, this.offset + ROWS_PER_PAGE);
    const rows = page.map((tool) => this.#row(tool, figures));
    const minute = (/** @type {string} */ time) => time.slice(0, 16).replace("T", " ");

    refill(
      this.area,
      problemNotices(figures.problems),
      el("div", "findings", findings, figures.more_loops !== null && warning(figures.more_loops)),
      tools.length === 0 && el("p", "empty faint", "No call passes these filters."),
      tools.length > 0 && [table("figures", headings, rows), this.pager(tools.length, "tool")],
      el(
        "p",
        "pager faint",
        visibleText(figures.totals),
        tools.length > 0 && ` The charts run from ${minute(figures.from)} to ${minute(figures.to)} UTC.`,
      ),
    );
  }

  get #sortKey() {
    return TOOL_COLUMNS.find((column) => column.key === this.query.sort)?.key ?? "calls";
  }

  /** @param {ToolStats[]} tools */
  #sorted(tools) {
    const key = this.#sortKey;
    const way = this.query.rising ? 1 : -1;
    // A tool with no such figure comes last either way.
    const last = way * Number.MAX_VALUE;
    return tools.toSorted((a, b) => way * ((a[key] ?? last) - (b[key] ?? last)));
  }

  /** @param {{key: FigureKey, label: string, classes: string}} column */
  #sortingHeading({ key, label, classes }) {
    const isSorted = key === this.#sortKey;
    const isFalling = isSorted && !this.query.rising;
    const sort = button(label, () => this.change({ sort: key, rising: isFalling ? "1" : "" }));
    const heading = el("th", classes, named(key, sort));
    if (isSorted) heading.ariaSort = isFalling ? "descending" : "ascending";
    return heading;
  }

  /** @param {{service: string, tool: string}} of @param {Times} times @param {Query} more */
  #callsAddress({ service, tool }, times, more = {}) {
    return address(["calls"], { service, tool, ...times, replays: this.query.replays, ...more });
  }

  /** @param {Finding} finding */
  #finding(finding) {
    const { session, step, times } = finding;
    const words = [el("b", "", visibleText(finding.tool)), ": ", visibleText(finding.text), " "];
    if (session !== null) {
      const label = ["Open step ", String(step), " of ", visibleText(session)];
      return warning(words, link(label, address(["session", session, step ?? ""])));
    }
    return warning(words, link("Show those calls", this.#callsAddress(finding, times ?? {}, { errors: true })));
  }

  /** @param {ToolStats} tool @param {ToolFigures} figures */
  #row(tool, figures) {
    const { words } = tool;
    const atLeast = (/** @type {number | null} */ ms) => ({ order: "slowest", min_ms: ms });
    /** @type {Record<FigureKey, {text: string | null, query: Query}>} */
    const cells = {
      calls: { text: digits(tool.calls), query: {} },
      error_rate: { text: `${digits(tool.errors)} · ${words.error_rate}`, query: { errors: true } },
      mean_ms: { text: words.mean_ms, query: { order: "slowest" } },
      p50_ms: { text: words.p50_ms, query: atLeast(tool.p50_ms) },
      p95_ms: { text: words.p95_ms, query: atLeast(tool.p95_ms) },
      max_ms: { text: words.max_ms, query: { order: "slowest" } },
      bytes: { text: words.bytes, query: { order: "largest" } },
    };

    const figureCells = TOOL_COLUMNS.map(({ key, classes }) => {
      const { text, query } = cells[key];
      const tone = key === "error_rate" && tool.errors > 0 ? "failed" : "";
      const content = text === null ? "-" : link(text, this.#callsAddress(tool, figures.times, query));
      return el("td", `${classes} ${tone}`, content);
    });
    const name = el("td", "", el("b", "", visibleText(tool.tool)), " ", el("span", "faint", visibleText(tool.service)));
    name.title = `${tool.tool} of ${tool.service}`;
    return el(
      "tr",
      "",
      name,
      figureCells,
      el("td", "wide-only", this.#chart(tool, figures, "calls")),
      el("td", "wide-only", this.#chart(tool, figures, "latency")),
    );
  }

  /** A bar for each period, with a part in another colour.
   * @param {ToolStats} tool @param {ToolFigures} figures @param {"calls" | "latency"} kind */
  #chart(tool, figures, kind) {
    const starts = tool.series.map((point) => Date.parse(point.time));
    const start = Math.min(Date.parse(figures.from), ...starts);
    const length = Math.max(Date.parse(figures.to), ...starts) + figures.period_ms - start;
    const bars = tool.series.map((point) => (kind === "calls" ? callsBar(point) : latencyBar(point)));
    const highest = Math.max(...bars.map((bar) => bar.whole));

    const links = bars.map(({ whole, part, title }, index) => {
      const inner = el("div", "");
      inner.style.height = `${whole > 0 ? (100 * part) / whole : 0}%`;
      const order = kind === "latency" && "slowest";
      const bar = link(inner, this.#callsAddress(tool, tool.series[index].times, { order }));
      bar.style.left = `${(100 * (starts[index] - start)) / length}%`;
      bar.style.width = `${(100 * figures.period_ms) / length}%`;
      bar.style.height = `max(2px, ${highest > 0 ? (100 * whole) / highest : 0}%)`;
      // By the keyboard, the fields for the times lead to the same calls.
      return Object.assign(bar, { title, tabIndex: -1 });
    });
    return el("div", `plot ${kind}`, links);
  }
}

/** @param {Point} point */
function callsBar({ calls, errors, words }) {
  return {
    whole: calls,
    part: errors,
    title: `From ${words.time}: ${count(calls, "call")}, ${count(errors, "error")}`,
  };
}

/** @param {Point} point */
function latencyBar({ max_ms, mean_ms, words }) {
  const times = max_ms === null ? "no call has ended" : `mean ${words.mean_ms}, at most ${words.max_ms}`;
  return { whole: max_ms ?? 0, part: mean_ms ?? 0, title: `From ${words.time}: ${times}` };
}

/** The filters that `stats` and `calls` share. @param {FilteredView} view */
function callFilters(view) {
  return [
    view.timeFields(),
    view.field("service", "Service"),
    view.field("tool", "Tool"),
    view.toggle("replays", "Also the calls of replays").element,
  ];
}
