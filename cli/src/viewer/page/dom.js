// Building blocks. Recorded text only ever becomes text nodes: nothing in these scripts parses markup.

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {string} classes
 * @param {...Child} children
 */
function el(tag, classes, ...children) {
  const element = document.createElement(tag);
  if (classes) element.className = classes;
  fill(element, children);
  return element;
}

/** Replaces an element's children. What is neither a text nor a node is left out.
 * @param {HTMLElement} element @param {...Child} children */
function fill(element, ...children) {
  element.replaceChildren();
  const add = (/** @type {Child} */ child) => {
    if (Array.isArray(child)) child.forEach(add);
    else if (typeof child === "string" || child instanceof Node) element.append(child);
  };
  add(children);
}

/** The same for a part that may have the keyboard's focus, which would be lost with its element.
 * @param {HTMLElement} element @param {...Child} children */
function refill(element, ...children) {
  const hadFocus = element.contains(document.activeElement);
  const name = document.activeElement?.getAttribute("data-name");
  fill(element, children);
  if (!hadFocus || element.contains(document.activeElement)) return;

  const same = name ? element.querySelector(`[data-name="${CSS.escape(name)}"]:not(:disabled)`) : null;
  if (!element.hasAttribute("tabindex")) element.tabIndex = -1;
  (same instanceof HTMLElement ? same : element).focus({ preventScroll: true });
}

/** The same for what may be selected: only those children are replaced that look different now.
 * @param {HTMLElement} element @param {...Child} children */
function update(element, ...children) {
  const fresh = [...el("div", "", children).childNodes];
  const old = [...element.childNodes];
  fresh.forEach((child, index) => {
    if (index >= old.length) element.append(child);
    else if (!child.isEqualNode(old[index])) old[index].replaceWith(child);
  });
  for (const child of old.slice(fresh.length)) child.remove();
}

/** Gives a control the name by which `refill` knows it again.
 * @template {HTMLElement} T @param {string} name @param {T} control */
function named(name, control) {
  control.dataset.name = name;
  return control;
}

/** @param {Child} content @param {string} href */
function link(content, href) {
  return Object.assign(el("a", "", content), { href });
}

/** @param {string} text @param {() => unknown} onclick @param {string} [title] */
function button(text, onclick, title = "") {
  return Object.assign(el("button", "", text), { type: "button", onclick, title });
}

/** @param {string} label @param {string} text */
function copyButton(label, text) {
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(text);
    } catch {
      prompt(label, text);
      return;
    }
    element.classList.add("copied");
    setTimeout(() => element.classList.remove("copied"), 1200);
  };
  const element = named(label, button(label, copy, text));
  return element;
}

/** @param {string} label @param {boolean} checked @param {(checked: boolean) => void} onChange */
function checkbox(label, checked, onChange) {
  const input = Object.assign(el("input", ""), { type: "checkbox", checked });
  input.onchange = () => onChange(input.checked);
  const text = el("span", "", label);
  return { element: el("label", "check", input, text), input, text };
}

/** @param {boolean} checked @param {(checked: boolean) => void} onChange */
function followSwitch(checked, onChange) {
  const follow = checkbox("Follow", checked, onChange);
  follow.input.role = "switch";
  follow.element.title = "Move on to what is new as it comes";
  return follow;
}

/** @param {string} label @param {string} value @param {string} [placeholder] */
function textField(label, value, placeholder = label) {
  return Object.assign(el("input", ""), { type: "search", ariaLabel: label, placeholder, value, spellcheck: false });
}

/** @param {string} label @param {() => void} onchange */
function dropdown(label, onchange) {
  return Object.assign(el("select", ""), { ariaLabel: label, onchange });
}

/** Gives a dropdown its choices, after one for all of them, and chooses one.
 * @param {HTMLSelectElement} select @param {string} all @param {Iterable<string>} values @param {string} chosen */
function setChoices(select, all, values, chosen) {
  const choices = [...new Set(["", ...values, chosen])].sort();
  const isSame =
    choices.length === select.length && choices.every((value, index) => value === select.options[index].value);
  // Replacing the choices would close a list that is open.
  if (!isSame) {
    const option = (/** @type {string} */ value) => Object.assign(el("option", "", value || all), { value });
    fill(select, choices.map(option));
  }
  select.value = chosen;
}

/** @param {string} status */
function badge(status) {
  const words = status === "fatal" ? "open when the server died" : status;
  return el("span", `badge ${status.replace("?", "")}`, words);
}

/** @param {...Child} children */
function warning(...children) {
  return el("div", "notice", children);
}

/** @param {...Child} children */
function failure(...children) {
  return el("div", "notice bad", children);
}

/** A part that scrolls, also by the keys while it has the focus. @param {string} label */
function pane(label) {
  return Object.assign(el("section", "scroll pad"), { tabIndex: 0, ariaLabel: label });
}

/** @param {number} number */
function digits(number) {
  return number.toLocaleString("en");
}

/** @param {number} number @param {string} noun */
function count(number, noun) {
  return `${digits(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {unknown} error */
function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/** What the browser remembers of the reader's choices. It may refuse to, for a file or in private. */
const preferences = {
  /** @param {string} name */
  get(name) {
    try {
      return localStorage.getItem(`mcp-trace.${name}`);
    } catch {
      return null;
    }
  },
  /** @param {string} name @param {string} value */
  set(name, value) {
    try {
      localStorage.setItem(`mcp-trace.${name}`, value);
    } catch {
      // The choice then holds until the page is closed.
    }
  },
};
