// Finding one's way in JSON values. A number that a float would change is an object of `JSON.rawJSON`.

/** @param {Json | undefined} value @returns {value is Record<string, Json>} */
function isObject(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON?.(value);
}

/** @param {Json | undefined} value @returns {Record<string, Json>} */
function members(value) {
  return isObject(value) ? value : {};
}

/** The members of an object or the items of a list. @param {Json | undefined} value @returns {[string, Json][]} */
function childrenOf(value) {
  return Array.isArray(value) || isObject(value) ? Object.entries(value) : [];
}

/** @param {Json | undefined} root @param {string[]} keys @returns {Json | undefined} */
function valueAt(root, keys) {
  let value = root;
  for (const key of keys) {
    if (Array.isArray(value)) value = /^\d+$/.test(key) ? value[Number(key)] : undefined;
    else value = Object.hasOwn(members(value), key) ? members(value)[key] : undefined;
  }
  return value;
}

/** The object or list that a text holds as JSON, if it does. @param {string} text @returns {Json | undefined} */
function jsonIn(text) {
  if (!/^\s*[[{]/.test(text)) return undefined;
  try {
    const value = parseExact(text);
    return childrenOf(value).length > 0 ? value : undefined;
  } catch {
    return undefined;
  }
}

/** Reads a path as the commands do: `cart.items[0]["a key"]`. @param {string} path */
function parsePath(path) {
  const keys = [];
  const withoutRoot = path.trim().replace(/^\$(?=[.[])/, "");
  for (const [plain, quoted] of withoutRoot.matchAll(/\[("(?:[^"\\]|\\.)*")\]|[^.[\]]+/g)) {
    keys.push(quoted ? String(JSON.parse(quoted)) : plain);
  }
  return keys;
}

/** The path of a member or an item. @param {string} parent @param {string} key @param {boolean} isItem */
function pathBelow(parent, key, isItem) {
  if (isItem) return `${parent}[${key}]`;
  if (!/^[\p{L}\p{N}_\-/:@]+$/u.test(key)) return `${parent}[${JSON.stringify(key)}]`;
  return parent ? `${parent}.${key}` : key;
}
