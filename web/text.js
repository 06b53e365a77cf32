// Numbers and names as people read them, and elements that hold them. Text is never markup.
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

/** Its file's name, without the version that follows ".so". @param {string} path */
function moduleName(path) {
  return path.slice(path.lastIndexOf("/") + 1).replace(/(?<=\.so)[.\d]+$/, "");
}

/** What tells a function from its namesakes, as in "helper (a.c)". */
const QUALIFIER = /(?<!operator) \([^()]*\)$/;

/**
 * A C++ name without its return type, template arguments and parameters. Others stay as they are.
 * @param {string} name
 * @returns {string}
 */
function shortName(name) {
  const qualifier = QUALIFIER.exec(name);
  if (qualifier) return shortName(name.slice(0, qualifier.index)) + qualifier[0];
  const isCxx = /(\)[ a-z&]*|>)( \[clone [^\]]*\])*$/.test(name) &&
    !/^[<[]|\.<\w+>|:\d+\)$/.test(name);
  if (!isCxx) return name.replace(/\.so[.\d]*(?=\+0x[\da-f]+$)/, "");
  const operator = /operator ?(\(\)|\[\]|new\b(\[\])?|delete\b(\[\])?|[-+*/%^&|~!=<>,]+)/y;
  const text = name.replaceAll("(anonymous namespace)::", "");
  let short = "";
  let depth = 0;
  for (let at = 0; at < text.length; at++) {
    operator.lastIndex = at;
    const symbol = text[at] === "o" && operator.exec(text);
    if (symbol) {
      short += depth ? "" : symbol[0].replace(" ", "\u00a0");
      at += symbol[0].length - 1;
    } else if ("<(".includes(text[at])) {
      depth++;
    } else if (">)".includes(text[at])) {
      depth--;
    } else if (!depth) {
      short += text[at];
    }
  }
  const words = short.replace(/ (const|volatile|&+|\[clone [^\]]*\])(?= |::|$)/g, "")
    .replace("operator ", "operator\u00a0").trim().split(" ");
  return (!depth && words.pop()) || name;
}

/** The separators of C++, Rust, Java and Go, and the one in "libz+0x3f20". @param {string} name */
function scopeEnds(name) {
  const isDotted = !/\+0x|^\[|\.(cold|\d+)$/.test(name);
  return [...name.replace(QUALIFIER, "").matchAll(isDotted ? /::|\./g : /::|\+(?=0x)/g)];
}

/**
 * A short name in two parts, of which the scope gives way where room is short.
 * @param {string} name
 */
function nameElement(name) {
  const split = scopeEnds(name).at(-1)?.index ?? 0;
  return element("span", "name", element("span", "clip muted", name.slice(0, split)),
    element("span", "clip", name.slice(split)));
}

/**
 * Fit a name into so many letters. Its scopes go first, as its end says most.
 * @param {string} name @param {number} letters
 */
function fitName(name, letters) {
  if (name.length <= letters) return name;
  const starts = scopeEnds(name).map((end) => (end.index ?? 0) + end[0].length);
  const rest = name.slice(starts.find((start) => name.length - start <= letters) ?? starts.at(-1));
  return rest.length > letters ? `${rest.slice(0, letters - 1)}…` : rest;
}
