// One step: its messages, its logs and its spans.

const LOG_LINES_AT_FIRST = 1000;

/**
 * @typedef {object} StepActions
 * @property {string | null} server Whose step it is, in a conversation.
 * @property {(part: string) => string | null} downloadUrl
 * @property {() => void} showWhole Loads the step again with nothing left out.
 * @property {(step: number) => void} goToStep In the same session.
 * @property {(path: string) => void} pin
 */

/** Whether the server has left any of a step out. @param {Detail} detail */
function isShortened(detail) {
  const messages = [detail.request, detail.response, detail.data];
  return messages.some((message) => message?.shortened) || detail.earlier_logs + detail.earlier_nearby_logs > 0;
}

/** @param {Detail} detail @param {Row} row @param {PaneMemory} memory @param {StepActions} actions @returns {Child} */
function stepContent(detail, row, memory, actions) {
  const { showWhole } = actions;
  const { call } = detail;
  const section = (/** @type {string} */ title, /** @type {Message | null} */ message) => {
    const download = title === "Data" ? null : actions.downloadUrl(title.toLowerCase());
    return messageSection(title, message, memory, { download, showWhole });
  };
  /** @param {number} earlier */
  const earlierLines = (earlier) =>
    earlier > 0 && el("div", "more", button(`Show ${count(earlier, "earlier line")}`, showWhole));
  const openCalls = row.overlap?.open_calls ?? 0;

  return [
    el(
      "h1",
      "",
      detail.step !== null && `${detail.step} · `,
      markedText(detail.title, memory.wanted),
      " ",
      badge(detail.status),
    ),
    el(
      "div",
      "faint",
      actions.server !== null && [visibleText(actions.server), " · "],
      `${detail.time.slice(0, 23).replace("T", " ")} UTC`,
      detail.duration !== null && ` · ${detail.duration}`,
      openCalls > 0 && ` · began with ${count(openCalls, "other call")} open`,
    ),
    el(
      "div",
      "tools",
      copyButton("Copy trace id", detail.trace_id),
      detail.replay !== null && copyButton("Copy replay command", detail.replay),
    ),
    detail.death !== null && failure(detail.death),
    detail.error !== null && failure(longText(detail.error, memory, "error")),
    detail.flags.length > 0 && warning(`Not as it was on the wire: ${detail.flags.join(", ")}`),
    detail.is_pairing_guessed && warning("Another open request had the same id, so the response may be that one's."),
    call !== null && [
      el("h2", "", "Inside the call"),
      el("p", "mono", el("b", "", call.title), ` ${call.text} → ${call.outcome}`),
      button(`Go to step ${call.step}`, () => actions.goToStep(call.step)),
    ],
    section("Request", detail.request),
    section("Response", detail.response),
    section("Data", detail.data),
    detail.logs.length + detail.spans.length > 0 && [
      el("h2", "", "Spans and logs"),
      earlierLines(detail.earlier_logs),
      activityLines(detail, memory, "logs"),
    ],
    detail.nearby_logs.length > 0 && [
      el("h2", "", "Logged outside any call, before the next step"),
      earlierLines(detail.earlier_nearby_logs),
      activityLines({ logs: detail.nearby_logs, spans: [] }, memory, "nearby logs"),
    ],
  ];
}

/** Log lines and spans in the order of their times.
 * @param {{logs: Log[], spans: InnerSpan[]}} activity @param {PaneMemory} memory @param {string} place
 * @returns {HTMLElement} */
function activityLines({ logs, spans }, memory, place) {
  const items = [...logs, ...spans].sort((a, b) => Number(a.time > b.time) - Number(a.time < b.time));
  /** @param {Log | InnerSpan} item @param {number} index */
  const draw = (item, index) => {
    const itemPlace = `${place} ${index}`;
    return "message" in item ? logLine(item, memory, itemPlace) : spanLines(item, memory, itemPlace);
  };
  return growingList(items, draw, {
    memory,
    place,
    first: LOG_LINES_AT_FIRST,
    noun: "line",
    isNotable: (item) => memory.wanted !== null && memory.hasHit(lineText(item)),
  });
}

/** @param {Log | InnerSpan} item */
function lineText(item) {
  return "message" in item ? item.message + fieldsText(item.fields) : JSON.stringify(item);
}

/** @param {Log} log @param {PaneMemory} memory @param {string} place */
function logLine(log, memory, place) {
  const level = String(log.level ?? "EVENT");
  const tone = { WARN: "warn", ERROR: "error", PANIC: "error" }[level];
  return el(
    "div",
    typeof tone === "string" ? `log ${tone}` : "log",
    el("b", "", markedText(level, memory.wanted), " "),
    longText(log.message, memory, place),
    el("span", "faint", longText(fieldsText(log.fields), memory, `${place} fields`)),
  );
}

/** @param {InnerSpan} span @param {PaneMemory} memory @param {string} place */
function spanLines(span, memory, place) {
  return el(
    "div",
    span.status === "error" ? "log error" : "log",
    el("b", "", "SPAN "),
    markedText(span.name, memory.wanted),
    el("span", "faint", longText(fieldsText(span.fields), memory, `${place} fields`)),
    ` ${span.duration ?? span.status}`,
    el("div", "nested", activityLines(span, memory, place)),
  );
}

/** @param {Record<string, Json>} fields */
function fieldsText(fields) {
  let text = "";
  for (const [key, value] of Object.entries(fields)) {
    text += ` ${key}=${typeof value === "string" ? value : JSON.stringify(value)}`;
  }
  return text;
}
