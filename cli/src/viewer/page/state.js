// What a step did to the state, and the state once it was over.

const CHANGES_AT_FIRST = 12;
const FOLDED_CHANGE_CHARS = 200;

/** @param {StateView} state @param {PaneMemory} memory @param {StepActions} actions @returns {Child} */
function stateContent(state, memory, actions) {
  const { changes, values } = state;
  const paths = changes.map((change) => (change.removed ? change.path.slice(0, -1) : change.path));
  const firstOther = state.first_other;

  /** @param {StateChange} change @param {number} index */
  const drawChange = (change, index) => {
    const place = `change ${index}`;
    const pin = pinButton(change.place, actions.pin);
    if (!change.diff) return el("div", "change", longText(change.text, memory, place, FOLDED_CHANGE_CHARS), pin);
    return el("div", "change", visibleText(change.place), ":", pin, textDiff(change.diff, memory, place));
  };

  return [
    el("h1", "", `State after step ${state.step}`),
    el("div", "faint", changeSummary(state)),
    state.unknown.map((name) => warning(visibleText(name), " is not known here: a change was lost or not recorded.")),
    Object.entries(state.writers).map(([name, writer]) =>
      warning("Several processes each had their own ", visibleText(name), `. This is that of ${writer}.`),
    ),
    growingList(changes, drawChange, { memory, place: "changes", first: CHANGES_AT_FIRST, noun: "change" }),
    (state.shortened || state.more_changes > 0) &&
      warning(
        state.more_changes > 0 ? `${count(state.more_changes, "more change")}. ` : "Some of this is shortened. ",
        button("Show all of the state", actions.showWhole),
      ),
    firstOther !== null &&
      el(
        "p",
        "faint",
        `Meanwhile, others changed it at ${count(state.others, "step")}. `,
        button(`Go to step ${firstOther}`, () => actions.goToStep(firstOther)),
      ),
    Object.keys(values).length > 0 && [
      el("h2", "", "Whole state"),
      new JsonTree(memory, "state", actions.pin).draw(values, paths),
    ],
  ];
}

/** @param {StateView} state */
function changeSummary(state) {
  const total = state.changes.length + state.more_changes;
  if (state.unknown_changes > 0) {
    return total > 0 ? "This step changed at least:" : "This step changed it, but how is not known.";
  }
  if (state.is_after_gap) return "Earlier versions are missing, so not all of this need be this step's doing:";
  if (state.missing_steps > 0) {
    const lost = `The recording lacks ${count(state.missing_steps, "step")} from while this one lasted`;
    return total > 0 ? `${lost}. It changed at least:` : `${lost}, so the state may have changed.`;
  }
  if (total > 0) return `This step made ${count(total, "change")}:`;
  const isEmpty = Object.keys(state.values).length + state.unknown.length === 0;
  return isEmpty ? "This recording has none up to here." : "This step did not change it.";
}
