// The list of sessions.

/** @implements {View} */
class SessionsView extends FilteredView {
  title = "Sessions";
  /** @type {Listing | null} The one that is drawn. */
  #listing = null;
  /** @type {Map<string, {element: HTMLElement, json: string}>} */
  #rows = new Map();
  #timer = 0;
  #search;
  #service;
  #withIdle;
  #compare;
  #news;

  /** @param {URLSearchParams} query */
  constructor(query) {
    super("", query);
    const hint = "Paste an id or a link, or search by goal, tool or user";
    this.#search = Object.assign(textField("Search the sessions", this.query.search ?? "", hint), {
      className: "grow",
    });
    this.#search.oninput = () => {
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.#searchAndOpen({ onlyTrace: true }), TYPING_PAUSE_MS);
    };
    this.#search.onkeydown = (event) => {
      if (event.key === "Enter") this.#searchAndOpen({ onlyTrace: false });
      if (event.key === "ArrowDown") this.area.querySelector("a")?.focus();
    };

    this.#service = dropdown("Service", () => this.change({ service: this.#service.value }));
    this.#withIdle = this.toggle("all", "Without a call");
    this.#compare = button("Compare two", () => addressBar.go(address(["diff", ...this.#ticked()])));
    this.#compare.disabled = this.#ticked().length !== 2;
    this.#news = Object.assign(
      button("", () => this.load().catch(showTrouble)),
      { className: "news" },
    );
    const follow = followSwitch(Boolean(this.query.follow), (checked) => this.change({ follow: checked ? "1" : "" }));

    fill(this.bar, this.#search, this.#news, follow.element, this.#compare);
    const filters = el(
      "div",
      "bar",
      this.timeFields(),
      this.#service,
      this.field("user", "User", "an exact id"),
      this.field("metadata", "Metadata", "key=value"),
      this.toggle("errors", "Only with errors").element,
      this.#withIdle.element,
    );
    this.bar.after(filters);
    this.keys = [{ key: "/", does: "search", run: () => this.#search.select() }];
  }

  shown() {
    this.#search.focus();
  }

  /** @override */
  async fetch() {
    const listing = await this.#ask();
    return () => this.#draw(listing);
  }

  /** Unless the reader follows the list, no row changes its place. */
  async refresh() {
    const drawn = this.#listing;
    const asked = this.address();
    if (!drawn || this.area.querySelector(":scope > .bad")) return;
    const listing = await this.#ask();
    if (drawn !== this.#listing || asked !== this.address()) return;
    if (JSON.stringify(listing) === JSON.stringify(drawn)) return;
    if (this.query.follow || drawn.total === 0) return this.#draw(listing);

    for (const session of listing.sessions) this.#updateRow(session);
    const outline = (/** @type {Listing} */ one) =>
      JSON.stringify([one.total, one.problems, one.sessions.map((session) => session.id)]);
    const added = listing.total - drawn.total;
    const news = added > 0 ? `Show ${count(added, "new session")}` : "Show the changed list";
    fill(this.#news, outline(listing) !== outline(drawn) && news);
  }

  /** @returns {Promise<Listing>} */
  #ask() {
    const { follow, a, b, ...filters } = this.query;
    return ask("/api/sessions", { ...filters, limit: ROWS_PER_PAGE }, parseExact);
  }

  /** A trace's id opens at once. Enter opens any reference, or else the first match.
   * @param {{onlyTrace: boolean}} options */
  async #searchAndOpen({ onlyTrace }) {
    clearTimeout(this.#timer);
    if (this.element.inert) return;
    const search = this.#search.value.trim();
    this.query = { ...this.query, offset: "", search };
    addressBar.rewrite(this.address());

    const isDrawn = await this.load().catch(showTrouble);
    const listing = this.#listing;
    if (!isDrawn || !listing || this.element.inert) return;
    if (listing.is_trace || (listing.is_reference && !onlyTrace)) {
      addressBar.go(address(["session", search]));
    } else if (!onlyTrace && listing.sessions.length > 0) {
      addressBar.go(address(["session", listing.sessions[0].id]));
    }
  }

  /** @param {Listing} listing */
  #draw(listing) {
    this.#listing = listing;
    this.#rows.clear();
    fill(this.#news);
    setChoices(this.#service, "All services", listing.services, this.query.service ?? "");
    const idle = listing.without_calls;
    fill(this.#withIdle.text, idle > 0 ? `Also the ${digits(idle)} without a call` : "Also those without a call");

    const headings = [
      el("th", "tick"),
      el("th", "id", "Session"),
      el("th", "started", "Started (UTC)"),
      el("th", "service", "Service"),
      el("th", "status", "Status"),
      el("th", "number wide-only", "Duration"),
      el("th", "number", "Calls"),
      el("th", "number", "Errors"),
      el("th", "id wide-only", "Conversation"),
      el("th", "wide-only", "Goal, user, metadata or tools"),
    ];
    const rows = listing.sessions.map((session) => this.#newRow(session));
    const links = listing.from_elsewhere.map((id) => [" ", link(visibleText(id), address(["session", id]))]);
    refill(
      this.area,
      problemNotices(listing.problems),
      links.length > 0 && warning("Opened from the command line, and not listed here:", links),
      listing.total === 0 && el("p", "empty faint", this.#nothingText(listing)),
      listing.total > 0 && [table("sessions", headings, rows), this.pager(listing.total, "session")],
    );
  }

  /** @param {Listing} listing */
  #nothingText(listing) {
    if (listing.services.length === 0) {
      return `No session is in ${listing.dir} yet.\nAdd the layer to a server, or start any server as: mcp-trace run -- COMMAND`;
    }
    if (listing.without_calls > 0) return `No session with a call in ${listing.dir} matches. Some without one do.`;
    return `No session in ${listing.dir} matches. It has sessions of: ${listing.services.join(", ")}`;
  }

  /** @param {Summary} session */
  #newRow(session) {
    const element = el("tr", "", this.#cells(session));
    this.#rows.set(session.id, { element, json: JSON.stringify(session) });
    return element;
  }

  /** @param {Summary} session */
  #updateRow(session) {
    const row = this.#rows.get(session.id);
    const json = JSON.stringify(session);
    if (!row || row.json === json) return;
    row.json = json;
    refill(row.element, this.#cells(session));
  }

  /** @param {Summary} session */
  #cells(session) {
    const { words, shared_conversation: shared } = session;
    const about = aboutSession(session);
    const loss = words.loss !== null && Object.assign(badge("incomplete"), { title: words.loss });
    const open = link(visibleText(session.id), address(["session", session.id]));
    return [
      el("td", "tick", this.#tickBox(session.id)),
      el("td", "mono", named(`open ${session.id}`, open)),
      el("td", "started", words.started),
      Object.assign(el("td", "", visibleText(session.service)), { title: session.service }),
      el("td", "", badge(words.status), " ", loss),
      el("td", "number wide-only", words.duration),
      el("td", "number", digits(session.calls)),
      el("td", `number ${session.errors > 0 ? "failed" : "faint"}`, digits(session.errors)),
      el("td", "mono wide-only", shared !== null && link(visibleText(shared), address(["conversation", session.id]))),
      Object.assign(el("td", "faint wide-only", visibleText(about)), { title: about }),
    ];
  }

  /** The one or two sessions that are ticked for a comparison. */
  #ticked() {
    return [this.query.a, this.query.b].filter(Boolean);
  }

  /** A third tick takes the place of the first. @param {string} id */
  #tickBox(id) {
    const box = Object.assign(el("input", ""), { type: "checkbox", ariaLabel: `Compare ${id}`, value: id });
    box.checked = this.#ticked().includes(id);
    box.onchange = () => {
      const others = this.#ticked().filter((other) => other !== id);
      const [a = "", b = ""] = box.checked ? [...others.slice(-1), id] : others;
      this.query = { ...this.query, a, b };
      addressBar.rewrite(this.address());
      for (const other of this.area.querySelectorAll("input")) other.checked = [a, b].includes(other.value);
      this.#compare.disabled = b === "";
    };
    return named(`tick ${id}`, box);
  }
}

/** @param {Summary} session */
function aboutSession(session) {
  const { replay_of, ...metadata } = session.metadata;
  const facts = [
    replay_of && `replay of ${replay_of}`,
    ...session.recordings.map((recording) => recording.goal),
    session.user,
    fieldsText(metadata).trim(),
  ];
  return facts.filter(Boolean).join(" · ") || Object.keys(session.tools).join(", ");
}
