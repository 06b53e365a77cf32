// How shares changed from one range of time, the baseline, to another. Shares are compared, and not
// costs, so that the ranges can be of any lengths.
"use strict";

/** A change of fewer standard errors is taken for noise. */
const NOISE_ERRORS = 3;

class Comparison {
  /** @param {Selected} before @param {Selected} after */
  constructor(before, after) {
    this.before = before;
    this.after = after;
    const { view, model } = after;
    /** Waits and bytes are weighed one by one, so their count tells nothing of the error. */
    this.knowsNoise = view.unit !== "bytes" &&
      !view.measures.some((measure) => model.facts.measures[measure].isOffCpu);
  }

  /**
   * The two shares from 0 to 1, and their difference.
   * @param {number} costBefore @param {number} costAfter
   */
  ofCosts(costBefore, costAfter) {
    const before = costBefore / this.before.whole || 0;
    const after = costAfter / this.after.whole || 0;
    const [m, n] = [this.before.samples[0], this.after.samples[0]];
    const pooled = (before * m + after * n) / (m + n);
    const error = this.knowsNoise ? Math.sqrt(pooled * (1 - pooled) * (1 / m + 1 / n)) : 0;
    const change = after - before;
    // Where a range has no samples, there is no error either, and nothing is known.
    return { before, after, change, isClear: Math.abs(change) > NOISE_ERRORS * error + 1e-9 };
  }

  /** @param {"self" | "total"} key @param {number} id of a function */
  ofFunction(key, id) {
    return this.ofCosts(this.before.functions[key][id], this.after.functions[key][id]);
  }
}

/** @typedef {ReturnType<Comparison["ofCosts"]>} ShareChange */

/** In points of percent. @param {ShareChange} shares */
function formatChange({ change }) {
  const points = Math.abs(100 * change).toFixed(1);
  return Number(points) ? (change < 0 ? "−" : "+") + points : points;
}

/** Such as "10.0% → 25.0% (+15.0)". @param {ShareChange} shares */
function describeChange(shares) {
  const remark = shares.isClear || Math.abs(shares.change) < 1e-9 ? "" : ", within noise";
  return `${formatPercent(shares.before, 1)} → ${formatPercent(shares.after, 1)} ` +
    `(${formatChange(shares)}${remark})`;
}
