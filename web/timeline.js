// The timeline: its ticks, what each lane's thread did when, and the parts that lie over those.
"use strict";

const TICK_SPACING = 90;
const MIN_COLUMN_WIDTH = 2;
/** A column that holds few samples would draw steady work as a comb. */
const MIN_SAMPLES_IN_COLUMN = 16;

/** What a column is stacked from, bottom first. The modules that have a hue follow MATCH. */
const Layer = Object.freeze({ MATCH: 0, OTHER: 6, KERNEL: 7, OFF_CPU: 8, COUNT: 9 });

class Timeline {
  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.spans = new SpanLanes(app);
    this.heap = new HeapChart(app);
    this.states = new ThreadStates(app);
    // A thread that only waits has its states to show.
    this.rows = new LaneRows(app, this.states.isShown);
    this.brush = new Brush(app, (event) => ({ wait: this.states.waitAt(event, this.rows.shown) }));
    byId("more-lanes").addEventListener("click", () => {
      this.rows.addRows(this.rows.shown.length);
      this.rows.showShares();
      this.draw();
    });
    this.drawnWidth = 0;
  }

  /** @param {Changed} changed */
  show(changed) {
    if (changed("wait")) this.states.showWait();
    const hasNewRows = this.rows.show(changed, Boolean(this.brush.drag));
    byId("timeline").hidden = !this.app.model.facts.durationNs && this.rows.tracks.length < 2;
    if (changed("range")) this.heap.showRange();
    this.brush.show();
    const isResized = changed("size") && this.brush.area.clientWidth !== this.drawnWidth;
    if (hasNewRows || isResized || changed("palette", "matches", "wait")) this.draw();
  }

  /** @param {number} width */
  drawTicks(width) {
    const { binCount, binNs, durationNs } = this.app.model.facts;
    const least = (binCount * binNs * TICK_SPACING) / width;
    const decade = 10 ** Math.floor(Math.log10(least));
    const step = decade * ([1, 2, 5].find((factor) => factor * decade >= least) ?? 10);
    const ticks = [];
    for (let ns = 0; ns < durationNs - least / 2; ns += step) {
      const tick = element("span", "", formatTime(ns, step));
      tick.style.left = `${(100 * ns) / (binCount * binNs)}%`;
      ticks.push(tick);
    }
    byId("ticks").replaceChildren(...ticks);
  }

  /** By function. */
  layers() {
    const { model, palette } = this.app;
    return Uint8Array.from(model.names, (_, id) => {
      const rank = palette.rankOf(id);
      if (model.kind(id) === Kind.KERNEL) return Layer.KERNEL;
      return rank < 0 ? Layer.OTHER : Layer.MATCH + 1 + rank;
    });
  }

  /**
   * The cost by column and layer, and what a bin holds when the thread is fully busy.
   * @param {Track} track @param {Uint8Array} layers @param {number} binsInColumn
   */
  columnsOf(track, layers, binsInColumn) {
    const { model: { facts, cells, frames }, search: { matches } } = this.app;
    const columns = new Float64Array(Math.ceil(facts.binCount / binsInColumn) * Layer.COUNT);
    for (const { first, end, measure } of track.lanes) {
      for (let cell = first; cell < end; cell++) {
        const node = cells.nodes[cell];
        const own = facts.measures[measure].isOffCpu ? Layer.OFF_CPU : layers[frames[node] >> 1];
        const layer = matches?.nodes[node] ? Layer.MATCH : own;
        const length = cells.spans[cell] + 1;
        for (let bin = cells.bins[cell], until = bin + length; bin < until;) {
          const column = Math.floor(bin / binsInColumn);
          const next = Math.min((column + 1) * binsInColumn, until);
          columns[column * Layer.COUNT + layer] += (cells.costs[cell] * (next - bin)) / length;
          bin = next;
        }
      }
    }
    return columns;
  }

  /** @param {number} width */
  binsInColumn(width) {
    const { model: { facts }, state: { view } } = this.app;
    const busiest = this.rows.tracks.reduce((a, b) => (b.cost > a.cost ? b : a));
    const isPoints = !view.measures.every((measure) => facts.measures[measure].isOffCpu);
    const sampleBins = view.unit === "nanoseconds" && view.measures.length === 1
      ? busiest.cost / busiest.samples / facts.binNs : facts.binCount / busiest.samples;
    const wanted = (isPoints && MIN_SAMPLES_IN_COLUMN * sampleBins) || 0;
    const binsInPixel = facts.binCount / width;
    return Math.ceil(clamp(wanted, MIN_COLUMN_WIDTH * binsInPixel, 12 * binsInPixel));
  }

  draw() {
    const { model: { facts }, palette, state: { view }, search: { matches } } = this.app;
    const { shown } = this.rows;
    const width = (this.drawnWidth = this.brush.area.clientWidth);
    if (width <= 0 || !shown.length) return;
    this.drawTicks(width);
    this.spans.draw(width);
    this.heap.draw(width);
    const layers = this.layers();
    const binsInColumn = this.binsInColumn(width);
    const all = shown.map(({ track }) => this.columnsOf(track, layers, binsInColumn));
    const tops = all.map((columns) => Math.max(...columnSums(columns)));
    const isSum = shown.map(({ track }) => track.thread === ALL_THREADS);
    // A full lane is a thread that never stops. Other events have no such limit.
    const full = view.unit === "nanoseconds" && facts.durationNs ? binsInColumn * facts.binNs
      : Math.max(...tops.filter((_, i) => !isSum[i]));
    const colours = palette.layers(matches !== null);
    const heights = shown.map(({ row }) => row.clientHeight);
    shown.forEach(({ canvas }, i) => {
      freshContext(canvas, width, heights[i] - 4);
      paintColumns(canvas, all[i], binsInColumn / facts.binCount, isSum[i] ? tops[i] : full,
        colours, this.states.isShown && !isSum[i] ? (STRIP_HEIGHT + 1) * devicePixelRatio : 0);
    });
    this.states.draw(shown.filter((_, i) => !isSum[i]), width);
  }
}

/** @param {Float64Array} columns */
function columnSums(columns) {
  const sums = new Float64Array(columns.length / Layer.COUNT);
  columns.forEach((cost, i) => (sums[Math.floor(i / Layer.COUNT)] += cost));
  return sums;
}

/**
 * Columns lie on whole pixels of the screen, or seams would show between them.
 * @param {HTMLCanvasElement} canvas @param {Float64Array} columns
 * @param {number} step a column's part of the width
 * @param {number} full the cost that fills the height
 * @param {string[]} colours by layer
 * @param {number} inset the pixels at the bottom that are left free
 */
function paintColumns(canvas, columns, step, full, colours, inset) {
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.resetTransform();
  const [width, height] = [canvas.width, canvas.height - inset];
  const sums = columnSums(columns);
  const tops = sums.map(() => height);
  colours.forEach((colour, layer) => {
    context.fillStyle = colour;
    sums.forEach((sum, column) => {
      const cost = columns[column * Layer.COUNT + layer];
      if (!cost) return;
      const size = (cost / sum) * clamp((height * sum) / full, 2, height);
      const x = Math.round(column * step * width);
      tops[column] -= size;
      context.fillRect(x, tops[column], Math.round((column + 1) * step * width) - x, size);
    });
  });
}
