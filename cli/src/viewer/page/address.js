// The address behind the `#`, which holds all that a view needs to come back: `#/session/ID/STEP?find=vault`.

/** A browser ignores a page that rewrites its address more often. */
const MS_BETWEEN_REWRITES = 100;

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
  timer: 0,
  /** @type {string | null} */
  waiting: null,

  /** For a small move, such as to the next row. @param {string} hash */
  rewrite(hash) {
    this.waiting = hash;
    if (this.timer) return;
    this.flush();
    this.timer = setTimeout(() => {
      this.timer = 0;
      if (this.waiting !== null) this.rewrite(this.waiting);
    }, MS_BETWEEN_REWRITES);
  },

  /** For a change that Back undoes. @param {string} hash */
  add(hash) {
    this.flush();
    if (hash !== location.hash) history.pushState(null, "", hash);
  },

  flush() {
    if (this.waiting !== null) history.replaceState(null, "", this.waiting);
    this.waiting = null;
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
