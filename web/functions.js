// The table of functions, and the callers and callees of the chosen one.
"use strict";

const ROWS_AT_A_TIME = 100;
const MAX_RELATIVES = 50;

/**
 * @template {"td" | "span"} Tag
 * @param {Tag} tag @param {number} part @param {number} whole
 */
function shareBar(tag, part, whole) {
  const bar = element(tag, part ? "share" : "muted", part ? formatPercent(part, whole) : "–");
  bar.style.setProperty("--share", `${(100 * part) / whole}%`);
  return bar;
}

class FunctionTable {
  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.body = /** @type {HTMLTableSectionElement} */ (byId("rows"));
    this.headers = [...byId("functions").querySelectorAll("th")];
    this.key = "self";
    this.isDescending = true;
    /** The functions, in their order. @type {number[]} */
    this.ids = [];

    for (const header of this.headers)
      header.addEventListener("click", () => this.sortBy(header.dataset.key ?? ""));
    this.body.addEventListener("keydown", (event) => this.onKey(event));
    byId("more-rows").addEventListener("click", () => this.addRows(this.body.rows.length));
  }

  /** @param {string} key */
  sortBy(key) {
    this.isDescending = key === this.key ? !this.isDescending : key === "self" || key === "total";
    this.key = key;
    this.rebuild();
  }

  rebuild() {
    const { model, matches, selected: { functions: { self, total } } } = this.app;
    const compareText = (/** @type {string} */ a, /** @type {string} */ b) =>
      Number(a > b) - Number(a < b);
    /** @type {Record<string, (a: number, b: number) => number>} */
    const orders = {
      self: (a, b) => self[a] - self[b],
      total: (a, b) => total[a] - total[b],
      name: (a, b) => compareText(model.shortName(a), model.shortName(b)),
      module: (a, b) => compareText(moduleName(model.module(a)), moduleName(model.module(b))),
    };
    const order = orders[this.key];
    const sign = this.isDescending ? -1 : 1;
    this.ids = [...total.keys()].filter((id) => total[id] && (!matches || matches.functions[id]))
      .sort((a, b) => sign * order(a, b) || self[b] - self[a] || total[b] - total[a]);
    const direction = this.isDescending ? "descending" : "ascending";
    for (const header of this.headers)
      header.ariaSort = header.dataset.key === this.key ? direction : null;
    this.body.replaceChildren();
    byId("table-scroller").scrollTop = 0;
    this.addRows(ROWS_AT_A_TIME);
  }

  /** @param {number} id of a function */
  label(id) {
    const label = nameElement(this.app.model.shortName(id));
    label.prepend(swatch(this.app.palette.markOf(id)));
    return label;
  }

  /** @param {number} count */
  addRows(count) {
    const { model, selected: { functions, whole } } = this.app;
    for (const id of this.ids.slice(this.body.rows.length, this.body.rows.length + count)) {
      const row = element("tr", "", shareBar("td", functions.self[id], whole),
        shareBar("td", functions.total[id], whole),
        element("td", "", this.label(id)),
        element("td", "", moduleName(model.module(id))));
      row.title = `${model.name(id)}\n${model.origin(id)}`;
      row.addEventListener("click", () => this.app.choose(id));
      row.addEventListener("dblclick", () => this.app.setFocus(id));
      this.body.append(row);
    }
    const left = this.ids.length - this.body.rows.length;
    byId("more-rows").hidden = !left;
    byId("more-rows").textContent = `Show more of ${formatCounted(left, "other function")}`;
    this.markChosen();
  }

  /** The table is one stop for the Tab key. */
  markChosen() {
    const place = this.ids.indexOf(this.app.chosen);
    const stop = this.body.rows[place] ? place : 0;
    [...this.body.rows].forEach((row, i) => {
      row.ariaCurrent = String(i === place);
      row.tabIndex = i === stop ? 0 : -1;
    });
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const at = /** @type {HTMLTableRowElement} */ (event.target).sectionRowIndex;
    /** @type {Record<string, number>} */
    const moves = { ArrowUp: -1, ArrowDown: 1, PageUp: -10, PageDown: 10, Home: -at, Enter: 0 };
    if (!(event.key in moves)) return;
    event.preventDefault();
    const next = clamp(at + moves[event.key], 0, this.ids.length - 1);
    if (next >= this.body.rows.length) this.addRows(ROWS_AT_A_TIME);
    this.app.choose(this.ids[next]);
    this.body.rows[next].focus();
  }

  showChosen() {
    const { model, selected, chosen } = this.app;
    this.markChosen();
    byId("details").hidden = chosen === NO_FUNCTION;
    if (chosen === NO_FUNCTION) return;
    const { self, total } = selected.functions;
    byId("chosen-name").textContent = model.name(chosen);
    byId("chosen-facts").replaceChildren(
      element("span", "", `Self ${selected.describe(self[chosen])}`), "\u2003",
      element("span", "", `Total ${selected.describe(total[chosen])}`));
    byId("chosen-name").title = model.origin(chosen);
    const [callers, callees] = selected.relatives(chosen);
    byId("callers").replaceChildren(...this.listRelatives(callers));
    byId("callees").replaceChildren(...this.listRelatives(callees));
  }

  /** Shares are of the chosen function's total. @param {Relative[]} relatives */
  listRelatives(relatives) {
    const { model, selected, chosen } = this.app;
    const items = relatives.slice(0, MAX_RELATIVES).map(({ id, cost }) => {
      const button = element("button", "", shareBar("span", cost, selected.functions.total[chosen]),
        this.label(id));
      button.title = `${model.name(id)}\n${selected.describe(cost)} of all`;
      button.addEventListener("click", () => {
        this.app.choose(id);
        byId("details").focus();
      });
      return element("li", "", button);
    });
    const left = relatives.length - items.length;
    if (left || !items.length)
      items.push(element("li", "muted", left ? `and ${formatCount(left)} more` : "none"));
    return items;
  }
}
