// A strip under each lane tells whether its thread ran, was runnable or was blocked. A wait that is
// clicked leads to its waker.
"use strict";

const STRIP_HEIGHT = 6;
/** How far beside a wait a click may fall. */
const PICK_PIXELS = 3;
const State = Object.freeze({ RUNNING: 0, RUNNABLE: 1, BLOCKED: 2, COUNT: 3 });
const STATE_NAMES = ["running", "runnable", "blocked"];

/**
 * @typedef {{tid: number, name: string, stack: string, meanwhile: string}} Waker
 * @typedef {{tid: number, startNs: number, lengthNs: number, runnableNs: number, stack: string,
 *   waker: Waker | null}} Wait
 */

class ThreadStates {
  /** @param {App} app */
  constructor(app) {
    this.app = app;
    const { measures, waits } = app.model.facts;
    this.isShown = measures.some(({ isOffCpu }) => isOffCpu) && app.model.facts.durationNs > 0;
    /** By measure: the state that it is time in, or -1. */
    this.states = measures.map(({ unit, isOffCpu, isPreempted }, id) => {
      if (unit !== "nanoseconds") return -1;
      if (isOffCpu) return isPreempted ? State.RUNNABLE : State.BLOCKED;
      const clock = measures.findIndex((other) => other.unit === unit && !other.isOffCpu);
      return id === clock ? State.RUNNING : -1;
    });
    byId("states").hidden = !this.isShown;
    byId("timeline").classList.toggle("has-states", this.isShown);
    byId("next-wait").hidden = !waits.length;
    byId("next-wait").addEventListener("click", () =>
      app.update({ wait: (app.state.wait + 1) % waits.length }, this));
  }

  /** By State. */
  colours() {
    const { palette } = this.app;
    return [palette.mark(150, 1.3), palette.mark(85, 1.3), palette.colour(GREY_HUE, 0.4, 0.1)];
  }

  /** @returns {Wait | undefined} */
  chosenWait() {
    return this.app.model.facts.waits[this.app.state.wait];
  }

  /** The time by column and state. @param {number} thread @param {number} binsInColumn */
  columnsOf(thread, binsInColumn) {
    const { facts, cells: { bins, spans, costs } } = this.app.model;
    const columns = new Float64Array(Math.ceil(facts.binCount / binsInColumn) * State.COUNT);
    /** In bins. @type {(state: number, from: number, until: number, ns: number) => void} */
    const spread = (state, from, until, ns) => {
      for (let at = from; at < until;) {
        const column = Math.floor(at / binsInColumn);
        const next = Math.min((column + 1) * binsInColumn, until);
        columns[column * State.COUNT + state] += (ns * (next - at)) / (until - from);
        at = next;
      }
    };
    for (const lane of facts.lanes) {
      const state = lane.thread === thread ? this.states[lane.measure] : -1;
      for (let cell = lane.first; state >= 0 && cell < lane.end; cell++)
        spread(state, bins[cell], bins[cell] + spans[cell] + 1, costs[cell]);
    }
    for (const { tid, startNs, lengthNs, runnableNs } of facts.waits) {
      if (tid !== facts.threads[thread].tid) continue;
      const until = (startNs + lengthNs) / facts.binNs;
      spread(State.RUNNABLE, until - runnableNs / facts.binNs, until, runnableNs);
      spread(State.BLOCKED, until - runnableNs / facts.binNs, until, -runnableNs);
    }
    return columns;
  }

  /** @param {TrackRow} row @param {number} width */
  drawStrip({ track, canvas }, width) {
    const { binCount, binNs, threads } = this.app.model.facts;
    const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    const binsInColumn = Math.ceil((MIN_COLUMN_WIDTH * binCount) / width);
    const columns = this.columnsOf(track.thread, binsInColumn);
    const colours = this.colours();
    const height = STRIP_HEIGHT * devicePixelRatio;
    const xOf = (/** @type {number} */ ns) => Math.round((ns * canvas.width) / (binCount * binNs));
    for (let column = 0; column * State.COUNT < columns.length; column++) {
      const times = columns.subarray(column * State.COUNT, (column + 1) * State.COUNT)
        .map((ns) => Math.max(ns, 0));
      const sum = times.reduce((a, b) => a + b);
      const x = xOf(column * binsInColumn * binNs);
      let top = canvas.height;
      times.forEach((ns, state) => {
        if (!ns) return;
        const size = (height * ns) / sum;
        context.fillStyle = colours[state];
        context.fillRect(x, (top -= size), xOf((column + 1) * binsInColumn * binNs) - x, size);
      });
    }
    const wait = this.chosenWait();
    if (!wait) return;
    const { tid } = threads[track.thread];
    const [start, end] = [wait.startNs, wait.startNs + wait.lengthNs];
    context.fillStyle = context.strokeStyle = this.app.palette.mark(MATCH_HUE, 1.5);
    context.lineWidth = 2 * devicePixelRatio;
    if (tid === wait.tid)
      context.strokeRect(xOf(start), 1, xOf(end) - xOf(start), canvas.height - 2);
    if (tid === wait.tid || tid === wait.waker?.tid)
      context.fillRect(xOf(end - wait.runnableNs) - devicePixelRatio, 0, 2 * devicePixelRatio,
        canvas.height);
  }

  /** @param {TrackRow[]} rows @param {number} width */
  draw(rows, width) {
    if (!this.isShown) return;
    const colours = this.colours();
    byId("state-legend").replaceChildren(...STATE_NAMES.map((name, state) =>
      element("li", "", swatch(colours[state]), name)));
    for (const row of rows) this.drawStrip(row, width);
  }

  /** The wait under a click, or -1. @param {PointerEvent} event @param {TrackRow[]} rows */
  waitAt({ clientY, offsetX }, rows) {
    const { facts } = this.app.model;
    const clicked = rows.find(({ row }) => {
      const { top, bottom } = row.getBoundingClientRect();
      return clientY >= top && clientY < bottom;
    });
    const thread = clicked && facts.threads[clicked.track.thread];
    if (!this.isShown || !thread) return -1;
    const pixelNs = (facts.binCount * facts.binNs) / byId("brush").clientWidth;
    const ns = offsetX * pixelNs;
    const within = (/** @type {number} */ marginNs) =>
      facts.waits.findIndex(({ tid, startNs, lengthNs }) =>
        tid === thread.tid && ns >= startNs - marginNs && ns <= startNs + lengthNs + marginNs);
    return within(0) >= 0 ? within(0) : within(PICK_PIXELS * pixelNs);
  }

  showWait() {
    const wait = this.chosenWait();
    byId("next-wait").textContent = wait ? "Next longest" : "Longest wait";
    byId("wait").replaceChildren(...(wait ? this.describe(wait) : []));
  }

  /** @param {Wait} wait */
  describe(wait) {
    const line = (/** @type {string | Node} */ head, /** @type {string} */ stack) => {
      const made = element("p", "clip", head, " ", element("span", "muted", stack));
      made.title = stack;
      return made;
    };
    const { model } = this.app;
    const name = model.facts.threads[model.threadOf(wait.tid)]?.name ?? "";
    const runnable = wait.runnableNs ? `, the last ${formatTime(wait.runnableNs)} runnable` : "";
    const lines = [line(`${name} ${wait.tid} waited ${formatTime(wait.lengthNs)}${runnable}`,
      wait.stack)];
    const { waker } = wait;
    if (!waker)
      return wait.runnableNs ? [...lines, line("Woken by a timer or a device", "")] : lines;
    const link = button("link", () => this.showWaker(wait, waker),
      `Woken by ${waker.name} ${waker.tid}`);
    link.disabled = model.threadOf(waker.tid) < 0;
    link.title = link.disabled ? "It has no samples" : "Show what it did during the wait";
    lines.push(line(link, waker.stack));
    return waker.meanwhile ? [...lines, line("after", waker.meanwhile)] : lines;
  }

  /** @param {Wait} wait @param {Waker} waker */
  showWaker({ startNs, lengthNs, runnableNs }, waker) {
    const { model, state } = this.app;
    this.app.update({ threads: [model.threadOf(waker.tid)],
      range: model.rangeOf(startNs, startNs + lengthNs - runnableNs),
      view: model.views.find(({ measures }) => measures.length > 1) ?? state.view });
  }
}
