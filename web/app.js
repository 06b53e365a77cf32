// Holds the state, works out what follows from it, and tells each part of the page what changed.
"use strict";

/**
 * @typedef {keyof State | "palette" | "selected" | "matches" | "size" | "drag"} Aspect
 * @typedef {(...aspects: Aspect[]) => boolean} Changed whether any of these did
 */

class App {
  /** @param {Model} model */
  constructor(model) {
    this.model = model;
    this.address = new Address(model);
    this.state = this.address.read(matchMedia("(prefers-color-scheme: dark)").matches);
    this.search = new Search(model, () => this.show(["matches"]));
    this.selected = this.select(this.state.range);
    /** @type {Selected | null} */
    this.baseline = null;
    /** @type {Comparison | null} */
    this.comparison = null;
    this.palette = new Palette(model);
    /** @type {Flame} */
    this.flame = new Flame(this);
    /** @type {FunctionTable} */
    this.table = new FunctionTable(this);
    /** In this order: the details follow the table, and the controls both it and the graph.
     * @type {{show: (changed: Changed) => void}[]} */
    this.parts = [new Timeline(this), this.table, new Details(this), this.flame,
      new Controls(this)];
  }

  start() {
    showHeader(this.model.facts);
    showTrust(this.model.facts);
    const all = /** @type {Aspect[]} */ (Object.keys(this.state));
    this.derive(all.filter((key) => key !== "range" && key !== "threads"));
    this.show([...all, "palette", "selected", "matches"]);
    addEventListener("popstate", () => this.enter(this.address.read(this.state.isDark)));
    addEventListener("beforeunload", () => this.address.flush());
    const observer = new ResizeObserver(() => this.show(["size"]));
    for (const id of ["flame", "ticks"]) observer.observe(byId(id));
  }

  /** @param {Change} change @param {unknown} [gesture] see Address.write() */
  update(change, gesture) {
    if (this.enter({ ...this.state, ...change })) this.address.write(this.state, gesture);
  }

  /** False if that changes nothing. @param {State} state */
  enter(state) {
    const keys = /** @type {(keyof State)[]} */ (Object.keys(state))
      .filter((key) => !isSame(state[key], this.state[key]));
    this.state = state;
    if (keys.length) this.show([...keys, ...this.derive(keys)]);
    return keys.length > 0;
  }

  /** The chosen view and threads. @param {BinRange | null} range */
  select(range) {
    return new Selected(this.model, this.state.view, this.state.threads, range);
  }

  /** @param {Aspect[]} keys of the state that changed @returns {Aspect[]} what did with them */
  derive(keys) {
    const { view, threads, range, baseline, query, isDark } = this.state;
    const changed = anyOf(keys);
    if (changed("threads", "range") || this.selected.view !== view)
      this.selected = this.select(range);
    if (changed("view", "threads", "baseline")) this.baseline = baseline && this.select(baseline);
    this.comparison = range && this.baseline && new Comparison(this.baseline, this.selected);
    if (changed("view")) {
      this.palette.rank(range || threads.length ? new Selected(this.model, view, [], null)
        : this.selected);
    }
    this.palette.isDark = isDark;
    document.documentElement.classList.toggle("dark", isDark);
    if (changed("query")) this.search.run(query);

    /** @type {[Aspect, boolean][]} */
    const derived = [["selected", changed("view", "threads", "range", "baseline")],
      ["palette", changed("view", "isDark")], ["matches", changed("query")]];
    return derived.filter(([, hasChanged]) => hasChanged).map(([aspect]) => aspect);
  }

  /** @param {Aspect[]} aspects that changed */
  show(aspects) {
    const focused = document.activeElement;
    const region = focused?.closest("#timeline, #functions, #details");
    for (const part of this.parts) part.show(anyOf(aspects));
    // What had the keyboard may be gone, which would send the next Tab to the top of the page.
    if (!focused || focused === document.body || canTakeFocus(focused)) return;
    const heirs = [region?.querySelector("[tabindex='0']"), region, byId("flame")];
    /** @type {HTMLElement} */ (heirs.find((heir) =>
      heir?.hasAttribute("tabindex") && canTakeFocus(heir)))?.focus({ preventScroll: true });
  }

  /** The function that the details and Focus are of. */
  chosen() {
    return this.state.chosen === NO_FUNCTION ? this.table.first : this.state.chosen;
  }
}

/** @param {Aspect[]} aspects @returns {Changed} */
function anyOf(aspects) {
  return (...wanted) => wanted.some((aspect) => aspects.includes(aspect));
}

/** @param {Element} target */
function canTakeFocus(target) {
  return target.isConnected && !target.closest("[hidden], :disabled");
}
