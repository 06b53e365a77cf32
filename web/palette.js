// A colour tells where code is from. Runtimes and the busiest modules have a hue each.
// Orange is the kernel's.
"use strict";

const MODULE_HUES = [255, 180, 298, 138, 218];
const KERNEL_HUE = 62;
const MATCH_HUE = 345;
const CUT_HUE = 22;
const GREY_HUE = 260;
const GREW_HUE = 25;
const SHRANK_HUE = 250;

class Palette {
  /** @param {Model} model */
  constructor(model) {
    this.model = model;
    this.isDark = false;
    const { runtimes } = model.facts;
    /** By module: the one whose hue it shares, which for a script is the first of its runtime. */
    this.leaders = runtimes.map((runtime, module) => runtime ? runtimes.indexOf(runtime) : module);
    /** By hue: the module that has it, or -1. */
    this.ranked = MODULE_HUES.map(() => -1);
    /** What else there is in the view, for its legend. */
    this.has = { modules: false, others: false, kernel: false, inlined: false, cut: false,
      waits: false };
  }

  /** Give the hues to a view's modules. One that has a hue keeps it. @param {Selected} all */
  rank({ view, functions: { self, total }, whole, costs: nodeCosts }) {
    const { model } = this;
    const { runtimes, measures } = model.facts;
    const costs = runtimes.map(() => 0);
    // Where the time goes counts as much as what fills the graph.
    const depth = total.reduce((sum, cost) => sum + cost, 0) / whole;
    const ids = [...total.keys()].filter((id) => total[id]);
    for (const id of ids) {
      if (model.kind(id) === Kind.USER && model.module(id))
        costs[this.leaders[model.moduleId(id)]] += self[id] + total[id] / depth;
    }
    const modules = [...costs.keys()].filter((module) => costs[module])
      .sort((a, b) => Number(!runtimes[a]) - Number(!runtimes[b]) || costs[b] - costs[a]);
    const best = modules.slice(0, MODULE_HUES.length);
    const newcomers = best.filter((module) => !this.ranked.includes(module));
    this.ranked = this.ranked.map((module) =>
      (best.includes(module) ? module : newcomers.shift() ?? -1));
    this.has = { modules: best.length > 0, others: modules.length > best.length,
      kernel: ids.some((id) => model.kind(id) === Kind.KERNEL),
      inlined: model.frames.some((frame, node) => frame & 1 && nodeCosts[node]),
      cut: ids.some((id) => model.kind(id) === Kind.MARKER),
      waits: view.measures.some((measure) => measures[measure].isOffCpu) };
  }

  /** Its place among the hues, or -1. @param {number} id of a function */
  rankOf(id) {
    return this.ranked.indexOf(this.leaders[this.model.moduleId(id)]);
  }

  /**
   * @param {number} hue
   * @param {number} vividness 0 for grey, and 1 for a box
   * @param {number} [fade] from 0, to 1 for the colour of the background
   */
  colour(hue, vividness, fade = 0) {
    const [light, background, chroma] = this.isDark ? [0.5, 0.22, 0.098] : [0.815, 1, 0.092];
    const lightness = light + (background - light) * fade;
    return `oklch(${lightness.toFixed(3)} ${(chroma * vividness * (1 - fade)).toFixed(3)} ${hue})`;
  }

  /** @param {number} id of a function @returns {number | undefined} none for grey */
  hueOf(id) {
    // Folded stacks have no modules.
    const rank = this.has.modules ? this.rankOf(id)
      : (Math.imul(id, 0x85ebca6b) >>> 8) % MODULE_HUES.length;
    return [MODULE_HUES[rank], KERNEL_HUE, CUT_HUE][this.model.kind(id)];
  }

  /** @param {number} id of a function @param {number} [fade] */
  ofFunction(id, fade = 0) {
    const kind = this.model.kind(id);
    if (kind === Kind.ELIDED) return this.colour(GREY_HUE, 0.15, Math.max(fade, 0.5));
    if (kind === Kind.MARKER) return this.colour(CUT_HUE, 1.2, fade);
    if (kind === Kind.KERNEL) return this.colour(KERNEL_HUE, 1.3, fade);
    const hue = this.hueOf(id);
    return hue ? this.colour(hue, 1, fade) : this.colour(GREY_HUE, 0.22, fade);
  }

  /** The more of a share came or went, the stronger. @param {ShareChange} shares
   * @param {number} fade */
  ofChange({ before, after, change, isClear }, fade) {
    if (!isClear) return this.colour(GREY_HUE, 0.15, Math.max(fade, 0.35));
    const strength = Math.abs(change) / Math.max(before, after);
    return this.colour(change > 0 ? GREW_HUE : SHRANK_HUE, 0.45 + 0.9 * strength, fade);
  }

  /** Neighbours differ a little, so that the eye can follow one function. @param {number} id */
  static shade(id) {
    return (Math.imul(id + 1, 0x9e3779b1) >>> 29) * 0.04;
  }

  /** Stronger than a box, for small marks. @param {number} hue @param {number} [vividness] */
  mark(hue, vividness = 1) {
    return `oklch(${this.isDark ? 0.66 : 0.72} ${0.125 * vividness} ${hue})`;
  }

  /** @param {number} id of a function */
  markOf(id) {
    const hue = this.hueOf(id);
    return hue ? this.mark(hue) : this.mark(GREY_HUE, 0.15);
  }

  /** By Layer. @param {boolean} isSearching */
  layers(isSearching) {
    const ofCode = (/** @type {number} */ hue, vividness = 0.9) =>
      isSearching ? this.colour(hue, vividness, 0.5) : this.mark(hue, vividness);
    return [this.mark(MATCH_HUE, 1.5), ...MODULE_HUES.map((hue) => ofCode(hue)),
      ofCode(GREY_HUE, 0.15), ofCode(KERNEL_HUE), this.colour(GREY_HUE, 0.25, 0.3)];
  }

  /** Of what the view has. @param {Comparison | null} comparison */
  legend(comparison) {
    const { has, model: { facts: { modules, runtimes } } } = this;
    const grey = swatch(this.mark(GREY_HUE, 0.15));
    /** @typedef {[isShown: boolean, swatch: Node, label: Node | string]} Key */
    /** @type {Key[]} */
    const ofColours = comparison ? [
      [true, swatch(this.mark(GREW_HUE, 1.3)), "grew"],
      [true, swatch(this.mark(SHRANK_HUE, 1.3)), "shrank"],
      [true, grey, comparison.knowsNoise ? "within noise" : "unchanged"],
    ] : [
      ...this.ranked.map((module, rank) => /** @type {Key} */ ([module >= 0,
        swatch(this.mark(MODULE_HUES[rank])),
        runtimes[module] || moduleName(modules[module] ?? "")])),
      [has.others, grey, "other"],
      [has.kernel, swatch(this.mark(KERNEL_HUE)), "kernel"],
      [has.waits, swatch(this.layers(false)[Layer.OFF_CPU]), "waits, in lanes"],
    ];
    /** @type {Key[]} */
    const keys = [...ofColours,
      [has.inlined, element("span", "swatch inlined"), element("i", "", "inlined")],
      [has.cut, element("span", "swatch cut"), "cut stack"]];
    return keys.filter(([isShown]) => isShown).map(([, ...key]) => element("li", "clip", ...key));
  }
}

/** @param {string} colour */
function swatch(colour) {
  const made = element("span", "swatch");
  made.style.background = colour;
  return made;
}
