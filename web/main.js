// What the user has selected, and which parts of the page follow each change.
"use strict";

class App {
  /** @param {Model} model */
  constructor(model) {
    this.model = model;
    this.view = model.views[0];
    /** None for all. @type {Set<number>} */
    this.threads = new Set();
    /** @type {BinRange | null} */
    this.range = null;
    this.isInverted = false;
    this.focus = NO_FUNCTION;
    this.chosen = NO_FUNCTION;
    /** Until the user chooses, the details are of the hottest function, which is not marked. */
    this.marksChosen = false;
    /** @type {{functions: Uint8Array, nodes: Uint8Array} | null} */
    this.matches = null;
    this.search = /** @type {HTMLInputElement} */ (byId("search"));
    this.selected = new Selected(model, this.view, this.threads, null);
    this.palette = new Palette(this.selected);
    /** @type {Flame} */
    this.flame = new Flame(this);
    /** @type {Timeline} */
    this.timeline = new Timeline(this);
    /** @type {HeapChart} */
    this.heapChart = new HeapChart(this);
    /** @type {FunctionTable} */
    this.table = new FunctionTable(this);
  }

  start() {
    showOverview(this.model.facts);
    showTrust(this.model.facts);
    this.listViews();
    this.listen();
    this.timeline.rebuild();
    this.applyTheme(matchMedia("(prefers-color-scheme: dark)").matches);
    // An observer is called at once, too.
    new ResizeObserver(() => this.flame.draw()).observe(byId("flame"));
    new ResizeObserver(() => this.timeline.draw()).observe(byId("ticks"));
  }

  listViews() {
    const { views } = this.model;
    const buttons = (views.length > 1 ? views : []).map((view) => {
      const button = element("button", "", view.name);
      button.ariaPressed = String(view === this.view);
      button.addEventListener("click", () => this.setView(view));
      return button;
    });
    byId("views").append(...buttons);
  }

  /** @param {View} view */
  setView(view) {
    this.view = view;
    if (this.heapChart.isOfOneMoment(view)) this.range = null;
    [...byId("views").children].forEach((button, i) =>
      (button.ariaPressed = String(this.model.views[i] === view)));
    this.timeline.rebuild();
    this.timeline.draw();
    this.reselect();
  }

  listen() {
    /** Each control, with its key. @type {[string, string, () => void][]} */
    const controls = [
      ["top-down", "", () => this.setInverted(false)],
      ["inverted", "", () => this.setInverted(true)],
      ["focus", "f", () => this.setFocus(this.chosen)],
      ["theme", "t", () => this.setTheme(!this.palette.isDark)],
      ["side-toggle", "s", () => {
        byId("side").hidden = !byId("side").hidden;
        byId("side-toggle").ariaPressed = String(!byId("side").hidden);
      }],
      ["trust-open", "", () => /** @type {HTMLDialogElement} */ (byId("trust")).showModal()],
      ["help-open", "?", () => /** @type {HTMLDialogElement} */ (byId("help")).showModal()],
    ];
    const keys = new Map(controls.map(([, key, act]) => [key, act]));
    keys.set("/", () => this.search.select());
    keys.set("i", () => this.setInverted(!this.isInverted));
    keys.set("Escape", () => this.undo());
    for (const [id, , act] of controls) byId(id).addEventListener("click", act);
    addEventListener("keydown", (event) => {
      const act = event.key && keys.get(event.key);
      const isTaken = event.target === this.search || document.querySelector("dialog[open]");
      if (!act || isTaken || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      act();
    });
    this.search.addEventListener("input", () => this.runSearch());
    this.search.addEventListener("keydown", (event) => {
      if (event.key === "Escape") this.clearSearch();
      if (event.key === "Escape" || event.key === "Enter") byId("flame").focus();
    });
    for (const dialog of document.querySelectorAll("dialog"))
      dialog.querySelector("button")?.addEventListener("click", () => dialog.close());
    matchMedia("(prefers-color-scheme: dark)")
      .addEventListener("change", (event) => this.setTheme(event.matches));
  }

  /** @param {boolean} isDark */
  setTheme(isDark) {
    this.applyTheme(isDark);
    this.timeline.draw();
  }

  /** @param {boolean} isDark */
  applyTheme(isDark) {
    document.documentElement.classList.toggle("dark", isDark);
    this.palette.isDark = isDark;
    byId("legend").replaceChildren(...this.palette.legend());
    this.showSelected();
  }

  /** @param {BinRange | null} range */
  setRange(range) {
    if (range?.from === this.range?.from && range?.until === this.range?.until) return;
    this.range = range;
    const growth = this.model.views.find(({ less }) => less !== undefined);
    if (growth && this.heapChart.isOfOneMoment(this.view)) this.setView(growth);
    else this.reselect();
  }

  /** @param {number} thread @param {boolean} keepsOthers */
  toggleThread(thread, keepsOthers) {
    const wasAlone = this.threads.size === 1 && this.threads.has(thread);
    if (!keepsOthers && !wasAlone) this.threads.clear();
    if (!this.threads.delete(thread)) this.threads.add(thread);
    this.reselect();
  }

  reselect() {
    this.selected = new Selected(this.model, this.view, this.threads, this.range);
    this.timeline.showSelection();
    this.heapChart.showRange();
    this.showSelected();
  }

  showSelected() {
    this.flame.rebuild(true);
    this.showFunctions();
    this.showFilters();
  }

  showFunctions() {
    this.table.rebuild();
    if (!this.marksChosen) this.chosen = this.table.ids[0] ?? NO_FUNCTION;
    this.table.showChosen();
    const { matches, selected } = this;
    byId("matched").textContent = !matches ? "" : [
      formatCounted(this.table.ids.length, "function"),
      formatPercent(selected.costOf(matches.nodes), selected.whole)].join(" · ");
  }

  /** @param {boolean} isInverted */
  setInverted(isInverted) {
    this.isInverted = isInverted;
    byId("top-down").ariaPressed = String(!isInverted);
    byId("inverted").ariaPressed = String(isInverted);
    this.setFocus(this.focus);
  }

  /** @param {number} id of a function, or NO_FUNCTION */
  setFocus(id) {
    this.focus = id;
    this.flame.rebuild(false);
    this.showFilters();
  }

  /** @param {number} id of a function */
  choose(id) {
    this.chosen = id;
    this.marksChosen = true;
    this.table.showChosen();
    this.flame.paint();
  }

  runSearch() {
    try {
      const functions = this.search.value ? this.model.search(this.search.value) : null;
      this.matches = functions && { functions, nodes: this.model.nodesUnder(functions) };
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      byId("matched").textContent = "Not a valid pattern";
      return;
    }
    this.showFunctions();
    this.flame.paint();
    this.timeline.draw();
  }

  clearSearch() {
    this.search.value = "";
    this.runSearch();
  }

  /** What narrows the graph, the last applied first. @returns {[string, () => void][]} */
  filters() {
    const { model, flame, range, threads, focus } = this;
    /** @type {[string, () => void][]} */
    const filters = [];
    if (flame.zoomed !== flame.root)
      filters.push([`Zoom: ${model.shortName(flame.zoomed.id)}`, () => flame.zoom(flame.root)]);
    if (focus !== NO_FUNCTION)
      filters.push([`Focus: ${model.shortName(focus)}`, () => this.setFocus(NO_FUNCTION)]);
    if (range) {
      const { binNs } = model.facts;
      const ends = [range.from, range.until].map((bin) =>
        formatTime(bin * binNs, ((range.until - range.from) * binNs) / 10));
      filters.push([ends.join(" – "), () => this.setRange(null)]);
    }
    if (threads.size) {
      filters.push([formatCounted(threads.size, "thread"), () => {
        threads.clear();
        this.reselect();
      }]);
    }
    return filters;
  }

  showFilters() {
    byId("filters").replaceChildren(...this.filters().reverse().map(([label, remove]) => {
      const chip = element("button", "chip", element("span", "clip", label));
      chip.ariaLabel = `Remove ${label}`;
      chip.addEventListener("click", () => {
        remove();
        byId("flame").focus();
      });
      return chip;
    }));
  }

  undo() {
    const [innermost] = this.filters();
    if (this.range && document.activeElement === this.timeline.brush) this.setRange(null);
    else if (innermost) innermost[1]();
    else this.clearSearch();
  }
}

inflate(byId("data").textContent ?? "").then((bytes) => {
  byId("data").remove();
  new App(new Model(bytes)).start();
  // A task that is queued from a frame's callback runs once that frame is drawn.
  requestAnimationFrame(() => setTimeout(() => performance.mark("drawn")));
}).catch((error) => {
  byId("overview").textContent = `This report cannot be read: ${error}`;
  throw error;
});
