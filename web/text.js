// Numbers as people read them, and elements that hold them. Text is never markup.
"use strict";

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/**
 * @param {string} className @param {(event: MouseEvent) => void} act
 * @param {...(Node | string)} children
 */
function button(className, act, ...children) {
  const made = element("button", className, ...children);
  made.addEventListener("click", act);
  return made;
}

/** @param {Element} target @param {boolean} isPressed */
function setPressed(target, isPressed) {
  target.ariaPressed = String(isPressed);
}

/**
 * Size a canvas for the screen's pixels. The context draws in CSS pixels.
 * @param {HTMLCanvasElement} canvas @param {number} width @param {number} height
 */
function freshContext(canvas, width, height) {
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

/** @param {number} value @param {number} low @param {number} high */
function clamp(value, low, high) {
  return Math.max(low, Math.min(high, value));
}

/** @param {number} count */
function formatCount(count) {
  return String(Math.round(count)).replace(/\B(?=(\d{3})+$)/g, ",");
}

/** @param {number} count @param {string} noun */
function formatCounted(count, noun) {
  const ending = noun.endsWith("s") ? "es" : "s";
  return `${formatCount(count)} ${noun}${Math.round(count) === 1 ? "" : ending}`;
}

/** @param {number} part @param {number} whole */
function formatPercent(part, whole) {
  const percent = whole ? (100 * part) / whole : 0;
  if (percent > 0 && percent < 0.005) return "<0.01%";
  return `${percent.toFixed(percent > 0 && percent < 0.995 ? 2 : 1)}%`;
}

/**
 * @param {number} ns
 * @param {number} [stepNs] the smallest difference that must show; else there are three digits
 */
function formatTime(ns, stepNs = ns / 100) {
  if (!ns) return "0 s";
  const thousands = clamp(Math.floor(Math.log10(ns) / 3), 0, 3);
  const unit = 1000 ** thousands;
  const decimals = clamp(Math.ceil(Math.log10(unit / stepNs) - 1e-9), 0, 6);
  return `${(ns / unit).toFixed(decimals)} ${["ns", "µs", "ms", "s"][thousands]}`;
}

/** @param {number} bytes */
function formatBytes(bytes) {
  const power = clamp(Math.floor(Math.log2(bytes) / 10), 0, 4);
  const symbol = ["B", "KiB", "MiB", "GiB", "TiB"][power];
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${symbol}`;
}

/** @param {number} amount @param {Unit} unit */
function formatAmount(amount, unit) {
  return { count: formatCount, nanoseconds: formatTime, bytes: formatBytes }[unit](amount);
}

/** Whether two values that JSON can hold are equal. @param {unknown} a @param {unknown} b */
function isSame(a, b) {
  return a === b || JSON.stringify(a) === JSON.stringify(b);
}

/**
 * Labels, of which the second and later of a kind are numbered.
 * @param {string[]} labels @param {(label: string, number: number) => string} numbered
 */
function madeDistinct(labels, numbered) {
  const counts = new Map();
  return labels.map((label) => {
    counts.set(label, (counts.get(label) ?? 0) + 1);
    return counts.get(label) > 1 ? numbered(label, counts.get(label)) : label;
  });
}
