// The calls behind a figure of the tools.

/** @implements {View} */
class CallsView extends FilteredView {
  /** @param {URLSearchParams} query */
  constructor(query) {
    super("calls", query);
    this.title = this.query.tool ? `Calls of ${this.query.tool}` : "Calls";
    const order = dropdown("Order", () => this.change({ order: order.value }));
    setChoices(order, "latest", ["slowest", "largest"], this.query.order ?? "");
    fill(this.bar, callFilters(this), this.toggle("errors", "Only errors").element, order);
  }

  /** @override */
  async fetch() {
    /** @type {CallPage} */
    const page = await ask("/page/calls", { ...this.query, limit: ROWS_PER_PAGE });
    return () => this.#draw(page);
  }

  /** @param {CallPage} page */
  #draw({ total, calls, problems, min_duration }) {
    const headings = [
      el("th", "started", "Started (UTC)"),
      el("th", "tool", "Tool"),
      el("th", "wide-only", "Arguments"),
      el("th", "", "Outcome"),
      el("th", "number", "Time"),
      el("th", "number wide-only", "Bytes"),
    ];
    const showAll = button("Show the others too", () => this.change({ min_ms: "" }));
    refill(
      this.area,
      problemNotices(problems),
      min_duration !== null && el("div", "pager", `Only the calls that took ${min_duration} or longer.`, showAll),
      total === 0 && el("p", "empty faint", "No call passes these filters."),
      total > 0 && [table("calls", headings, calls.map(callRow)), this.pager(total, "call")],
    );
  }
}

/** @param {Call} call */
function callRow(call) {
  return el(
    "tr",
    "",
    el("td", "started", link(call.time, address(["session", call.session, call.span]))),
    Object.assign(el("td", "", el("b", "", call.tool), " ", el("span", "faint", visibleText(call.service ?? ""))), {
      title: `${call.tool} of ${call.service}`,
    }),
    el("td", "mono faint wide-only", call.arguments),
    el("td", call.status === "ok" ? "mono faint" : "mono failed", call.outcome),
    el("td", "number", call.duration ?? "-"),
    el("td", "number wide-only", call.size),
  );
}
