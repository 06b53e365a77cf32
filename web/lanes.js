// The timeline's rows: a thread in each, busiest first, with its share of the range.
"use strict";

const LANES_AT_A_TIME = 40;
/** With more threads than show at once, a first row adds them all up, and a range reorders them. */
const FEW_THREADS = 6;
const ALL_THREADS = -1;

/**
 * @typedef {{thread: number, lanes: Lane[], cost: number, samples: number}} Track
 * @typedef {{track: Track, row: Element, name: HTMLElement, share: Element,
 *   canvas: HTMLCanvasElement}} TrackRow
 */

class LaneRows {
  /** @param {App} app @param {boolean} showsIdle threads that have no samples in the view */
  constructor(app, showsIdle) {
    this.app = app;
    this.showsIdle = showsIdle;
    /** @type {Track[]} */
    this.tracks = [];
    /** The first of those. @type {TrackRow[]} */
    this.shown = [];
    /** By thread, within the range. @type {Float64Array} */
    this.costs = new Float64Array(0);
  }

  /** @param {number} thread @param {Lane[]} lanes @returns {Track} */
  trackOf(thread, lanes) {
    const { costs, samples } = this.app.model.cells;
    const track = { thread, lanes, cost: 0, samples: 0 };
    for (const { first, end } of lanes) {
      for (let cell = first; cell < end; cell++) {
        track.cost += costs[cell];
        track.samples += samples[cell];
      }
    }
    return track;
  }

  listTracks() {
    const { model: { facts }, state: { view } } = this.app;
    const lanes = facts.lanes.filter(({ measure }) => view.measures.includes(measure));
    /** @type {Lane[][]} */
    const byThread = facts.threads.map(() => []);
    for (const lane of lanes) byThread[lane.thread].push(lane);
    const tracks = byThread.map((own, thread) => this.trackOf(thread, own))
      .filter((track) => track.samples || this.showsIdle).sort((a, b) => b.cost - a.cost);
    if (tracks.length <= FEW_THREADS) return tracks;
    return [this.trackOf(ALL_THREADS, lanes),
      ...tracks.sort((a, b) => this.costs[b.thread] - this.costs[a.thread])];
  }

  /**
   * True if there are new rows to draw.
   * @param {Changed} changed @param {boolean} isDragging so rows must stay where they are
   */
  show(changed, isDragging) {
    const { model, state: { view, range, threads, wait } } = this.app;
    const before = this.shown.at(-1);
    if (changed("view", "range")) this.costs = threadCosts(model, view, range);
    if (changed("view") || (changed("range", "drag") && !isDragging)) this.list(changed("view"));
    if (this.shown.at(-1) !== before || (changed("threads") && threads.length === 1))
      this.reach(threads[0]);
    if (changed("wait") && wait >= 0) this.reach(model.threadOf(model.facts.waits[wait].tid));
    if (changed("selected") || this.shown.at(-1) !== before) this.showShares();
    return this.shown.at(-1) !== before;
  }

  /** @param {boolean} isNewView */
  list(isNewView) {
    const tracks = this.listTracks();
    if (!isNewView && tracks.every(({ thread }, i) => thread === this.tracks[i].thread)) return;
    this.tracks = tracks;
    this.shown = [];
    byId("lanes").replaceChildren();
    byId("lanes-scroller").scrollTop = 0;
    this.addRows(LANES_AT_A_TIME);
  }

  /** Bring a thread's row into view. @param {number | undefined} thread */
  reach(thread) {
    const place = this.tracks.findIndex((track) => track.thread === thread);
    if (place < 0) return;
    if (place >= this.shown.length) this.addRows(place + 1 - this.shown.length);
    const [scroller, { top, bottom }] =
      [byId("lanes-scroller"), this.shown[place].row.getBoundingClientRect()];
    const room = scroller.getBoundingClientRect();
    const covered = this.tracks[0].thread === ALL_THREADS ? this.shown[0].row.clientHeight : 0;
    scroller.scrollTop += Math.min(top - room.top - covered, 0) +
      Math.max(bottom - room.bottom, 0);
  }

  /** @param {number} thread @param {Element} share */
  nameButton(thread, share) {
    const { app } = this;
    if (thread === ALL_THREADS) {
      return button("", () => app.update({ threads: [] }), element("b", "clip", "All threads"),
        share);
    }
    const { name, process, pid, tid } = app.model.facts.threads[thread];
    const made = button("", (event) =>
      app.update(toggleThread(app.state, thread, event.ctrlKey || event.metaKey || event.shiftKey)),
    element("span", "clip", name || "[unknown]"),
    element("span", "muted tid", tid > 0 ? String(tid) : ""), share);
    made.title = `Show only ${name}${pid > 0 ? ` ${tid}, of process ${pid} ${process}` : ""}`;
    return made;
  }

  /** @param {number} count */
  addRows(count) {
    for (const track of this.tracks.slice(this.shown.length, this.shown.length + count)) {
      const [share, canvas] = [element("span", ""), element("canvas", "")];
      const name = this.nameButton(track.thread, share);
      const row = element("div", track.thread === ALL_THREADS ? "lane all" : "lane", name, canvas);
      byId("lanes").append(row);
      this.shown.push({ track, row, name, share, canvas });
    }
    const left = this.tracks.length - this.shown.length;
    byId("more-lanes").hidden = !left;
    byId("more-lanes").textContent = `Show more of ${formatCounted(left, "quieter thread")}`;
  }

  showShares() {
    const { threads } = this.app.state;
    const whole = this.costs.reduce((sum, cost) => sum + cost, 0);
    for (const { track: { thread }, row, name, share } of this.shown) {
      share.textContent = formatPercent(this.costs[thread] ?? whole, whole);
      setPressed(name, threads.includes(thread));
      row.classList.toggle("left-out", threads.length > 0 && !threads.includes(thread));
    }
  }
}
