// A lane for each kind of span, above the threads. The longer a span, the higher its bar.
"use strict";

/**
 * @typedef {[start: number, duration: number, tid: number]} Span in nanoseconds
 * @typedef {{name: string, count: number, medianNs: number, p99Ns: number,
 *   longest: Span[]}} SpanKind
 */

class SpanLanes {
  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.rows = app.model.facts.spanKinds.map((kind) => {
      const shown = element("span", "", formatTime(kind.longest[0][1]));
      let next = 0;
      const name = button("", () => {
        const span = kind.longest[next++ % kind.longest.length];
        shown.textContent = formatTime(span[1]);
        this.select(span);
      }, element("span", "clip", kind.name), element("span", "muted", formatCount(kind.count)),
      shown);
      name.title = `${kind.name}: median ${formatTime(kind.medianNs)}, 99% within `
        + `${formatTime(kind.p99Ns)}. Click to show the longest, and again for the next.`;
      const canvas = element("canvas", "");
      byId("span-lanes").append(element("div", "lane", name, canvas));
      return { kind, canvas };
    });
  }

  /** Show only its thread, for its time. @param {Span} span */
  select([start, duration, tid]) {
    const { model, state } = this.app;
    this.app.update({ threads: [model.threadOf(tid)].filter((thread) => thread >= 0),
      ...changeRange(state, model, model.rangeOf(start, start + duration)) });
  }

  /** @param {number} width */
  draw(width) {
    const { binCount, binNs } = this.app.model.facts;
    const scale = width / (binCount * binNs);
    const style = getComputedStyle(byId("span-lanes"));
    for (const { kind, canvas } of this.rows) {
      const height = (canvas.parentElement?.clientHeight ?? 0) - 4;
      const context = freshContext(canvas, width, height);
      for (const [start, duration] of kind.longest) {
        const size = Math.max(2, (height * duration) / (kind.longest[0][1] || 1));
        context.fillStyle = style.getPropertyValue(duration > kind.p99Ns ? "--warn" : "--accent");
        context.fillRect(start * scale, height - size, Math.max(1, duration * scale), size);
      }
    }
  }
}
