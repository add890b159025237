// One session, and two side by side.

/** @param {Summary} summary @returns {Child[]} */
function sessionHeading(summary) {
  const original = summary.metadata.replay_of;
  const facts = [
    `${moment(summary.started)} UTC`,
    duration(summary.duration_ms),
    count(summary.calls, "call"),
    count(summary.errors, "error"),
    summary.user,
    summary.client,
  ];
  return [
    el("h1", "", summary.service),
    badge(summary.status),
    el("span", "mono", summary.id),
    el("span", "faint", facts.filter(Boolean).join(" · ")),
    ...summary.recordings.slice(0, 3).map((recording) => el("em", "", recording.goal)),
    typeof original === "string" &&
      !embedded &&
      el(
        "span",
        "",
        "Replay of ",
        link(original, place("session", original)),
        " · ",
        link("compare", place("diff", original, summary.id)),
      ),
  ];
}

/** @param {Line} line @param {number} longest */
function timelineRow([step, kind, title, detail, status, , ms, depth], longest) {
  const bar = el("div", "");
  bar.style.width = `${100 * Math.sqrt((ms ?? 0) / longest)}%`;
  return el(
    "div",
    `row ${kind} ${status} ${depth > 0 ? "inner" : ""}`,
    el("span", "step", String(step)),
    el("span", "title", title),
    el("span", "detail", status === "fatal" ? "— the server died during this call" : detail),
    ms !== null && el("span", "time", duration(ms)),
    ms !== null && el("div", "track", bar),
  );
}

/** @param {string} session @param {number} step @returns {Promise<Detail>} */
async function loadDetail(session, step) {
  if (!embedded) return api("step", { ref: session, step: String(step) });
  const detail = embedded.steps.details[step];
  return { ...detail, state: { ...detail.state, values: embedded.steps.states[detail.state.values] } };
}

/** @param {string} reference @param {number} wanted @returns {Promise<View>} */
async function sessionView(reference, wanted) {
  /** @type {Outline} */
  let outline = embedded?.outline ?? (await api("session", { ref: reference }));
  const id = outline.summary.id;
  const [heading, notices, stepArea, stateArea] = [
    el("div", "bar"),
    el("div", ""),
    el("div", "scroll pad"),
    el("div", "scroll pad"),
  ];
  const scrubber = Object.assign(el("input", "grow"), { type: "range", min: "0", ariaLabel: "Step" });
  let longest = 1;

  // One request at a time: while a key is held down, only the step that it has come to matters.
  let isLoading = false;
  const showChosen = async () => {
    scrubber.value = String(list.chosen());
    if (isLoading) return;
    isLoading = true;
    const step = outline.lines[list.chosen()][0];
    try {
      const detail = await loadDetail(id, step);
      fill(stepArea, ...stepPane(id, detail));
      fill(stateArea, ...statePane(detail.state));
      if (stepArea.isConnected) history.replaceState(null, "", place("session", id, step));
    } catch (error) {
      fill(stepArea, el("p", "notice bad", String(error)));
    }
    isLoading = false;
    if (step !== outline.lines[list.chosen()][0]) await showChosen();
  };
  const list = longList(
    "Timeline",
    () => outline.lines.length,
    (index) => timelineRow(outline.lines[index], longest),
    showChosen,
  );
  const indexOf = (/** @type {number | null} */ step) =>
    outline.lines.findIndex((line) => line[0] === step || (line[8] === step && step !== null));
  const needsLook = (/** @type {number} */ index) => ["error", "fatal", "unfinished"].includes(outline.lines[index][4]);
  scrubber.oninput = () => list.choose(Number(scrubber.value));

  const draw = () => {
    const fatal = outline.lines.find((line) => line[4] === "fatal");
    longest = outline.lines.reduce((most, line) => Math.max(most, line[6] ?? 0), 0.001);
    scrubber.max = String(outline.lines.length - 1);
    fill(heading, ...sessionHeading(outline.summary));
    fill(
      notices,
      fatal &&
        el(
          "div",
          "notice bad",
          `The server died during step ${fatal[0]}, ${fatal[2]}: ${outline.summary.end_reason}. `,
          button("Show that call", () => list.choose(indexOf(fatal[0]))),
        ),
      ...outline.reasons.map((reason) => el("div", "notice", `Incomplete: ${reason}`)),
    );
  };
  draw();
  const help = el(
    "span",
    "faint",
    el("kbd", "", "↑"),
    " ",
    el("kbd", "", "↓"),
    " step  ",
    el("kbd", "", "e"),
    " error  ",
    el("kbd", "", "m"),
    " marker",
  );
  const nextError = () => list.seek(1, needsLook);
  return {
    element: el(
      "main",
      "",
      heading,
      notices,
      el("div", "bar", scrubber, button("Next error", nextError), help),
      el("div", "panes", list.element, stepArea, stateArea),
    ),
    keys: {
      ...list.keys,
      e: nextError,
      E: () => list.seek(-1, needsLook),
      m: () => list.seek(1, (index) => outline.lines[index][1] === "marker"),
    },
    shown() {
      list.element.focus();
      list.choose(indexOf(wanted || outline.focus));
    },
    async refresh() {
      if (embedded || outline.summary.status !== "active") return;
      const [wasAtEnd, wasPending] = [
        list.chosen() === outline.lines.length - 1,
        outline.lines[list.chosen()]?.[4] === "pending",
      ];
      outline = await api("session", { ref: id });
      draw();
      if (wasAtEnd && list.chosen() < outline.lines.length - 1) list.choose(outline.lines.length);
      else if (wasPending) list.choose(list.chosen());
      else list.draw();
    },
  };
}

/** @param {string} a @param {string} b @returns {Promise<View>} */
async function diffView(a, b) {
  /** @type {Comparison} */
  const comparison = await api("diff", { a, b });
  const { pairs, first, differing } = comparison;
  const area = el("div", "scroll pad");
  const half = (/** @type {Side} */ side) =>
    el(
      "div",
      "half",
      side && el("span", "step", String(side.step)),
      side && el("span", "title", side.title),
      side && el("span", "detail", side.detail),
    );
  /** @type {Record<string, string>} */
  const verdicts = { same: "The same in both", changed: "Changed", only_a: "Only in A", only_b: "Only in B" };
  /** @param {number} index */
  const show = (index) => {
    const pair = pairs[index];
    const open = (/** @type {"a" | "b"} */ side) =>
      pair[side] &&
      link(
        `Open step ${pair[side].step} of ${side.toUpperCase()}`,
        place("session", comparison[side].id, pair[side].step),
      );
    fill(
      area,
      el("h1", "", `${index === first ? "First divergence: " : ""}${(pair.a ?? pair.b)?.title}`),
      el("div", "faint", verdicts[pair.kind]),
      el("div", "tools", open("a"), pair.a && pair.b && el("span", "faint", "·"), open("b")),
      pair.differences.length > 0 && el("h2", "", "A → B"),
      ...pair.differences.map((line) => el("div", "change", line)),
    );
  };
  const list = longList(
    "Aligned calls",
    () => pairs.length,
    (index) => el("div", `row call ${pairs[index].kind}`, half(pairs[index].a), half(pairs[index].b)),
    show,
  );
  const next = () => list.seek(1, (index) => pairs[index].kind !== "same");
  const name = (/** @type {"a" | "b"} */ side) =>
    el(
      "span",
      "",
      `${side.toUpperCase()} `,
      link(`${comparison[side].service} ${comparison[side].id}`, place("session", comparison[side].id)),
    );
  const verdict = el("h1", "", differing === 0 ? "No difference" : count(differing, "differing call"));
  return {
    element: el(
      "main",
      "",
      el(
        "div",
        "bar",
        verdict,
        name("a"),
        name("b"),
        el("span", "grow"),
        button("Next difference", next),
        el("kbd", "", "e"),
      ),
      el("div", "panes two", list.element, area),
    ),
    keys: { ...list.keys, e: next },
    shown() {
      list.element.focus();
      list.choose(first ?? 0);
    },
  };
}
