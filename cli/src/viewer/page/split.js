// Panes side by side, with a divider between them that the pointer or the arrow keys move.

const MIN_PANE_PIXELS = 160;
const PIXELS_PER_KEY = 40;

class SplitPanes {
  /** @type {HTMLElement[]} One before each pane but the first. */
  #dividers = [];
  #name;
  #panes;

  /** @param {string} name By which the sizes are remembered. @param {HTMLElement[]} panes @param {number[]} shares */
  constructor(name, panes, shares) {
    this.#name = `panes.${name}`;
    this.#panes = panes;
    this.element = el("div", "panes");

    const remembered = preferences.get(this.#name)?.split(",").map(Number) ?? [];
    panes.forEach((pane, index) => {
      pane.style.flexGrow = String(remembered[index] || shares[index]);
      if (index > 0) this.element.append(this.#newDivider(index));
      this.element.append(pane);
    });
  }

  /** Folds a pane away, or brings it back. @param {number} index @param {boolean} isFolded */
  fold(index, isFolded) {
    this.#panes[index].hidden = isFolded;
    this.#dividers[index - 1].hidden = isFolded;
  }

  /** @param {number} index Of the pane on its right. */
  #newDivider(index) {
    const divider = Object.assign(el("div", "divider"), {
      tabIndex: 0,
      role: "separator",
      ariaOrientation: "vertical",
      ariaLabel: "Resize the panes",
    });
    divider.onpointerdown = (event) => {
      event.preventDefault();
      divider.setPointerCapture(event.pointerId);
    };
    divider.onpointermove = (event) => {
      if (!divider.hasPointerCapture(event.pointerId)) return;
      this.#move(index, event.clientX - divider.getBoundingClientRect().left);
    };
    divider.onkeydown = (event) => {
      if (event.key === "ArrowLeft") this.#move(index, -PIXELS_PER_KEY);
      if (event.key === "ArrowRight") this.#move(index, PIXELS_PER_KEY);
    };
    this.#dividers.push(divider);
    return divider;
  }

  /** @param {number} index @param {number} pixels */
  #move(index, pixels) {
    const left = this.#panes[index - 1];
    const right = this.#panes[index];
    const width = left.offsetWidth + right.offsetWidth;
    const shares = Number(left.style.flexGrow) + Number(right.style.flexGrow);

    const wanted = Math.max(MIN_PANE_PIXELS, Math.min(width - MIN_PANE_PIXELS, left.offsetWidth + pixels));
    left.style.flexGrow = String((shares * wanted) / width);
    right.style.flexGrow = String((shares * (width - wanted)) / width);
    preferences.set(this.#name, this.#panes.map((pane) => pane.style.flexGrow).join(","));
  }
}
