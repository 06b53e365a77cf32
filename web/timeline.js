// A lane for each thread. Dragging across them selects a range of time.
"use strict";

const LANES_AT_A_TIME = 40;
const TICK_SPACING = 90;
const MIN_COLUMN_WIDTH = 2;
/** A column that holds few samples would draw steady work as a comb. */
const MIN_SAMPLES_IN_COLUMN = 16;
const MIN_DRAG = 3;
const KEY_STEPS = 20;

/** What a column is stacked from, bottom first. The modules that have a hue follow MATCH. */
const Layer = Object.freeze({ MATCH: 0, OTHER: 6, KERNEL: 7, OFF_CPU: 8, COUNT: 9 });

/**
 * @typedef {{thread: number, lanes: Lane[], cost: number, samples: number}} Track
 * @typedef {{track: Track, row: Element, button: Element, canvas: HTMLCanvasElement}} TrackRow
 */

class Timeline {
  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.brush = byId("brush");
    this.spans = new SpanLanes(app);
    this.states = new ThreadStates(app);
    /** Busiest first. @type {Track[]} */
    this.tracks = [];
    /** @type {TrackRow[]} */
    this.shown = [];
    /** @type {number | null} */
    this.dragStart = null;

    byId("more-lanes").addEventListener("click", () => {
      this.addRows(this.shown.length);
      this.draw();
    });
    this.brush.addEventListener("keydown", (event) => this.onKey(event));
    this.brush.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      this.dragStart = event.offsetX;
      this.brush.setPointerCapture(event.pointerId);
    });
    this.brush.addEventListener("pointermove", (event) => {
      if (this.dragStart !== null) app.setRange(this.dragged(this.dragStart, event.offsetX));
    });
    this.brush.addEventListener("pointerup", (event) => {
      if (this.dragStart === null) return;
      app.setRange(this.dragged(this.dragStart, event.offsetX));
      if (!app.range) this.states.pick(event);
    });
    this.brush.addEventListener("lostpointercapture", () => (this.dragStart = null));
  }

  /** @param {number} startX @param {number} endX @returns {BinRange | null} */
  dragged(startX, endX) {
    const { binCount, durationNs } = this.app.model.facts;
    if (Math.abs(endX - startX) < MIN_DRAG || !durationNs) return null;
    const scale = binCount / this.brush.clientWidth;
    const from = clamp(Math.floor(Math.min(startX, endX) * scale), 0, binCount - 1);
    return { from, until: clamp(Math.ceil(Math.max(startX, endX) * scale), from + 1, binCount) };
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const { binCount, durationNs } = this.app.model.facts;
    const direction = ["ArrowLeft", "", "ArrowRight"].indexOf(event.key) - 1;
    if (Math.abs(direction) !== 1 || event.altKey || !durationNs) return;
    event.preventDefault();
    const step = Math.ceil(binCount / KEY_STEPS);
    const { range } = this.app;
    if (!range) {
      const from = direction > 0 ? 0 : binCount - step;
      this.app.setRange({ from, until: from + step });
    } else if (event.shiftKey) {
      const until = clamp(range.until + direction * step, range.from + 1, binCount);
      this.app.setRange({ from: range.from, until });
    } else {
      const shift = clamp(direction * step, -range.from, binCount - range.until);
      this.app.setRange({ from: range.from + shift, until: range.until + shift });
    }
  }

  /** Follow a change of view. */
  rebuild() {
    const { model: { facts, cells }, view } = this.app;
    /** @type {Track[]} */
    const tracks = facts.threads.map((_, thread) => ({ thread, lanes: [], cost: 0, samples: 0 }));
    for (const lane of facts.lanes.filter(({ measure }) => view.measures.includes(measure))) {
      const track = tracks[lane.thread];
      track.lanes.push(lane);
      for (let cell = lane.first; cell < lane.end; cell++) {
        track.cost += cells.costs[cell];
        track.samples += cells.samples[cell];
      }
    }
    // A thread that only waits has its states to show.
    this.tracks = tracks.filter((track) => track.samples || this.states.isShown)
      .sort((a, b) => b.cost - a.cost);
    this.shown = [];
    byId("lanes").replaceChildren();
    byId("timeline").hidden = !facts.durationNs && this.tracks.length < 2;
    this.addRows(LANES_AT_A_TIME);
  }

  /** @param {number} count */
  addRows(count) {
    const whole = this.tracks.reduce((sum, track) => sum + track.cost, 0);
    for (const track of this.tracks.slice(this.shown.length, this.shown.length + count)) {
      const { name, process, pid, tid } = this.app.model.facts.threads[track.thread];
      const button = element("button", "", element("span", "clip", name || "[unknown]"),
        element("span", "muted", tid > 0 ? String(tid) : ""),
        element("span", "", formatPercent(track.cost, whole)));
      button.title = `Show only ${name}${pid > 0 ? `, of process ${pid} ${process}` : ""}`;
      button.addEventListener("click", (event) =>
        this.app.toggleThread(track.thread, event.ctrlKey || event.metaKey || event.shiftKey));
      const canvas = element("canvas", "");
      const row = element("div", "lane", button, canvas);
      byId("lanes").append(row);
      this.shown.push({ track, row, button, canvas });
    }
    const left = this.tracks.length - this.shown.length;
    byId("more-lanes").hidden = !left;
    byId("more-lanes").textContent = `Show more of ${formatCounted(left, "quieter thread")}`;
    this.showSelection();
  }

  showSelection() {
    const { range, threads, model } = this.app;
    for (const { track, row, button } of this.shown) {
      button.ariaPressed = String(threads.has(track.thread));
      row.classList.toggle("left-out", threads.size > 0 && !threads.has(track.thread));
    }
    const marker = byId("range");
    marker.hidden = !range;
    if (!range) return;
    marker.style.left = `${(100 * range.from) / model.facts.binCount}%`;
    marker.style.width = `${(100 * (range.until - range.from)) / model.facts.binCount}%`;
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
    const { model: { facts, cells, frames }, matches } = this.app;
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
    const { model: { facts }, view } = this.app;
    const busiest = this.tracks[0];
    const isPoints = !view.measures.every((measure) => facts.measures[measure].isOffCpu);
    const sampleBins = view.unit === "nanoseconds" && view.measures.length === 1
      ? busiest.cost / busiest.samples / facts.binNs : facts.binCount / busiest.samples;
    const wanted = isPoints ? MIN_SAMPLES_IN_COLUMN * sampleBins : 0;
    const binsInPixel = facts.binCount / width;
    return Math.ceil(clamp(wanted, MIN_COLUMN_WIDTH * binsInPixel, 12 * binsInPixel));
  }

  draw() {
    const { model: { facts }, palette, view, matches } = this.app;
    const width = this.brush.clientWidth;
    if (width <= 0 || !this.shown.length) return;
    this.drawTicks(width);
    this.spans.draw(width);
    this.app.heapChart.draw(width);
    const layers = this.layers();
    const binsInColumn = this.binsInColumn(width);
    const all = this.shown.map(({ track }) => this.columnsOf(track, layers, binsInColumn));
    // A full lane is a thread that never stops. Other events have no such limit.
    const full = view.unit === "nanoseconds" && facts.durationNs ? binsInColumn * facts.binNs
      : Math.max(...all.map((columns) => Math.max(...columnSums(columns))));
    const colours = palette.layers(matches !== null);
    const heights = this.shown.map(({ canvas }) => canvas.parentElement?.clientHeight ?? 0);
    this.shown.forEach(({ canvas }, i) => {
      freshContext(canvas, width, heights[i] - 4);
      paintColumns(canvas, all[i], binsInColumn / facts.binCount, full, colours,
        this.states.isShown ? (STRIP_HEIGHT + 1) * devicePixelRatio : 0);
    });
    this.states.draw(this.shown, width);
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
