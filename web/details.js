// The chosen function: its costs, and its callers and callees or its lines.
"use strict";

const MAX_RELATIVES = 50;

class Details {
  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.shown = NO_FUNCTION;
  }

  /** @param {Changed} changed */
  show(changed) {
    const { model, selected, state: { showsLines } } = this.app;
    const id = this.app.chosen();
    byId("details").hidden = id === NO_FUNCTION;
    if (id === this.shown && !changed("selected", "palette", "showsLines", "hidesSide")) return;
    this.shown = id;
    if (id === NO_FUNCTION) return;
    byId("chosen-name").textContent = model.name(id);
    byId("chosen-name").title = model.origin(id);
    byId("chosen-whole").textContent = model.wholeNames[id];
    byId("chosen-facts").replaceChildren(element("span", "", `Self ${this.describe("self")}`),
      element("span", "", `Total ${this.describe("total")}`));
    setPressed(byId("show-calls"), !showsLines);
    setPressed(byId("show-lines"), showsLines);
    byId("relatives").hidden = showsLines;
    byId("lines").hidden = !showsLines;
    if (showsLines) {
      showLines(selected, id);
      return;
    }
    const [callers, callees] = selected.relatives(id);
    byId("callers").replaceChildren(...this.listRelatives(callers));
    byId("callees").replaceChildren(...this.listRelatives(callees));
  }

  /** @param {"self" | "total"} key */
  describe(key) {
    const { selected, comparison } = this.app;
    return comparison ? describeChange(comparison.ofFunction(key, this.shown))
      : selected.describe(selected.functions[key][this.shown]);
  }

  /** Shares are of the chosen function's total. @param {Relative[]} relatives */
  listRelatives(relatives) {
    const { app } = this;
    const { model, selected } = app;
    const items = relatives.slice(0, MAX_RELATIVES).map(({ id, cost }) => {
      const made = button("", () => app.update({ chosen: id }),
        shareBar("span", cost, selected.functions.total[this.shown]), functionLabel(app, id));
      made.title = `${model.name(id)}\n${selected.describe(cost)} of all`;
      return element("li", "", made);
    });
    const left = relatives.length - items.length;
    if (left || !items.length)
      items.push(element("li", "muted", left ? `and ${formatCount(left)} more` : "none"));
    return items;
  }
}
