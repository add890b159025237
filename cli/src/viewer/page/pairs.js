// The words and the rows of a comparison.

/** @type {Record<string, string>} */
const PAIR_SIGNS = { same: "", changed: "~", only_a: "−", only_b: "+" };

/** What was not stored cannot be said to be the same. @param {Comparison} comparison */
function verdictOf({ differing, not_compared, problems, pairs, rules }) {
  if (differing > 0) return count(differing, "differing call");
  if (not_compared.length + problems.length > 0) return "Cannot tell: not all of the two could be compared";
  if (pairs.length === 0) return "Neither has a call to compare";
  return rules.length > 0 ? "No difference, but for what is ignored" : "No difference";
}

/** @param {Pair} pair @param {string[]} rules */
function pairVerdict({ kind, a, b, places }, rules) {
  if (kind === "only_a") return "Only in A";
  if (kind === "only_b") return "Only in B";
  const verdict = kind === "changed" ? count(places.length, "difference") : "The same in both";
  if (a?.lacks_content || b?.lacks_content) {
    const unchecked = "Not all of the content was stored, so it could not be compared.";
    return kind === "changed" ? `${verdict}. ${unchecked}` : unchecked;
  }

  const exceptions = [];
  if (a?.is_masked || b?.is_masked) exceptions.push("masked");
  if (rules.length > 0) exceptions.push("ignored");
  return exceptions.length > 0 ? `${verdict}, but for what is ${exceptions.join(" or ")}` : verdict;
}

/** @param {string} side @param {ComparedSession[]} sessions */
function sideHeading(side, sessions) {
  const hasDied = (/** @type {string} */ status) => status === "killed" || status.startsWith("crashed");
  const deadFirst = sessions.toSorted((a, b) => Number(hasDied(b.status)) - Number(hasDied(a.status)));
  const lines = deadFirst.map(({ id, label, status, ending }) => {
    return el(
      "div",
      "",
      link(visibleText(`${label} ${id}`), address(["session", id])),
      " ",
      badge(status),
      hasDied(status) && el("div", "failed", visibleText(ending)),
    );
  });
  return el("div", "side", el("b", "", side), el("div", "", lines));
}

/** @param {Pair} pair */
function pairRow(pair) {
  const half = (/** @type {ComparedCall | null} */ call) => {
    if (!call) return el("div", "half");
    return el(
      "div",
      `half ${call.status} ${call.failed ? "failed" : ""}`,
      el("span", "step", String(call.step)),
      call.failed && el("span", "sign", call.status === "fatal" ? "died" : "✗"),
      el("span", "title", pair.server !== null && el("span", "faint", visibleText(pair.server), " "), call.title),
      el("span", "detail", call.text),
    );
  };
  return el("div", `row call ${pair.kind}`, half(pair.a), el("span", "verdict", PAIR_SIGNS[pair.kind]), half(pair.b));
}

/** @param {string} side @param {ComparedCall | null} call */
function callSummary(side, call) {
  if (!call) return null;
  return el(
    "div",
    "compared-call",
    link(`Open step ${call.step} of ${side}`, address(["session", call.session, call.step])),
    " ",
    badge(call.status),
    el("div", call.failed ? "mono failed" : "mono faint", `${call.text} → ${call.outcome}`),
  );
}
