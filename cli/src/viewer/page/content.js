// A message, and each kind of content in it, as what it is.

const CONTENT_ITEMS_AT_FIRST = 50;

/**
 * @param {string} title
 * @param {Message | null} message
 * @param {PaneMemory} memory
 * @param {{download: string | null, showWhole: () => void}} actions
 */
function messageSection(title, message, memory, { download, showWhole }) {
  if (!message) return null;
  const isStored = message.value !== null || message.text !== null;
  const file = `${title.toLowerCase()}.json`;
  const downloadLink = isStored && download !== null && Object.assign(link("download", download), { download: file });

  return el(
    "section",
    "",
    el("h2", "", title, el("span", "", ` · ${message.size} `), downloadLink),
    message.shortened && warning("This is large, and is shown shortened. ", button("Show all of it", showWhole)),
    !isStored && el("p", "faint", "Its content was not recorded."),
    message.text !== null && el("pre", "text", longText(message.text, memory, title)),
    message.value !== null && messageBody(message.value, memory, title),
  );
}

/** What a reader wants of a message, and then all of it, folded.
 * @param {Json} message @param {PaneMemory} memory @param {string} place @returns {Child} */
function messageBody(message, memory, place) {
  const tree = new JsonTree(memory, place);
  const { params, result, error, jsonrpc } = members(message);
  if (jsonrpc === undefined && place === "Data") {
    return typeof message === "string" ? textContent(message, memory, place) : tree.draw(message);
  }

  const { name, arguments: toolArguments } = members(params);
  const isCall = members(message).method === "tools/call" && name !== undefined;
  let essence;
  if (error !== undefined && error !== null) essence = tree.draw(error);
  else if (isCall && JSON.stringify(toolArguments ?? {}) === "{}") essence = el("p", "faint", "No arguments.");
  else if (isCall) essence = tree.draw(toolArguments);
  else if (params !== undefined || result !== undefined) essence = bodyParts(params ?? result ?? null, memory, place);
  else return tree.draw(message);
  return [essence, new JsonTree(memory, `${place} whole`).drawClosed("whole message", message)];
}

/** The parameters or the result of a message. @param {Json} body @param {PaneMemory} memory @param {string} place */
function bodyParts(body, memory, place) {
  const { content, contents, messages, structuredContent, isError, resultType, _meta, ...rest } = members(body);
  const items = [content ?? [], contents ?? [], messages ?? []].flat();
  if (items.length === 0 && structuredContent === undefined) return new JsonTree(memory, place).draw(body);

  return [
    contentList(items, memory, `${place} content`),
    structuredContent !== undefined && [
      el("h3", "", "Structured content"),
      new JsonTree(memory, `${place} structured`).draw(structuredContent),
    ],
    Object.keys(rest).length > 0 && new JsonTree(memory, place).draw(rest),
  ];
}

/** @param {Json[]} items @param {PaneMemory} memory @param {string} place @returns {HTMLElement} */
function contentList(items, memory, place) {
  return growingList(items, (item, index) => el("div", "item", contentItem(item, memory, `${place} ${index}`)), {
    memory,
    place,
    first: CONTENT_ITEMS_AT_FIRST,
    noun: "item",
    isNotable: (item) => memory.wanted !== null && memory.hasHit(String(members(item).text ?? JSON.stringify(item))),
  });
}

/** @param {Json} item @param {PaneMemory} memory @param {string} place @returns {Child} */
function contentItem(item, memory, place) {
  const { role, content } = members(item);
  if (typeof role === "string" && content !== undefined) {
    return [el("h3", "", visibleText(role)), contentList([content].flat(), memory, place)];
  }

  const { resource, ...outer } = members(item);
  const { type, text, data, blob, uri, mimeType, ...others } = { ...outer, ...members(resource) };
  const bytes = data ?? blob;
  const mediaType = typeof mimeType === "string" ? mimeType : "";
  const heading = typeof uri === "string" && resourceLine(uri, type === "resource_link", mediaType, memory);

  const rest = Object.keys(others).length > 0 && new JsonTree(memory, `${place} rest`).draw(others);
  if (typeof text === "string") return [heading, textContent(text, memory, place), rest];
  if (typeof bytes === "string") return [heading, binaryContent(bytes, mediaType, memory, place), rest];
  return heading ? [heading, rest] : new JsonTree(memory, place).draw(item);
}

/** A recorded address is never a link: it is not ours to say where it leads.
 * @param {string} uri @param {boolean} isLink @param {string} mediaType @param {PaneMemory} memory */
function resourceLine(uri, isLink, mediaType, memory) {
  return el(
    "div",
    "resource",
    el("span", "badge", isLink ? "resource link" : "resource"),
    el("span", "mono", markedText(uri, memory.wanted)),
    el("span", "faint", visibleText(mediaType)),
  );
}

/** @param {string} text @param {PaneMemory} memory @param {string} place */
function textContent(text, memory, place) {
  if (jsonIn(text) !== undefined) return new JsonTree(memory, place).draw(text);
  if (text === "") return el("p", "faint", "An empty text.");
  return el("pre", "text", longText(text, memory, place));
}

/** @param {string} base64 @param {string} mediaType @param {PaneMemory} memory @param {string} place */
function binaryContent(base64, mediaType, memory, place) {
  const kind = /^(image|audio)\/[\w.+-]+$/.exec(mediaType)?.[1];
  const about = mediaType || "data";
  let bytes;
  try {
    bytes = atob(base64);
  } catch {
    return el("p", "faint", "This ", visibleText(about), " is shortened, masked or no base64.");
  }

  // As a download of no type it is never opened as a page, and as an `img` an SVG runs no script.
  const save = link(["Save this ", visibleText(about)], `data:application/octet-stream;base64,${base64}`);
  save.download = "content";
  const src = `data:${mediaType};base64,${base64}`;
  return [
    kind === "image" && Object.assign(el("img", ""), { src, alt: `An image of type ${mediaType}` }),
    kind === "audio" && Object.assign(el("audio", ""), { src, controls: true }),
    /^text\/|^application\/json/.test(mediaType) && textContent(utf8(bytes), memory, place),
    el("div", "", save),
  ];
}

/** @param {string} bytes One in each character, as `atob` gives them. */
function utf8(bytes) {
  return new TextDecoder().decode(Uint8Array.from(bytes, (byte) => byte.charCodeAt(0)));
}
