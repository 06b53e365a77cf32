// A colour tells where code is from. Runtimes and the busiest modules have a hue each.
// Orange is the kernel's.
"use strict";

const MODULE_HUES = [255, 180, 298, 138, 218];
const KERNEL_HUE = 62;
const MATCH_HUE = 345;
const CUT_HUE = 22;
const GREY_HUE = 260;

class Palette {
  /** @param {Selected} selected whose costs rank the modules */
  constructor({ model, functions, whole }) {
    this.model = model;
    this.isDark = false;
    const { runtimes } = model.facts;
    /** By module: the one whose hue it shares, which for a script is the first of its runtime. */
    this.leaders = runtimes.map((runtime, module) => runtime ? runtimes.indexOf(runtime) : module);
    const costs = runtimes.map(() => 0);
    // Where the time goes counts as much as what fills the graph.
    const depth = functions.total.reduce((sum, cost) => sum + cost, 0) / whole;
    model.names.forEach((_, id) => {
      if (model.kind(id) === Kind.USER && model.module(id))
        costs[this.leaders[model.moduleId(id)]] += functions.self[id] + functions.total[id] / depth;
    });
    /** The modules that have a hue. */
    this.ranked = [...costs.keys()].filter((module) => costs[module])
      .sort((a, b) => Number(!runtimes[a]) - Number(!runtimes[b]) || costs[b] - costs[a])
      .slice(0, MODULE_HUES.length);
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
    const rank = this.ranked.length ? this.rankOf(id)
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

  legend() {
    const { modules, runtimes } = this.model.facts;
    const keys = this.ranked.map((module, rank) =>
      [swatch(this.mark(MODULE_HUES[rank])), runtimes[module] || moduleName(modules[module])]);
    keys.push([swatch(this.mark(KERNEL_HUE)), "kernel"],
      [element("span", "swatch inlined"), element("i", "", "inlined")],
      [element("span", "swatch cut"), "cut stack"]);
    return keys.map((key) => element("li", "clip", ...key));
  }
}

/** @param {string} colour */
function swatch(colour) {
  const made = element("span", "swatch");
  made.style.background = colour;
  return made;
}
