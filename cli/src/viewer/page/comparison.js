// Two sessions, or two conversations, side by side.

const DIFFERENCES_AT_FIRST = 50;
const SIDES = /** @type {const} */ (["a", "b"]);

/** `#/diff/A/B`. @param {Address} address */
async function comparisonView({ parts, query }) {
  const [, a = "", b = ""] = parts;
  const comparison = await ask("/api/diff", {
    a,
    b,
    conversation: query.has("conversation"),
    ignore: query.getAll("ignore"),
  });
  return new ComparisonView(comparison, { a, b }, query);
}

/** @implements {View} */
class ComparisonView {
  /** @type {number[]} The positions of the pairs in the list. */
  #shown = [];
  #pane = pane("Differences");
  #memory = new PaneMemory();
  #comparison;
  #names;
  #position;
  #onlyDiffering;
  #widened;
  #minimap;

  /** @param {Comparison} comparison @param {{a: string, b: string}} names @param {URLSearchParams} query */
  constructor(comparison, names, query) {
    this.#comparison = comparison;
    this.#names = names;
    this.#position = firstPosition(comparison, query);
    this.title = `Compare ${names.a} and ${names.b}`;

    this.list = new LongList(
      "Aligned calls",
      (index) => pairRow(this.#pairAt(index)),
      (index) => this.#showPair(this.#shown[index]),
    );
    this.#minimap = new Minimap(this.list);
    this.#widened = checkbox("Whole conversations", query.has("conversation"), () =>
      addressBar.go(this.#address({ pair: 0 })),
    );
    this.#onlyDiffering = checkbox("Only differences", query.has("differing"), () => this.#filterPairs());

    const differs = (/** @type {number} */ index) => this.#pairAt(index).kind !== "same";
    /** @type {Key[]} */
    this.keys = [
      { key: "j", does: "next pair, as ↓ in the list", run: () => this.list.choose(this.list.chosen + 1) },
      { key: "k", does: "previous pair", run: () => this.list.choose(this.list.chosen - 1) },
      { key: "e", does: "next difference", run: () => this.list.seek(1, differs) },
      { key: "E", does: "previous difference", run: () => this.list.seek(-1, differs) },
    ];

    const toolbar = el(
      "header",
      "bar",
      el("h1", "grow", verdictOf(comparison)),
      this.#widened.element,
      this.#onlyDiffering.element,
      button("Next difference", () => this.list.seek(1, differs), "Next difference (e)"),
      button("Swap sides", () => addressBar.go(this.#address({ a: names.b, b: names.a }))),
      copyButton("Copy command", comparison.command),
    );
    const sides = el("div", "sides", sideHeading("A", comparison.sessions_a), sideHeading("B", comparison.sessions_b));
    const listColumn = el("div", "column", sides, el("div", "with-map", this.list.element, this.#minimap.element));
    const split = new SplitPanes("comparison", [listColumn, this.#pane], [3, 2]);
    this.element = el("main", "", toolbar, this.#notices(), this.#rulesBar(), split.element);
  }

  shown() {
    this.list.element.focus({ preventScroll: true });
    this.#filterPairs();
  }

  /** @param {{a?: string, b?: string, rules?: string[], pair?: number, from?: number}} changes */
  #address({
    a = this.#names.a,
    b = this.#names.b,
    rules = this.#comparison.rules,
    pair = this.#position + 1,
    from = 0,
  }) {
    const conversation = this.#widened.input.checked;
    const differing = this.#onlyDiffering.input.checked;
    return address(["diff", a, b], { conversation, ignore: rules, pair, from, differing });
  }

  /** Compares again with other rules, and goes to the next difference that is left. @param {string[]} rules */
  #useRules(rules) {
    addressBar.go(this.#address({ rules: [...new Set(rules)], pair: 0, from: this.#position + 1 }));
  }

  /** @param {string} label @param {string[]} rules */
  #ignoreButton(label, rules) {
    const ignore = () => this.#useRules([...this.#comparison.rules, ...rules]);
    return button(label, ignore, rules.map((rule) => `--ignore ${rule}`).join(" "));
  }

  #notices() {
    const { not_compared, problems, unmatched_rules } = this.#comparison;
    const texts = [
      ...problems.map((problem) => `A session of either side may be missing: ${problem}`),
      ...not_compared.map((reason) => `Not compared in ${reason}`),
      ...unmatched_rules,
    ];
    return el(
      "div",
      "notices",
      texts.map((text) => warning(visibleText(text))),
    );
  }

  #rulesBar() {
    const { rules, suggested_ignore: suggested } = this.#comparison;
    const field = textField("Ignore", "", "Ignore a key, a path or a /REGEX/");
    field.onkeydown = async (event) => {
      const rule = field.value.trim();
      field.setCustomValidity("");
      if (event.key !== "Enter" || !rule) return;
      try {
        await ask("/page/check-rules", { ignore: rule });
        this.#useRules([...rules, rule]);
      } catch (error) {
        field.setCustomValidity(messageOf(error));
        field.reportValidity();
      }
    };
    const removeButton = (/** @type {string} */ rule) => {
      const remove = button(`${rule} ×`, () => this.#useRules(rules.filter((other) => other !== rule)));
      return Object.assign(remove, { className: "rule", ariaLabel: `Stop ignoring ${rule}` });
    };
    return el(
      "div",
      "bar rules",
      field,
      rules.map(removeButton),
      suggested.length > 0 && el("span", "faint", "These look like times or random ids:"),
      suggested.map((rule) => this.#ignoreButton(`Ignore ${rule}`, [rule])),
      suggested.length > 1 && this.#ignoreButton(`Ignore all ${suggested.length}`, suggested),
    );
  }

  /** @param {number} index */
  #pairAt(index) {
    return this.#comparison.pairs[this.#shown[index]];
  }

  #filterPairs() {
    const { pairs } = this.#comparison;
    const onlyDiffering = this.#onlyDiffering.input.checked;
    this.#shown = [...pairs.keys()].filter((position) => !onlyDiffering || pairs[position].kind !== "same");
    this.list.setLength(this.#shown.length);
    this.#minimap.draw({
      failed: (index) => SIDES.some((side) => this.#pairAt(index)[side]?.failed),
      hit: (index) => this.#pairAt(index).kind !== "same",
    });

    if (this.#shown.length === 0) {
      this.list.show(-1);
      refill(this.#pane, el("p", "faint", "No pair of calls to show."));
      addressBar.rewrite(this.#address({}));
      return;
    }
    const index = this.#shown.findIndex((position) => position >= this.#position);
    this.list.choose(index >= 0 ? index : this.#shown.length - 1);
  }

  /** @param {number} position */
  #showPair(position) {
    this.#position = position;
    addressBar.rewrite(this.#address({}));
    const pair = this.#comparison.pairs[position];
    const isFirst = position === this.#comparison.first;

    this.#memory = new PaneMemory();
    const differences = growingList(pair.places, (place, index) => this.#difference(place, index), {
      memory: this.#memory,
      place: "differences",
      first: DIFFERENCES_AT_FIRST,
      noun: "difference",
    });
    refill(
      this.#pane,
      el("h1", "", isFirst && "First divergence: ", (pair.a ?? pair.b)?.title),
      el(
        "div",
        "faint",
        pair.server !== null && [visibleText(pair.server), " · "],
        pairVerdict(pair, this.#comparison.rules),
      ),
      SIDES.map((side) => callSummary(side.toUpperCase(), pair[side])),
      pair.places.length > 0 && [el("h2", "", el("del", "", "A"), " → ", el("ins", "", "B")), differences],
    );
    this.#pane.scrollTop = 0;
  }

  /** @param {DifferingPlace} place @param {number} index */
  #difference({ path, rule, key_rule, diff, a, b }, index) {
    /** @param {"del" | "ins"} tag @param {string | null | undefined} json */
    const side = (tag, json) =>
      typeof json === "string"
        ? el(tag, "", changedText(json, this.#memory, `${tag} ${index}`))
        : el("span", "faint", "(nothing)");
    return el(
      "div",
      "difference",
      el(
        "div",
        "tools",
        el("b", "mono grow", visibleText(path)),
        rule !== null && this.#ignoreButton("Ignore", [rule]),
        key_rule !== null && this.#ignoreButton(`Ignore every ${key_rule}`, [key_rule]),
      ),
      diff
        ? textDiff(diff, this.#memory, String(index))
        : el("pre", "text diff", side("del", a), " → ", side("ins", b)),
    );
  }
}

/** The `pair` that the address names, else the next difference `from` one, else the first. Both count from 1.
 * @param {Comparison} comparison @param {URLSearchParams} query */
function firstPosition({ pairs, first }, query) {
  const named = Number(query.get("pair")) - 1;
  if (pairs[named]) return named;
  const from = Number(query.get("from")) - 1;
  const next = pairs.findIndex((pair, position) => position >= from && pair.kind !== "same");
  return next >= 0 ? next : (first ?? 0);
}
