// The state in the address, so that a view can be reloaded, gone back to and sent. It goes by names
// and times, so it also fits another export of the recording. What does not fit is ignored.
"use strict";

const KEY_LETTERS = 5;
/** Browsers refuse a page that writes its address much more often. */
const ADDRESS_INTERVAL_MS = 350;

/** Short keys for functions, as a path of names would make an address too long to send. */
class FunctionKeys {
  /** @param {Model} model */
  constructor(model) {
    /** @type {Map<string, number>} */
    this.ids = new Map();
    this.keys = model.names.map((name, id) => {
      const text = `${name}\n${moduleName(model.module(id))}`;
      let hash = 0x811c9dc5;
      for (let at = 0; at < text.length; at++)
        hash = Math.imul(hash ^ text.charCodeAt(at), 16777619);
      for (; ; hash++) {
        const key = ((hash >>> 0) % 36 ** KEY_LETTERS).toString(36).padStart(KEY_LETTERS, "0");
        if (this.ids.has(key)) continue;
        this.ids.set(key, id);
        return key;
      }
    });
  }

  /** A dash follows an inlined frame, and a dot each step. @param {Zoom} zoom */
  writeZoom(zoom) {
    return zoom.map((step) =>
      step.map((frame) => this.keys[frame >> 1] + (frame & 1 ? "-" : "")).join("")).join(".");
  }

  /** As far as its functions are known. @param {string} text @returns {Zoom} */
  readZoom(text) {
    /** @type {Zoom} */
    const zoom = [[]];
    const frame = RegExp(`(\\w{${KEY_LETTERS}})(-?)(\\.?)`, "g");
    for (const [, key, dash, dot] of text.matchAll(frame)) {
      const id = this.ids.get(key);
      if (id === undefined) break;
      zoom[zoom.length - 1].push(2 * id + dash.length);
      if (dot) zoom.push([]);
    }
    return zoom.filter((step) => step.length);
  }
}

/**
 * How each part of the state is spelled: its parameter, and the ways there and back.
 * @typedef {{[Key in Exclude<keyof State, "isDark">]: [string, (value: State[Key]) => string,
 *   (text: string) => State[Key] | undefined]}} Spellings
 */

/** The theme is left out: it is the reader's own. @param {Model} model @returns {Spellings} */
function addressSpellings(model) {
  const { facts: { binNs, binCount, threads, waits }, views } = model;
  /** @type {FunctionKeys | undefined} */
  let known;
  const keys = () => (known ??= new FunctionKeys(model));
  const tids = madeDistinct(threads.map(({ tid }) => String(tid)), (tid, n) => `${tid}_${n}`);
  /** @type {(name: string) => Spellings["isInverted"]} */
  const flag = (name) => [name, () => "1", (text) => text === "1"];
  /** @type {(name: string) => Spellings["focus"]} */
  const ofFunction = (name) => [name, (id) => keys().keys[id], (key) => keys().ids.get(key)];
  /** @type {(name: string) => Spellings["zoom"]} */
  const zoom = (name) =>
    [name, (steps) => keys().writeZoom(steps), (text) => keys().readZoom(text)];
  /** @type {(name: string) => Spellings["range"]} */
  const range = (name) => [name,
    (bins) => (bins ? [bins.from, bins.until] : []).map((bin) => (bin * binNs) / 1e9).join("-"),
    (text) => {
      const [from, until] = text.split("-").map((seconds) =>
        clamp(Math.round((Number(seconds) * 1e9) / binNs), 0, binCount));
      return from < until ? { from, until } : undefined;
    }];
  return {
    view: ["view", ({ name }) => name, (text) => views.find(({ name }) => name === text)],
    threads: ["threads", (chosen) => chosen.map((thread) => tids[thread]).join("."), (text) =>
      [...new Set(text.split("."))].map((tid) => tids.indexOf(tid)).filter((at) => at >= 0)],
    range: range("range"),
    baseline: range("baseline"),
    isInverted: flag("inverted"),
    focus: ofFunction("focus"),
    zoom: zoom("zoom"),
    otherZoom: zoom("other-zoom"),
    query: ["search", String, String],
    chosen: ofFunction("function"),
    sortKey: ["sort", String, (text) => SORT_KEYS.find((key) => key === text)],
    isReversed: flag("reversed"),
    showsLines: flag("lines"),
    hidesSide: flag("wide"),
    wait: ["wait", String, (text) => (/^\d+$/.test(text) && waits[+text] ? +text : undefined)],
  };
}

class Address {
  /** @param {Model} model */
  constructor(model) {
    this.start = startState(model, false);
    this.spellings = /** @type {[keyof State, [string, Function, Function]][]} */
      (Object.entries(addressSpellings(model)));
    /** That of the last change. @type {unknown} */
    this.gesture = null;
    /** What the address is yet to be told. @type {State | null} */
    this.pending = null;
    this.timer = 0;
  }

  /** @param {boolean} isDark @returns {State} */
  read(isDark) {
    this.gesture = this.pending = null;
    const parameters = new URLSearchParams(location.hash.slice(1));
    const state = { ...this.start, isDark };
    for (const [key, [name, , read]] of this.spellings) {
      const text = parameters.get(name);
      if (text) Object.assign(state, { [key]: read(text) ?? this.start[key] });
    }
    return { ...state, ...changeView(state.view) };
  }

  /** @param {State} state */
  urlOf(state) {
    const url = new URL(location.href);
    url.hash = String(new URLSearchParams(this.spellings
      .filter(([key]) => !isSame(state[key], this.start[key]))
      .map(([key, [name, write]]) => [name, write(state[key])])));
    return url.href;
  }

  /**
   * Changes in a row with the same gesture, such as one drag, are one step for Back.
   * @param {State} state @param {unknown} gesture
   */
  write(state, gesture) {
    if (gesture && gesture === this.gesture) {
      this.pending = state;
      this.timer ||= setTimeout(() => this.flush(), ADDRESS_INTERVAL_MS);
      return;
    }
    this.flush();
    const url = this.urlOf(state);
    if (url === location.href) return;
    this.gesture = gesture;
    history.pushState(null, "", url);
  }

  flush() {
    clearTimeout(this.timer);
    if (this.pending) history.replaceState(null, "", this.urlOf(this.pending));
    this.timer = 0;
    this.pending = null;
  }
}
