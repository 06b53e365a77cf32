// The boxes of a flame graph. Children are found when they are first asked for, so the work
// follows what is on the screen, and not the size of the profile.
"use strict";

/**
 * What a graph weighs its nodes by.
 * @typedef {{model: Model, isInverted: boolean, costs: Float64Array, samples: Float64Array}} Scale
 */

class Box {
  /** @param {Scale} scale @param {Box | null} parent @param {number} frame as in Model.frames */
  constructor(scale, parent, frame) {
    this.scale = scale;
    this.parent = parent;
    this.frame = frame;
    this.id = frame >> 1;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    this.start = 0;
    this.cost = 0;
    this.samples = 0;
    /** The nodes that are merged in it. @type {number[]} */
    this.nodes = [];
    /** For each, the node whose weight it carries. @type {number[]} */
    this.sources = [];
    /** @type {Box[] | null} */
    this.known = null;
    /** @type {Map<number, Box> | null} */
    this.byFrame = null;
    /** In a comparison, the same box of the baseline's graph, if that has it.
     * @type {Box | undefined} */
    this.twin = undefined;
  }

  /** @param {number} node @param {number} source */
  add(node, source) {
    this.nodes.push(node);
    this.sources.push(source);
    this.cost += this.scale.costs[source];
    this.samples += this.scale.samples[source];
  }

  /** Widest first. @returns {Box[]} */
  children() {
    if (this.known) return this.known;
    const { frames, parents, ends } = this.scale.model;
    /** @type {Map<number, Box>} */
    const byFrame = new Map();
    this.byFrame = byFrame;
    const place = (/** @type {number} */ node, /** @type {number} */ source) => {
      let box = byFrame.get(frames[node]);
      if (!box) byFrame.set(frames[node], (box = new Box(this.scale, this, frames[node])));
      box.add(node, source);
    };
    this.nodes.forEach((node, i) => {
      if (this.scale.isInverted) {
        const next = node ? parents[node] : this.sources[i];
        if (next) place(next, this.sources[i]);
      } else {
        for (let child = node + 1; child < ends[node]; child = ends[child])
          if (this.scale.costs[child]) place(child, child);
      }
    });
    this.known = [...byFrame.values()].sort((a, b) => b.cost - a.cost || a.frame - b.frame);
    let start = this.start;
    for (const child of this.known) {
      child.twin = this.twin?.child(child.frame);
      child.start = start;
      start += child.cost;
    }
    this.nodes = this.sources = [];
    return this.known;
  }

  /** @param {number} frame */
  child(frame) {
    this.children();
    return this.byFrame?.get(frame);
  }

  /** The frames from below the root to this box. */
  path() {
    const frames = [];
    for (let box = /** @type {Box} */ (this); box.parent; box = box.parent) frames.push(box.frame);
    return frames.reverse();
  }

  /** The last box on a path that has samples. @param {number[]} path */
  follow(path) {
    let box = /** @type {Box} */ (this);
    for (const frame of path) {
      const child = box.child(frame);
      if (!child) break;
      box = child;
    }
    return box;
  }
}

/**
 * @param {Selected} selected @param {boolean} isInverted
 * @param {number} focus a function whose calls are merged at the root, or NO_FUNCTION
 */
function rootBox(selected, isInverted, focus) {
  const startsAtLeaves = isInverted && focus === NO_FUNCTION;
  const costs = startsAtLeaves ? selected.selfCosts : selected.costs;
  const samples = startsAtLeaves ? selected.selfSamples : selected.samples;
  const root = new Box({ model: selected.model, isInverted, costs, samples }, null, 2 * focus);
  if (startsAtLeaves) {
    for (let node = 1; node < costs.length; node++) if (costs[node]) root.add(0, node);
  } else {
    const nodes = focus === NO_FUNCTION ? [0] : selected.outermost(focus);
    for (const node of nodes) root.add(node, node);
  }
  return root;
}
