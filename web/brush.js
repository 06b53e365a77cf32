// Selects a range of time across the lanes, by the pointer or the keys, and marks it.
"use strict";

const MIN_DRAG = 3;
const KEY_STEPS = 20;

class Brush {
  /** @param {App} app @param {(event: PointerEvent) => Change} onClick */
  constructor(app, onClick) {
    this.app = app;
    this.area = byId("brush");
    /** @type {{startX: number} | null} */
    this.drag = null;

    this.area.addEventListener("keydown", (event) => this.onKey(event));
    this.area.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      this.drag = { startX: event.offsetX };
      this.area.setPointerCapture(event.pointerId);
    });
    this.area.addEventListener("pointermove", (event) => {
      const range = this.dragged(event);
      if (range) this.setRange(range, this.drag);
    });
    this.area.addEventListener("pointerup", (event) => {
      if (!this.drag) return;
      const range = this.dragged(event);
      if (range) this.setRange(range, this.drag);
      else app.update({ range: null, ...onClick(event) }, this.drag);
      this.endDrag();
    });
    this.area.addEventListener("pointercancel", () => this.endDrag());
  }

  endDrag() {
    this.drag = null;
    this.app.address.flush();
    this.app.show(["drag"]);
  }

  /** @param {BinRange} range @param {unknown} gesture */
  setRange(range, gesture) {
    const { app } = this;
    app.update(changeRange(app.state, app.model, range), gesture);
  }

  /** @param {PointerEvent} event @returns {BinRange | null} */
  dragged({ offsetX }) {
    const { binCount, durationNs } = this.app.model.facts;
    const startX = this.drag?.startX ?? offsetX;
    if (Math.abs(offsetX - startX) < MIN_DRAG || !durationNs) return null;
    const scale = binCount / this.area.clientWidth;
    const from = clamp(Math.floor(Math.min(startX, offsetX) * scale), 0, binCount - 1);
    return { from, until: clamp(Math.ceil(Math.max(startX, offsetX) * scale), from + 1, binCount) };
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const { binCount, durationNs } = this.app.model.facts;
    const direction = ["ArrowLeft", "", "ArrowRight"].indexOf(event.key) - 1;
    if (Math.abs(direction) !== 1 || event.altKey || !durationNs) return;
    event.preventDefault();
    const step = Math.ceil(binCount / KEY_STEPS);
    const { range } = this.app.state;
    if (!range) {
      const from = direction > 0 ? 0 : binCount - step;
      this.setRange({ from, until: from + step }, this);
    } else if (event.shiftKey) {
      const until = clamp(range.until + direction * step, range.from + 1, binCount);
      this.setRange({ from: range.from, until }, this);
    } else {
      const shift = clamp(direction * step, -range.from, binCount - range.until);
      this.setRange({ from: range.from + shift, until: range.until + shift }, this);
    }
  }

  show() {
    const { state, model: { facts: { binCount } } } = this.app;
    for (const id of /** @type {const} */ (["range", "baseline"])) {
      const [range, marker] = [state[id], byId(id)];
      marker.hidden = !range;
      if (!range) continue;
      marker.style.left = `${(100 * range.from) / binCount}%`;
      marker.style.width = `${(100 * (range.until - range.from)) / binCount}%`;
    }
  }
}
