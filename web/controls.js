// The buttons, the keys and the search box, and the chips that tell what narrows the graph.
"use strict";

class Controls {
  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.input = /** @type {HTMLInputElement} */ (byId("search"));
    const { views, facts } = app.model;
    this.viewButtons = (views.length > 1 ? views : []).map((view) =>
      button("", () => app.update(changeView(view)), view.name));
    byId("views").append(...this.viewButtons);
    byId("compare").hidden = !facts.durationNs;
    this.listenToButtonsAndKeys();
    this.listenToSearch();
    for (const dialog of document.querySelectorAll("dialog"))
      dialog.querySelector("button")?.addEventListener("click", () => dialog.close());
    matchMedia("(prefers-color-scheme: dark)")
      .addEventListener("change", (event) => app.update({ isDark: event.matches }));
  }

  listenToButtonsAndKeys() {
    const { app } = this;
    const open = (/** @type {string} */ id) =>
      /** @type {HTMLDialogElement} */ (byId(id)).showModal();
    /** By the id of a button, a key, or both. @type {[string, string, (state: State) => void][]} */
    const actions = [
      ["top-down", "", (state) => app.update(changeDirection(state, false))],
      ["inverted", "", (state) => app.update(changeDirection(state, true))],
      ["", "i", (state) => app.update(changeDirection(state, !state.isInverted))],
      ["focus", "f", () => app.search.whenSettled(() => {
        if (app.chosen() !== NO_FUNCTION) app.update(changeFocus(app.state, app.chosen()));
      })],
      ["compare", "c", (state) => this.compare(state)],
      ["swap", "", ({ range, baseline }) => app.update({ range: baseline, baseline: range })],
      ["show-calls", "", () => app.update({ showsLines: false })],
      ["show-lines", "", () => app.update({ showsLines: true })],
      ["", "l", ({ showsLines }) => app.update({ showsLines: !showsLines, hidesSide: false })],
      ["theme", "t", ({ isDark }) => app.update({ isDark: !isDark })],
      ["side-toggle", "s", ({ hidesSide }) => app.update({ hidesSide: !hidesSide })],
      ["trust-open", "", () => open("trust")],
      ["help-open", "?", () => open("help")],
      ["", "/", () => this.input.select()],
      ["", "Escape", (state) => app.update(state.range && document.activeElement === byId("brush")
        ? { range: null } : undoOneLevel(state))],
    ];
    for (const [id, , act] of actions)
      if (id) byId(id).addEventListener("click", () => act(app.state));
    addEventListener("keydown", (event) => {
      const act = actions.find(([, key]) => key && key === event.key)?.[2];
      const isTaken = event.target === this.input || document.querySelector("dialog[open]");
      if (!act || isTaken || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      if (!event.repeat) act(app.state);
    });
  }

  listenToSearch() {
    const { app, input } = this;
    input.addEventListener("input", () => app.update(changeQuery(input.value), input));
    input.addEventListener("keydown", (event) => {
      if (event.key === "Escape") app.update(changeQuery(""));
      if (event.key === "Escape" || event.key === "Enter") byId("flame").focus();
    });
    input.addEventListener("blur", () => app.address.flush());
  }

  /** The range becomes the baseline, and the timeline awaits the next. @param {State} state */
  compare({ range }) {
    if (!range) return;
    this.app.update({ baseline: range, range: null });
    byId("brush").focus({ preventScroll: true });
  }

  /** @param {Changed} changed */
  show(changed) {
    const { state, model } = this.app;
    this.viewButtons.forEach((made, i) => setPressed(made, model.views[i] === state.view));
    setPressed(byId("top-down"), !state.isInverted);
    setPressed(byId("inverted"), state.isInverted);
    setPressed(byId("side-toggle"), !state.hidesSide);
    byId("compare").toggleAttribute("disabled", !state.range);
    if (this.input.value !== state.query) this.input.value = state.query;
    if (changed("selected", "matches")) this.showMatches();
    if (changed("selected")) this.showComparison();
    if (changed("selected", "zoom", "focus", "isInverted")) this.showChips();
  }

  showMatches() {
    const { search: { matches, problem, isBusy }, selected, table } = this.app;
    const output = byId("matched");
    output.ariaBusy = String(isBusy);
    this.input.ariaInvalid = String(Boolean(problem));
    output.textContent = isBusy ? "Searching…" : !matches ? problem : [
      formatCounted(table.ids.length, "function"),
      formatPercent(selected.costOf(matches.nodes), selected.whole)].join(" · ");
  }

  showComparison() {
    const { baseline, comparison } = this.app;
    const amount = (/** @type {Selected} */ { whole, view, samples }) =>
      `${formatAmount(whole, view.unit)} in ${formatCounted(samples[0], "sample")}`;
    byId("comparison").hidden = !baseline;
    byId("swap").hidden = !comparison;
    byId("compared").textContent = comparison
      ? `Changes of share, in points, from the baseline (${amount(comparison.before)}) to ` +
        `the range (${amount(comparison.after)}).`
      : "Drag across the timeline again, for the range to compare with the baseline.";
  }

  /** @param {BinRange} range */
  describeRange({ from, until }) {
    const { binNs } = this.app.model.facts;
    return [from, until].map((bin) => formatTime(bin * binNs, ((until - from) * binNs) / 10))
      .join(" – ");
  }

  /** Outermost first, each with the change that removes it. @returns {[string, Change][]} */
  chips() {
    const { model, state, flame } = this.app;
    const { threads, baseline, range, focus } = state;
    const path = state.zoom.flat();
    /** @type {[string | false | null, Change][]} */
    const chips = [
      [threads.length > 0 && formatCounted(threads.length, "thread"), { threads: [] }],
      [baseline && `Baseline: ${this.describeRange(baseline)}`, { baseline: null }],
      [range && this.describeRange(range), { range: null }],
      [focus !== NO_FUNCTION && `Focus: ${model.name(focus)}`, changeFocus(state, NO_FUNCTION)],
      [path.length > 0 && `Zoom${flame.zoomed.depth < path.length ? " (no samples)" : ""}: ` +
        model.name(path[path.length - 1] >> 1), { zoom: [] }]];
    return chips.flatMap(([label, change]) => (label ? [[label, change]] : []));
  }

  showChips() {
    byId("filters").replaceChildren(...this.chips().map(([label, change]) => {
      const chip = button("chip", () => this.app.update(change), element("span", "clip", label));
      chip.ariaLabel = `Remove ${label}`;
      chip.title = label;
      return chip;
    }));
  }
}
