// Paints the flame graph. The canvas is as large as its window, however deep the stacks are.
"use strict";

const ROW_HEIGHT = 20;
const TEXT_INSET = 5;

class FlamePainter {
  /** @param {App} app @param {Flame} flame */
  constructor(app, flame) {
    this.app = app;
    this.flame = flame;
    this.scroller = byId("flame");
    this.canvas = /** @type {HTMLCanvasElement} */ (byId("flame-canvas"));
  }

  /** @param {Box} box */
  rectangle(box) {
    const width = this.scroller.clientWidth;
    const { start, cost } = this.flame.stretch;
    const scale = width / cost;
    const x = Math.max((box.start - start) * scale, 0);
    const right = Math.min((box.start + box.cost - start) * scale, width);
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
    const rows = this.flame.rows.slice(Math.floor(Math.max(scrollTop, 0) / ROW_HEIGHT),
      Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT));
    const hasKeyboard = this.scroller.matches(":focus-visible");
    for (const box of rows.flat()) {
      this.paintBox(context, box, pen);
      if (box === this.flame.hovered || (hasKeyboard && box === this.flame.cursor))
        this.outline(context, box, pen.ink, 1.5);
      else if (box.id === this.app.state.chosen && box.id !== NO_FUNCTION)
        this.outline(context, box, style.getPropertyValue("--accent"), 1.5);
    }
  }

  /**
   * @param {CanvasRenderingContext2D} context @param {Box} box
   * @param {{font: string, ink: string, letterWidth: number}} pen
   */
  paintBox(context, box, pen) {
    const { model, palette, comparison, search: { matches } } = this.app;
    const { x, y, width } = this.rectangle(box);
    const isInlined = box.frame & 1;
    const isCut = model.kind(box.id) === Kind.MARKER;
    const isMatch = matches?.functions[box.id];
    const isFaded = !isMatch && (matches || box.depth < this.flame.zoomed.depth);
    const fade = isFaded ? 0.68 : isInlined || isCut ? 0.6 : Palette.shade(box.id);
    const shares = comparison?.ofCosts(box.twin?.cost ?? 0, box.cost);
    const colourOf = (/** @type {number} */ paler) =>
      (shares ? palette.ofChange(shares, paler) : palette.ofFunction(box.id, paler));
    context.fillStyle = isMatch ? palette.colour(MATCH_HUE, 1.7) : colourOf(fade);
    context.beginPath();
    context.roundRect(x, y, width > 3 ? width - 1 : width, ROW_HEIGHT - 1, width > 8 ? 3 : 0);
    context.fill();
    if (isCut) this.hatch(context, x, y, width, colourOf(0.15));
    if (isInlined && !isFaded && width > 4) this.outline(context, box, colourOf(0), 1);

    const letters = Math.floor((width - 2 * TEXT_INSET + 2) / pen.letterWidth);
    if (letters < 3) return;
    const label = fitName(model.name(box.id), letters);
    const share = shares ? formatChange(shares) : formatPercent(box.cost, this.app.selected.whole);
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
}
