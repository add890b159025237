// What stands above a timeline: its figures, the ways on from it, and its warnings.

/** @param {Timeline} timeline @param {Row | undefined} row The chosen one.
 * @param {string} find What is being searched for. @returns {Child} */
function timelineHeading(timeline, row, find) {
  const { title, status, id, facts, goals } = timeline.heading;
  return [
    el("h1", "", visibleText(title)),
    badge(status),
    el("span", "mono", visibleText(id)),
    !isExported && timelineLinks(timeline, row, find),
    el(
      "div",
      "facts faint",
      visibleText(facts.join(" · ")),
      goals.map((goal) => [" · ", el("em", "", visibleText(goal))]),
    ),
  ];
}

/** @param {Timeline} timeline @param {Row | undefined} row @param {string} find @returns {Child} */
function timelineLinks(timeline, row, find) {
  const session = row ? sessionOf(timeline, row) : timeline.sessions[0];
  const here = row ? [session.id, row.place] : [session.id];
  if (timeline.is_conversation) {
    return link(["Only ", visibleText(session.label)], address(["session", ...here], { find }));
  }

  const original = timeline.heading.replay_of;
  return [
    link("Its conversation", address(["conversation", ...here], { find })),
    typeof original === "string" &&
      el(
        "span",
        "",
        "Replay of ",
        link(visibleText(original), address(["session", original])),
        " · ",
        link("compare", address(["diff", original, session.id])),
      ),
  ];
}

/** @param {Notice} notice @param {() => void} goToCall */
function timelineNotice({ is_death, text, stderr, row }, goToCall) {
  if (!is_death) return warning(visibleText(text));
  return failure(
    visibleText(text),
    " ",
    row !== null && button("Show that call", goToCall),
    stderr.length > 0 && el("pre", "", visibleText(stderr.map((line) => `stderr: ${line}`).join("\n"))),
  );
}
