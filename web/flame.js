// The flame graph: which boxes show, and what the pointer and the keys do with them.
"use strict";

const MIN_BOX_WIDTH = 0.6;
const ZOOM_MS = 160;
const TOOLTIP_LETTERS = 400;

/** @typedef {{start: number, cost: number}} Stretch the part of the graph that fills the width */

class Flame {
  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.scroller = byId("flame");
    this.canvas = /** @type {HTMLCanvasElement} */ (byId("flame-canvas"));
    /** @type {FlamePainter} */
    this.painter = new FlamePainter(app, this);
    this.root = this.zoomed = this.cursor = rootBox(app.selected, false, NO_FUNCTION);
    /** @type {Box | null} */
    this.hovered = null;
    /** @type {Stretch} */
    this.stretch = this.root;
    /** What can be seen, by depth. @type {Box[][]} */
    this.rows = [];
    this.animation = 0;

    this.scroller.addEventListener("scroll", () => this.paint());
    this.scroller.addEventListener("keydown", (event) => this.onKey(event));
    this.scroller.addEventListener("focus", () => this.paint());
    this.scroller.addEventListener("blur", () => this.paint());
    this.canvas.addEventListener("pointermove", (event) => this.hover(this.boxAt(event), event));
    this.canvas.addEventListener("pointerleave", (event) => this.hover(null, event));
    this.canvas.addEventListener("click", (event) => {
      const box = this.boxAt(event);
      this.hover(null, event);
      if (box) this.open(box);
    });
  }

  /** @param {Changed} changed */
  show(changed) {
    const { state, palette, comparison } = this.app;
    if (changed("selected", "palette"))
      byId("legend").replaceChildren(...palette.legend(comparison));
    if (changed("isInverted", "focus")) this.scroller.scrollTop = 0;
    if (changed("selected", "isInverted", "focus")) this.rebuild();
    else if (changed("zoom")) this.zoom(this.root.follow(state.zoom.flat()));
    else if (changed("size")) this.draw();
    else if (changed("palette", "matches", "chosen")) this.paint();
    if (changed("zoom", "isInverted", "focus")) this.revealZoomed();
  }

  /** The address, Back and Escape can lead to a box that is far from the rows in view. */
  revealZoomed() {
    const { scroller } = this;
    const top = this.zoomed.depth * ROW_HEIGHT;
    if (top < scroller.scrollTop || top + ROW_HEIGHT > scroller.scrollTop + scroller.clientHeight)
      scroller.scrollTop = top - 2 * ROW_HEIGHT;
  }

  rebuild() {
    const { selected, comparison, state: { isInverted, focus, zoom } } = this.app;
    this.root = rootBox(selected, isInverted, focus);
    if (comparison) this.root.twin = rootBox(comparison.before, isInverted, focus);
    this.stretch = this.zoomed = this.root.follow(zoom.flat());
    this.hovered = null;
    byId("tooltip").hidden = true;
    cancelAnimationFrame(this.animation);
    byId("empty").hidden = this.root.cost > 0;
    this.setCursor(this.zoomed);
    this.draw();
  }

  /** @param {Box} box */
  open(box) {
    const { app } = this;
    const chosen = box.id === NO_FUNCTION ? app.state.chosen : box.id;
    app.update({ chosen, ...changeZoom(app.state, box.path()) });
  }

  /** @param {Box} box */
  zoom(box) {
    const from = this.stretch;
    const began = performance.now();
    const duration = matchMedia("(prefers-reduced-motion)").matches ? 0 : ZOOM_MS;
    const step = () => {
      const left = duration ? Math.max(1 - (performance.now() - began) / duration, 0) ** 3 : 0;
      this.stretch = { start: box.start + (from.start - box.start) * left,
        cost: box.cost + (from.cost - box.cost) * left };
      this.draw();
      if (left) this.animation = requestAnimationFrame(step);
    };
    this.zoomed = box;
    this.setCursor(box);
    cancelAnimationFrame(this.animation);
    step();
  }

  draw() {
    const { start, cost } = this.stretch;
    const least = (cost * MIN_BOX_WIDTH) / Math.max(this.scroller.clientWidth, 1);
    // A neighbour may reach into the stretch by a rounding error.
    const isSeen = (/** @type {Box} */ box) => box.cost >= least &&
      box.start + box.cost > start + least / 2 && box.start < start + cost - least / 2;
    this.rows = [];
    for (let row = cost ? [this.root] : []; row.length;) {
      this.rows.push(row);
      row = row.flatMap((box) => box.children().filter(isSeen));
    }
    const depth = Math.max(this.rows.length, this.zoomed.depth + 1);
    const height = Math.max(depth * ROW_HEIGHT + 8, this.scroller.clientHeight);
    byId("flame-extent").style.height = `${height}px`;
    this.paint();
  }

  paint() {
    this.painter.paint();
  }

  /** @param {MouseEvent} event */
  boxAt(event) {
    const row = this.rows[Math.floor((event.offsetY + this.scroller.scrollTop) / ROW_HEIGHT)];
    const at = this.stretch.start + (event.offsetX / this.scroller.clientWidth) * this.stretch.cost;
    return row?.find((box) => at >= box.start && at < box.start + box.cost) ?? null;
  }

  /** @param {Box} box */
  describe(box) {
    const { selected, comparison } = this.app;
    const cost = comparison ? describeChange(comparison.ofCosts(box.twin?.cost ?? 0, box.cost))
      : selected.describe(box.cost);
    return `${cost} · ${formatCounted(box.samples, "sample")}`;
  }

  /** @param {Box} box */
  tooltipOf(box) {
    const { model, selected, state: { isInverted } } = this.app;
    const self = box.children().reduce((left, child) => left - child.cost, box.cost);
    const tags = [box.frame & 1 ? "inlined" : "",
      model.kind(box.id) === Kind.KERNEL ? "kernel" : "", model.origin(box.id)];
    const hasSelf = !isInverted && self > box.cost * 1e-9;
    const whole = cutText(model.wholeNames[box.id] ?? "", TOOLTIP_LETTERS);
    return [element("h2", "", fitName(model.name(box.id), TOOLTIP_LETTERS)),
      element("p", "", this.describe(box)),
      element("p", "", hasSelf ? `Self ${selected.describe(self)}` : ""),
      element("p", "muted", tags.filter(Boolean).join(" · ")),
      ...(whole ? [element("p", "code muted", whole)] : [])];
  }

  /** @param {Box | null} box @param {MouseEvent} event */
  hover(box, event) {
    const tooltip = byId("tooltip");
    tooltip.hidden = !box;
    if (box !== this.hovered) {
      this.hovered = box;
      this.canvas.style.cursor = box ? "pointer" : "";
      if (box) tooltip.replaceChildren(...this.tooltipOf(box));
      this.paint();
    }
    if (!box) return;
    const { offsetWidth, offsetHeight } = tooltip;
    const fitsBelow = event.clientY + 20 + offsetHeight < innerHeight;
    tooltip.style.left = `${clamp(event.clientX + 14, 4, innerWidth - offsetWidth - 8)}px`;
    tooltip.style.top = `${Math.max(event.clientY + (fitsBelow ? 20 : -12 - offsetHeight), 4)}px`;
  }

  /** @param {Box} box */
  setCursor(box) {
    this.cursor = box;
    byId("status").replaceChildren(element("span", "clip", this.app.model.name(box.id)),
      element("span", "", ` · ${this.describe(box)}`));
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const { cursor } = this;
    const row = this.rows[cursor.depth] ?? [];
    /** @type {Record<string, Box | null | undefined>} */
    const targets = {
      ArrowUp: cursor.parent,
      ArrowDown: this.rows[cursor.depth + 1]?.find((box) => box.parent === cursor),
      ArrowLeft: row[row.indexOf(cursor) - 1],
      ArrowRight: row[row.indexOf(cursor) + 1],
      Home: this.root,
      Enter: cursor,
    };
    if (!(event.key in targets) || event.altKey) return;
    event.preventDefault();
    const target = targets[event.key];
    if (!target) return;
    if (event.key === "Enter") {
      this.open(target);
      return;
    }
    this.setCursor(target);
    const top = target.depth * ROW_HEIGHT;
    const { scrollTop, clientHeight } = this.scroller;
    this.scroller.scrollTop = clamp(scrollTop, top + 2 * ROW_HEIGHT - clientHeight, top);
    if (target.id !== NO_FUNCTION) this.app.update({ chosen: target.id }, this);
    this.paint();
  }
}
