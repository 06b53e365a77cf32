// The flame graph. The canvas is as large as its window, however deep the stacks are.
"use strict";

const ROW_HEIGHT = 20;
const MIN_BOX_WIDTH = 0.6;
const TEXT_INSET = 5;
const ZOOM_MS = 160;

/** @typedef {{start: number, cost: number}} Stretch the part of the graph that fills the width */

class Flame {
  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.scroller = byId("flame");
    this.canvas = /** @type {HTMLCanvasElement} */ (byId("flame-canvas"));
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

  /** Follow a change of the samples, the direction or the focus. @param {boolean} keepsZoom */
  rebuild(keepsZoom) {
    const { selected, isInverted, focus } = this.app;
    this.root = rootBox(selected, isInverted, focus);
    this.stretch = this.zoomed = keepsZoom ? this.root.counterpart(this.zoomed) : this.root;
    this.hovered = null;
    cancelAnimationFrame(this.animation);
    if (!keepsZoom) this.scroller.scrollTop = 0;
    byId("empty").hidden = this.root.cost > 0;
    this.setCursor(this.zoomed);
    this.draw();
  }

  /** @param {Box} box */
  open(box) {
    if (box.id !== NO_FUNCTION) this.app.choose(box.id);
    this.zoom(box);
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
    this.app.showFilters();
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
    const height = Math.max(this.rows.length * ROW_HEIGHT + 8, this.scroller.clientHeight);
    byId("flame-extent").style.height = `${height}px`;
    this.paint();
  }

  /** @param {Box} box */
  rectangle(box) {
    const width = this.scroller.clientWidth;
    const scale = width / this.stretch.cost;
    const x = Math.max((box.start - this.stretch.start) * scale, 0);
    const right = Math.min((box.start + box.cost - this.stretch.start) * scale, width);
    return { x, y: box.depth * ROW_HEIGHT - this.scroller.scrollTop, width: right - x };
  }

  paint() {
    const { clientWidth, clientHeight, scrollTop } = this.scroller;
    this.canvas.style.width = `${clientWidth}px`;
    this.canvas.style.height = `${clientHeight}px`;
    const context = freshContext(this.canvas, clientWidth, clientHeight);
    const style = getComputedStyle(this.scroller);
    const font = `11px ${style.getPropertyValue("--mono")}`;
    context.font = font;
    const pen = { font, ink: style.color, letterWidth: context.measureText("m").width };
    const rows = this.rows.slice(Math.floor(Math.max(scrollTop, 0) / ROW_HEIGHT),
      Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT));
    const hasKeyboard = this.scroller.matches(":focus-visible");
    for (const box of rows.flat()) {
      this.paintBox(context, box, pen);
      if (box === this.hovered || (hasKeyboard && box === this.cursor))
        this.outline(context, box, pen.ink, 1.5);
      else if (box.id === this.app.chosen && this.app.marksChosen)
        this.outline(context, box, style.getPropertyValue("--accent"), 1.5);
    }
  }

  /**
   * @param {CanvasRenderingContext2D} context @param {Box} box
   * @param {{font: string, ink: string, letterWidth: number}} pen
   */
  paintBox(context, box, pen) {
    const { model, palette, matches } = this.app;
    const { x, y, width } = this.rectangle(box);
    const isInlined = box.frame & 1;
    const isCut = model.kind(box.id) === Kind.MARKER;
    const isMatch = matches?.functions[box.id];
    const isFaded = !isMatch && (matches || box.depth < this.zoomed.depth);
    const fade = isFaded ? 0.68 : isInlined || isCut ? 0.6 : Palette.shade(box.id);
    context.fillStyle = isMatch ? palette.colour(MATCH_HUE, 1.7) : palette.ofFunction(box.id, fade);
    context.beginPath();
    context.roundRect(x, y, width > 3 ? width - 1 : width, ROW_HEIGHT - 1, width > 8 ? 3 : 0);
    context.fill();
    if (isCut) this.hatch(context, x, y, width, palette.ofFunction(box.id, 0.15));
    if (isInlined && !isFaded && width > 4)
      this.outline(context, box, palette.ofFunction(box.id), 1);

    const letters = Math.floor((width - 2 * TEXT_INSET + 2) / pen.letterWidth);
    if (letters < 3) return;
    const label = fitName(model.shortName(box.id), letters);
    const share = formatPercent(box.cost, this.app.selected.whole);
    context.font = isInlined ? `italic ${pen.font}` : pen.font;
    context.fillStyle = pen.ink;
    context.globalAlpha = isFaded ? 0.62 : 1;
    context.fillText(label, x + TEXT_INSET, y + 13.5, width - TEXT_INSET - 2);
    context.globalAlpha *= 0.65;
    const shareX = x + width - TEXT_INSET - 1 - share.length * pen.letterWidth;
    if (label.length + share.length + 3 <= letters) context.fillText(share, shareX, y + 13.5);
    context.globalAlpha = 1;
  }

  /**
   * Stripe the current path.
   * @param {CanvasRenderingContext2D} context
   * @param {number} x @param {number} y @param {number} width @param {string} colour
   */
  hatch(context, x, y, width, colour) {
    context.save();
    context.clip();
    context.beginPath();
    for (let at = x - ROW_HEIGHT; at < x + width; at += 7) {
      context.moveTo(at, y + ROW_HEIGHT);
      context.lineTo(at + ROW_HEIGHT, y);
    }
    context.strokeStyle = colour;
    context.lineWidth = 1.5;
    context.stroke();
    context.restore();
  }

  /**
   * @param {CanvasRenderingContext2D} context @param {Box} box
   * @param {string} colour @param {number} line
   */
  outline(context, box, colour, line) {
    const { x, y, width } = this.rectangle(box);
    context.strokeStyle = colour;
    context.lineWidth = line;
    context.beginPath();
    context.roundRect(x + line / 2, y + line / 2, Math.max(width - 1 - line, 0.1),
      ROW_HEIGHT - 1 - line, 2.5);
    context.stroke();
  }

  /** @param {MouseEvent} event */
  boxAt(event) {
    const row = this.rows[Math.floor((event.offsetY + this.scroller.scrollTop) / ROW_HEIGHT)];
    const at = this.stretch.start + (event.offsetX / this.scroller.clientWidth) * this.stretch.cost;
    return row?.find((box) => at >= box.start && at < box.start + box.cost) ?? null;
  }

  /** @param {Box} box */
  describe(box) {
    return `${this.app.selected.describe(box.cost)} · ${formatCounted(box.samples, "sample")}`;
  }

  /** @param {Box} box */
  tooltipOf(box) {
    const { model, selected, isInverted } = this.app;
    const self = box.children().reduce((left, child) => left - child.cost, box.cost);
    const tags = [box.frame & 1 ? "inlined" : "",
      model.kind(box.id) === Kind.KERNEL ? "kernel" : "", model.origin(box.id)];
    const hasSelf = !isInverted && self > box.cost * 1e-9;
    return [element("h2", "", model.name(box.id)), element("p", "", this.describe(box)),
      element("p", "", hasSelf ? `Self ${selected.describe(self)}` : ""),
      element("p", "muted", tags.filter(Boolean).join(" · "))];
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
    tooltip.style.top = `${event.clientY + (fitsBelow ? 20 : -12 - offsetHeight)}px`;
  }

  /** @param {Box} box */
  setCursor(box) {
    this.cursor = box;
    byId("status").textContent = `${this.app.model.shortName(box.id)} · ${this.describe(box)}`;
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
    if (target.id !== NO_FUNCTION) this.app.choose(target.id);
    this.paint();
  }
}
