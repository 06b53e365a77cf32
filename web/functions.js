// The table of functions. In a comparison it has the changes of their shares.
"use strict";

const ROWS_AT_A_TIME = 100;
/** As the table's columns. @type {SortKey[]} */
const SORT_KEYS = ["self", "total", "name", "module"];

/**
 * @template {"td" | "span"} Tag
 * @param {Tag} tag @param {number} part @param {number} whole
 */
function shareBar(tag, part, whole) {
  const bar = element(tag, part ? "share" : "muted", part ? formatPercent(part, whole) : "–");
  bar.style.setProperty("--share", `${(100 * part) / whole}%`);
  return bar;
}

/** @param {ShareChange} shares */
function changeBar(shares) {
  const direction = shares.change > 0 ? "share grew" : "share shrank";
  const bar = element("td", shares.isClear ? direction : "muted", formatChange(shares));
  bar.style.setProperty("--share", `${100 * Math.abs(shares.change)}%`);
  bar.title = describeChange(shares);
  return bar;
}

/** @param {App} app @param {number} id of a function */
function functionLabel({ model, palette }, id) {
  const label = nameElement(model.name(id));
  label.prepend(swatch(palette.markOf(id)));
  return label;
}

class FunctionTable {
  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.body = /** @type {HTMLTableSectionElement} */ (byId("rows"));
    this.headers = [...byId("functions").querySelectorAll("th")];
    /** The functions, in their order. @type {number[]} */
    this.ids = [];
    /** The one that a search names exactly, or else that of the first row. */
    this.first = NO_FUNCTION;

    SORT_KEYS.forEach((sortKey, i) => this.headers[i].addEventListener("click", () =>
      app.update({ sortKey, isReversed: sortKey === app.state.sortKey && !app.state.isReversed })));
    this.body.addEventListener("keydown", (event) => this.onKey(event));
    byId("more-rows").addEventListener("click", () => this.addRows(this.body.rows.length));
  }

  /** @param {Changed} changed */
  show(changed) {
    byId("side").hidden = this.app.state.hidesSide;
    if (changed("selected", "palette", "matches", "sortKey", "isReversed")) this.rebuild();
    else if (changed("chosen")) this.markChosen();
  }

  /** By function: its cost, or how far its share moved. @param {"self" | "total"} key */
  sizes(key) {
    const { selected, comparison } = this.app;
    const costs = selected.functions[key];
    return comparison ? costs.map((_, id) => Math.abs(comparison.ofFunction(key, id).change))
      : costs;
  }

  sort() {
    const { model, selected, comparison, search: { matches }, state } = this.app;
    const [self, total] = [this.sizes("self"), this.sizes("total")];
    const compareText = (/** @type {string} */ a, /** @type {string} */ b) =>
      Number(a > b) - Number(a < b);
    /** @type {Record<SortKey, (a: number, b: number) => number>} */
    const orders = {
      self: (a, b) => self[b] - self[a],
      total: (a, b) => total[b] - total[a],
      name: (a, b) => compareText(model.name(a), model.name(b)),
      module: (a, b) => compareText(moduleName(model.module(a)), moduleName(model.module(b))),
    };
    const order = orders[state.sortKey];
    const sign = state.isReversed ? -1 : 1;
    const isListed = (/** @type {number} */ id) => (!matches || matches.functions[id]) &&
      (selected.functions.total[id] || comparison?.before.functions.total[id]);
    this.ids = [...total.keys()].filter(isListed)
      .sort((a, b) => sign * order(a, b) || self[b] - self[a] || total[b] - total[a]);
    const query = state.query.trim();
    this.first = (matches && this.ids.find((id) => model.name(id) === query)) ?? this.ids[0]
      ?? NO_FUNCTION;
  }

  rebuild() {
    const { state: { sortKey, isReversed }, comparison } = this.app;
    this.sort();
    const isDescending = (sortKey === "self" || sortKey === "total") !== isReversed;
    this.headers.forEach((header, i) => (header.ariaSort = SORT_KEYS[i] !== sortKey ? null
      : isDescending ? "descending" : "ascending"));
    byId("functions").classList.toggle("compares", Boolean(comparison));
    this.body.replaceChildren();
    byId("table-scroller").scrollTop = 0;
    this.addRows(ROWS_AT_A_TIME);
  }

  /** @param {number} count */
  addRows(count) {
    const { app } = this;
    const { model, selected: { functions, whole }, comparison } = app;
    for (const id of this.ids.slice(this.body.rows.length, this.body.rows.length + count)) {
      const share = (/** @type {"self" | "total"} */ key) => (comparison
        ? changeBar(comparison.ofFunction(key, id)) : shareBar("td", functions[key][id], whole));
      const row = element("tr", "", share("self"), share("total"),
        element("td", "", functionLabel(app, id)), element("td", "", moduleName(model.module(id))));
      row.title = `${model.name(id)}\n${model.origin(id)}`;
      row.addEventListener("click", () => app.update({ chosen: id }, this));
      row.addEventListener("dblclick", () => app.update(changeFocus(app.state, id)));
      this.body.append(row);
    }
    const left = this.ids.length - this.body.rows.length;
    byId("more-rows").hidden = !left;
    byId("more-rows").textContent = `Show more of ${formatCounted(left, "other function")}`;
    this.markChosen();
  }

  /** The table is one stop for the Tab key. */
  markChosen() {
    const place = this.ids.indexOf(this.app.chosen());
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
    this.app.update({ chosen: this.ids[next] }, this);
    this.body.rows[next].focus();
  }
}
