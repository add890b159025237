// Asks the viewer's server.

const token = new URLSearchParams(location.search).get("token") ?? "";

/** The link has stopped working, and no other request will fare better. */
class LinkError extends Error {}

/** Parses JSON so that each number keeps its digits, which a float may not hold. @param {string} json */
function parseExact(json) {
  /** @param {string} _key @param {unknown} value @param {{source?: string}} [context] */
  const keepDigits = (_key, value, context) => {
    const source = typeof value === "number" ? context?.source : undefined;
    return source === undefined || source === String(value) ? value : JSON.rawJSON(source);
  };
  return JSON.parse(json, keepDigits);
}

/** @param {string} path @param {Query} query */
function urlOf(path, query) {
  return `${path}?${queryText({ ...query, token })}`;
}

/** @param {string} path @param {Query} query @param {(json: string) => any} parse */
async function ask(path, query, parse = JSON.parse) {
  let reply;
  try {
    reply = await fetch(urlOf(path, query));
  } catch {
    throw new LinkError("The viewer has stopped. Run `mcp-trace ui` again, and open the link that it prints.");
  }
  if (reply.status === 401) {
    throw new LinkError(
      "This link lacks the token of the viewer that is running; each run has a new one. " +
        "Open the link that `mcp-trace ui` printed.",
    );
  }
  const body = await reply.text();
  if (!reply.ok) throw new Error(JSON.parse(body).error);
  return parse(body);
}

/** A step is a number, and a span has an id. @param {Place} place */
function placeQuery(place) {
  return typeof place === "number" ? { step: String(place) } : { span: place };
}

/** @param {Timeline} timeline */
function timelineQuery(timeline) {
  return { ref: timeline.trace ?? timeline.sessions[0].id, conversation: timeline.is_conversation };
}

/** @type {Source} */
const serverSource = {
  open: (query) => ask("/page/timeline", query),
  changed: (timeline) => ask("/page/timeline", { ...timelineQuery(timeline), unless: timeline.stamp }),
  search: (timeline, text) => ask("/page/search", { ...timelineQuery(timeline), text }),
  history: (timeline, session, path) => ask("/page/history", { ref: timeline.sessions[session].id, path }),

  detail(timeline, position, whole) {
    const row = timeline.rows[position];
    const query = { ref: sessionOf(timeline, row).id, ...placeQuery(row.place), whole };
    return ask("/page/step", query, parseExact);
  },

  downloadUrl: (session, place, part) => urlOf("/api/payload", { ref: session, ...placeQuery(place), part }),
};

/** @param {Timeline} timeline @param {Row} row */
function sessionOf(timeline, row) {
  return timeline.sessions[row.session ?? 0];
}
