// What stands above a timeline: its figures, the ways on from it, and its warnings.

/** @param {Timeline} timeline @param {Row | undefined} row The chosen one. @returns {Child} */
function timelineHeading(timeline, row) {
  const { title, status, id, facts, goals } = timeline.heading;
  return [
    el("h1", "", visibleText(title)),
    badge(status),
    el("span", "mono", visibleText(id)),
    !isExported && timelineLinks(timeline, row),
    el(
      "div",
      "facts faint",
      visibleText(facts.join(" · ")),
      goals.map((goal) => [" · ", el("em", "", visibleText(goal))]),
    ),
  ];
}

/** @param {Timeline} timeline @param {Row | undefined} row @returns {Child} */
function timelineLinks(timeline, row) {
  const session = row ? sessionOf(timeline, row) : timeline.sessions[0];
  const here = row ? [session.id, row.place] : [session.id];
  if (timeline.is_conversation) {
    return named("other", link(["Only ", visibleText(session.label)], address(["session", ...here])));
  }

  const original = timeline.heading.replay_of;
  return [
    named("other", link("Its conversation", address(["conversation", ...here]))),
    typeof original === "string" &&
      el(
        "span",
        "",
        "Replay of ",
        named("original", link(visibleText(original), address(["session", original]))),
        " · ",
        named("compare", link("compare", address(["diff", original, session.id]))),
      ),
  ];
}

/** @param {Notice} notice @param {(position: number) => void} goTo */
function timelineNotice({ is_death, text, stderr, row }, goTo) {
  if (!is_death) return warning(visibleText(text));
  return failure(
    visibleText(text),
    " ",
    row !== null && button("Show that call", () => goTo(row)),
    stderr.length > 0 && el("pre", "", visibleText(stderr.map((line) => `stderr: ${line}`).join("\n"))),
  );
}
