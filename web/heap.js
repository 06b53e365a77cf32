// The heap's size over time, beside the RSS, above the threads' lanes.
"use strict";

const HEAP_CHART_HEIGHT = 68;

/** The columns of one of the facts' `heapLevels`. */
const Level = Object.freeze({ BIN: 0, TOP: 1, HEAP: 2, RSS: 3 });

class HeapChart {
  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.levels = app.model.facts.heapLevels;
    byId("heap").hidden = !this.levels.length;
  }

  showRange() {
    const { from, until } = this.app.state.range ?? { from: 0, until: Infinity };
    const before = this.levels.filter((level) => level[Level.BIN] < from).at(-1) ?? [0, 0, 0, 0];
    const within = this.levels.filter(([bin]) => bin >= from && bin < until);
    const most = (/** @type {number} */ column, /** @type {number} */ start) =>
      formatBytes(Math.max(start, ...within.map((level) => level[column])));
    const change = (within.at(-1) ?? before)[Level.HEAP] - before[Level.HEAP];
    byId("heap-top").textContent = most(Level.TOP, before[Level.HEAP]);
    byId("rss-top").textContent = most(Level.RSS, before[Level.RSS]);
    byId("heap-change").textContent = `${change < 0 ? "−" : "+"}${formatBytes(Math.abs(change))}`;
  }

  /** @param {number} width */
  draw(width) {
    if (!this.levels.length) return;
    const canvas = /** @type {HTMLCanvasElement} */ (byId("heap-canvas"));
    const context = freshContext(canvas, width, HEAP_CHART_HEIGHT);
    const style = getComputedStyle(canvas);
    const full = Math.max(1, ...this.levels.map(([, top, , rss]) => Math.max(top, rss)));
    /** @param {number[]} columns that the line passes at each level, in order */
    const trace = (columns) => {
      const path = new Path2D();
      let y = HEAP_CHART_HEIGHT;
      for (const level of this.levels) {
        const x = (level[Level.BIN] * width) / this.app.model.facts.binCount;
        path.lineTo(x, y);
        for (const column of columns) {
          y = HEAP_CHART_HEIGHT - (level[column] / full) * (HEAP_CHART_HEIGHT - 3);
          path.lineTo(x, y);
        }
      }
      path.lineTo(width, y);
      return path;
    };
    const heap = trace([Level.TOP, Level.HEAP]);
    context.lineWidth = 1.5;
    context.lineJoin = "round";
    context.strokeStyle = style.getPropertyValue("--accent");
    context.stroke(heap);
    heap.lineTo(width, HEAP_CHART_HEIGHT);
    context.fillStyle = style.getPropertyValue("--bar");
    context.fill(heap);
    context.strokeStyle = style.getPropertyValue("--warn");
    context.stroke(trace([Level.RSS]));
  }
}
