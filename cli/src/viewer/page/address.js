// The address behind the `#`, which holds all that a view needs to come back: `#/session/ID/STEP?find=vault`.

// A browser refuses a page that rewrites its address too often, as it would while a key is held. So only
// this many rewrites within this time are made at once, and the others are spaced out.
const PROMPT_REWRITES = 40;
const REWRITE_WINDOW_MS = 10_000;

/** An empty value is left out, and `true` is written as 1. @param {Query} query */
function queryText(query) {
  const parameters = new URLSearchParams();
  for (const [name, values] of Object.entries(query)) {
    for (const value of [values].flat()) {
      if (value) parameters.append(name, value === true ? "1" : String(value));
    }
  }
  return parameters.toString();
}

/** @param {(string | number)[]} parts @param {Query} query */
function address(parts, query = {}) {
  const path = `#/${parts.map(encodeURIComponent).join("/")}`;
  const text = queryText(query);
  return text ? `${path}?${text}` : path;
}

/** @returns {Address} */
function currentAddress() {
  const [path, ...rest] = location.hash.split("?");
  return {
    parts: path.split("/").slice(1).map(decodeURIComponent),
    query: new URLSearchParams(rest.join("?")),
  };
}

/** Keeps the address in step with the view that is shown, without loading that again. */
const addressBar = {
  recentRewrites: 0,
  timer: 0,
  /** @type {string | null} */
  waiting: null,

  /** For a small move, such as to the next row. @param {string} hash */
  rewrite(hash) {
    this.waiting = hash;
    if (this.recentRewrites < PROMPT_REWRITES) {
      this.flush();
    } else if (!this.timer) {
      this.timer = setTimeout(() => {
        this.timer = 0;
        this.flush();
      }, REWRITE_WINDOW_MS / PROMPT_REWRITES);
    }
  },

  /** For a change that Back undoes. @param {string} hash */
  add(hash) {
    this.flush();
    if (hash !== location.hash) history.pushState(null, "", hash);
  },

  flush() {
    const hash = this.waiting;
    this.waiting = null;
    if (hash === null || hash === location.hash) return;
    history.replaceState(null, "", hash);
    this.recentRewrites++;
    setTimeout(() => this.recentRewrites--, REWRITE_WINDOW_MS);
  },

  /** Goes to another view. @param {string} hash */
  go(hash) {
    this.flush();
    location.assign(hash);
  },

  /** Once the address is another view's, what the last one had yet to write must not replace it. */
  forget() {
    this.waiting = null;
  },
};
