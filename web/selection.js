// The samples of one view, some threads and a range of time, added up by node and by function.
"use strict";

/**
 * @typedef {{from: number, until: number}} BinRange
 * @typedef {{id: number, cost: number}} Relative a caller or a callee
 */

/**
 * A wait counts for the part of it that lies in the range.
 * @param {Model["cells"]} cells @param {number} cell @param {BinRange} range
 */
function partInRange({ bins, spans }, cell, { from, until }) {
  const length = spans[cell] + 1;
  return Math.max(Math.min(bins[cell] + length, until) - Math.max(bins[cell], from), 0) / length;
}

/** By thread. @param {Model} model @param {View} view @param {BinRange | null} range */
function threadCosts({ facts, cells }, view, range) {
  const costs = new Float64Array(facts.threads.length);
  for (const { measure, thread, first, end } of facts.lanes) {
    if (!view.measures.includes(measure)) continue;
    for (let cell = first; cell < end; cell++)
      costs[thread] += cells.costs[cell] * (range ? partInRange(cells, cell, range) : 1);
  }
  return costs;
}

class Selected {
  /**
   * @param {Model} model @param {View} view
   * @param {number[]} threads none for all
   * @param {BinRange | null} range
   */
  constructor(model, view, threads, range) {
    this.model = model;
    this.view = view;
    const { parents } = model;
    this.selfCosts = new Float64Array(parents.length);
    this.selfSamples = new Float64Array(parents.length);
    for (const lane of model.facts.lanes) {
      const sign = lane.measure === view.less ? -1 : Number(view.measures.includes(lane.measure));
      if (sign && (!threads.length || threads.includes(lane.thread)))
        this.addLane(lane, range ?? { from: 0, until: model.facts.binCount }, sign);
    }
    // A stack that shrank is not drawn.
    if (view.less !== undefined) {
      this.selfCosts = this.selfCosts.map((cost) => Math.max(cost, 0));
      this.selfSamples = this.selfSamples.map((count) => Math.max(count, 0));
    }

    const costs = (this.costs = this.selfCosts.slice());
    const samples = (this.samples = this.selfSamples.slice());
    for (let node = parents.length - 1; node; node--) {
      costs[parents[node]] += costs[node];
      samples[parents[node]] += samples[node];
    }
    this.whole = costs[0];
    this.functions = this.byFunction();
  }

  /** @param {Lane} lane @param {BinRange} range @param {number} sign */
  addLane({ first, end }, range, sign) {
    const { cells } = this.model;
    const { nodes, samples, costs } = cells;
    const { selfCosts, selfSamples } = this;
    for (let cell = first; cell < end; cell++) {
      const part = partInRange(cells, cell, range);
      if (!part) continue;
      selfCosts[nodes[cell]] += sign * costs[cell] * part;
      selfSamples[nodes[cell]] += sign * samples[cell];
    }
  }

  byFunction() {
    const { frames, ends, names } = this.model;
    const { selfCosts, costs } = this;
    const self = new Float64Array(names.length);
    const total = new Float64Array(names.length);
    // A recursive function counts once in a sample's total: at its outermost frame.
    const countedUntil = new Int32Array(names.length);
    for (let node = 1; node < frames.length; node++) {
      const id = frames[node] >> 1;
      self[id] += selfCosts[node];
      if (node < countedUntil[id]) continue;
      total[id] += costs[node];
      countedUntil[id] = ends[node];
    }
    return { self, total };
  }

  /** The nodes of a function that have no caller of that function. @param {number} id */
  outermost(id) {
    const { frames, ends } = this.model;
    const nodes = [];
    for (let node = 1; node < frames.length; node++) {
      if (frames[node] >> 1 !== id) continue;
      if (this.costs[node]) nodes.push(node);
      node = ends[node] - 1;
    }
    return nodes;
  }

  /** A sample counts once for each pair of caller and callee in it. @param {number} id */
  relatives(id) {
    const { frames, parents, ends } = this.model;
    /** @type {Map<number, Relative & {countedUntil: number}>[]} */
    const [callers, callees] = [new Map(), new Map()];
    const count = (/** @type {typeof callers} */ map, /** @type {number} */ other,
      /** @type {number} */ node) => {
      const relative = map.get(other) ?? { id: other, cost: 0, countedUntil: 0 };
      if (node < relative.countedUntil || !this.costs[node]) return;
      relative.cost += this.costs[node];
      relative.countedUntil = ends[node];
      map.set(other, relative);
    };
    for (let node = 1; node < frames.length; node++) {
      const callee = frames[node] >> 1;
      const caller = frames[parents[node]] >> 1;
      if (callee === id && caller !== NO_FUNCTION) count(callers, caller, node);
      if (caller === id) count(callees, callee, node);
    }
    return [callers, callees].map((map) => [...map.values()].sort((a, b) => b.cost - a.cost));
  }

  /** A function's lines, dearest first. A sample counts once for each. @param {number} id */
  lines(id) {
    const { frames, ends, places, placeOf, facts } = this.model;
    /** @type {Map<number, LineCost & {countedUntil: number}>} */
    const lines = new Map();
    const weights = facts.hasCallersLines ? this.costs : this.selfCosts;
    for (let node = 1; node < frames.length; node++) {
      if (frames[node] >> 1 !== id || !weights[node]) continue;
      const [file, line] = [places[3 * placeOf[node] + 1], places[3 * placeOf[node] + 2]];
      const key = file * 2 ** 32 + line;
      const cost = lines.get(key) ?? { file, line, self: 0, total: 0, countedUntil: 0 };
      lines.set(key, cost);
      cost.self += this.selfCosts[node];
      if (node < cost.countedUntil) continue;
      cost.total += weights[node];
      cost.countedUntil = ends[node];
    }
    return [...lines.values()].sort((a, b) => b.total - a.total);
  }

  /** The cost of the samples that end in the marked nodes. @param {Uint8Array} marks */
  costOf(marks) {
    let cost = 0;
    for (let node = 0; node < marks.length; node++) cost += marks[node] * this.selfCosts[node];
    return cost;
  }

  /** Such as "12.5% · 30.0 ms". @param {number} cost */
  describe(cost) {
    return `${formatPercent(cost, this.whole)} · ${formatAmount(cost, this.view.unit)}`;
  }
}
