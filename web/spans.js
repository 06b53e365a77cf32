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
      const button = element("button", "", element("span", "clip", kind.name),
        element("span", "muted", formatCount(kind.count)), shown);
      button.title = `${kind.name}: median ${formatTime(kind.medianNs)}, 99% within `
        + `${formatTime(kind.p99Ns)}. Click to show the longest, and again for the next.`;
      let next = 0;
      button.addEventListener("click", () => {
        const span = kind.longest[next++ % kind.longest.length];
        shown.textContent = formatTime(span[1]);
        this.select(span);
      });
      const canvas = element("canvas", "");
      byId("span-lanes").append(element("div", "lane", button, canvas));
      return { kind, canvas };
    });
  }

  /** Show only its thread, for its time. @param {Span} span */
  select([start, duration, tid]) {
    const { app } = this;
    const { binCount, binNs, threads } = app.model.facts;
    const from = clamp(Math.floor(start / binNs), 0, binCount - 1);
    const thread = threads.findIndex((candidate) => candidate.tid === tid);
    app.threads.clear();
    if (thread >= 0) app.threads.add(thread);
    app.range = { from, until: clamp(Math.ceil((start + duration) / binNs), from + 1, binCount) };
    app.reselect();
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
