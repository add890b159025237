// One step: its messages, its logs and spans, and the state once it is over.

/** @param {string} label @param {string} text */
function copyButton(label, text) {
  const element = button(label, async () => {
    const copied = await navigator.clipboard?.writeText(text).then(
      () => true,
      () => false,
    );
    if (!copied) prompt(label, text);
    element.textContent = "Copied";
    setTimeout(() => fill(element, label), 1200);
  });
  return Object.assign(element, { title: text });
}

/** @param {string} title @param {Message | null} message @param {string | null} download */
function messageSection(title, message, download) {
  if (!message) return null;
  const { params, result, error } = members(message.value);
  const { content, contents } = members(result);
  const items = [content, contents]
    .filter((list) => Array.isArray(list))
    .flat()
    .slice(0, 50)
    .map(contentItem)
    .filter(Boolean);
  const essence = error ?? members(params).arguments ?? params ?? result ?? message.value;
  const whole = Object.assign(link("Download it whole", download ?? ""), { download: `${title.toLowerCase()}.json` });
  return el(
    "section",
    "",
    el("h2", "", `${title} · ${message.size}`),
    message.shortened && el("p", "notice", "This is too large to show in full. ", download !== null && whole),
    message.text !== null && el("pre", "text", longText(message.text)),
    message.text === null && message.value === null && el("p", "faint", "Its content was not recorded."),
    ...items,
    items.length === 0 && essence !== null && jsonBlock(essence, 2),
    essence !== message.value && el("div", "json faint", jsonTree("whole message", message.value, 0)),
  );
}

/** @param {Record<string, Json>} fields */
function fieldText(fields) {
  const text = Object.entries(fields).map(
    ([key, value]) => ` ${key}=${typeof value === "string" ? value : JSON.stringify(value)}`,
  );
  return el("span", "faint", text.join(""));
}

/** @param {Log[]} logs @param {InnerSpan[]} spans @returns {HTMLElement[]} */
function logLines(logs, spans) {
  const levels = ["WARN", "ERROR", "PANIC"];
  const line = (/** @type {Log} */ log) =>
    el(
      "div",
      `log ${levels.find((level) => level === log.level) ?? ""}`,
      el("b", "", `${log.level ?? "EVENT"} `),
      log.message,
      fieldText(log.fields),
    );
  const span = (/** @type {InnerSpan} */ inner) =>
    el(
      "div",
      "log",
      el("b", "", "SPAN "),
      inner.name,
      fieldText(inner.fields),
      ` ${duration(inner.duration_ms) || inner.status}`,
      el("div", "nested", ...logLines(inner.logs, inner.spans)),
    );
  return [...spans.slice(0, 200).map(span), ...logs.map(line)];
}

/** @param {string} session @param {Detail} detail @returns {Child[]} */
function stepPane(session, detail) {
  const download = (/** @type {string} */ part) =>
    embedded ? null : apiUrl("payload", { ref: session, step: String(detail.step), part });
  const inside = logLines(detail.logs, detail.spans);
  return [
    el("h1", "", `${detail.step} · ${detail.title} `, badge(detail.status)),
    el(
      "div",
      "faint",
      `${detail.time.slice(0, 23).replace("T", " ")} UTC`,
      detail.duration !== null && ` · ${detail.duration}`,
    ),
    el("div", "tools", copyButton("Copy trace id", detail.trace_id), copyButton("Copy replay command", detail.replay)),
    detail.status === "fatal" && el("p", "notice bad", "The server died during this call, and never answered it."),
    detail.error !== null && el("p", "notice bad", detail.error),
    detail.flags.length > 0 && el("p", "notice", `Not as it was on the wire: ${detail.flags.join(", ")}`),
    messageSection("Request", detail.request, download("request")),
    messageSection("Response", detail.response, download("response")),
    messageSection("Data", detail.data, null),
    inside.length > 0 && el("section", "", el("h2", "", "Spans and logs"), ...inside),
    detail.nearby_logs.length > 0 &&
      el(
        "section",
        "",
        el("h2", "", "Logged outside any call, before the next step"),
        ...logLines(detail.nearby_logs, []),
      ),
  ];
}

/** @param {StateView} state @returns {Child[]} */
function statePane({ values, unknown, changes }) {
  const isEmpty = Object.keys(values).length === 0;
  const paths = changes.map((change) => (change.removed ? change.path.slice(0, -1) : change.path));
  return [
    el("h1", "", "State"),
    el(
      "div",
      "faint",
      isEmpty
        ? "None has been recorded up to here."
        : changes.length > 0
          ? "After this step, which changed:"
          : "This step did not change it.",
    ),
    ...unknown.map((name) => el("p", "notice", `${name} is not known here: a change was lost or not recorded.`)),
    ...changes.slice(0, 12).map((change) => el("div", "change", change.text)),
    !isEmpty && el("section", "", el("h2", "", "Whole state"), jsonBlock(values, 2, paths)),
  ];
}
