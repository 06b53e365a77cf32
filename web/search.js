// Finds functions by the names that the page shows. A pattern can take for ever, and only a worker
// can be stopped, so patterns run in one.
"use strict";

const PATTERN_LIMIT_MS = 3000;

/** @typedef {{functions: Uint8Array, nodes: Uint8Array}} Matches whether each is or is under one */

/** The worker's whole program. It is given the names, and then patterns. */
function matchPatterns() {
  /** @type {string[]} */
  let names = [];
  onmessage = ({ data }) => {
    if (Array.isArray(data)) {
      names = data;
      return;
    }
    postMessage("begun");
    postMessage(Uint8Array.from(names, (name) => Number(data.test(name))));
  };
}

/** The page's policy lets a script come from here alone. */
function patternWorkerUrl() {
  const url = URL.createObjectURL(new Blob([`(${matchPatterns})()`], { type: "text/javascript" }));
  const { trustedTypes } = /** @type {any} */ (window);
  return trustedTypes?.createPolicy("search", { createScriptURL: () => url }).createScriptURL("")
    ?? url;
}

class Search {
  /** @param {Model} model @param {() => void} onLateResult */
  constructor(model, onLateResult) {
    this.model = model;
    this.onLateResult = onLateResult;
    /** @type {Matches | null} */
    this.matches = null;
    /** Why there are none, if the query is at fault. */
    this.problem = "";
    this.isBusy = false;
    this.workerUrl = patternWorkerUrl();
    /** @type {Worker | null} */
    this.worker = null;
    this.timer = 0;
    /** What waits for the result. @type {(() => void)[]} */
    this.waiting = [];
  }

  /** Text in any case, or /a pattern/ with its flags. @param {string} query */
  run(query) {
    if (this.isBusy) this.stopWorker();
    const text = query.trim();
    const [, source, flags] = /^\/(.+)\/([dgimsuvy]*)$/.exec(text) ?? [];
    if (!source) {
      this.settle(text ? this.matchText(text) : null, "");
      return;
    }
    let pattern;
    try {
      // With these flags, a test would depend on the one before it.
      pattern = new RegExp(source, flags.replace(/[gy]/g, ""));
    } catch {
      this.settle(null, "Not a valid pattern");
      return;
    }
    this.isBusy = true;
    (this.worker ??= this.startWorker()).postMessage(pattern);
  }

  /** A whole name, as pasted from elsewhere, finds its function too. @param {string} text */
  matchText(text) {
    const { model } = this;
    const lower = text.toLowerCase();
    return Uint8Array.from(model.names, (name, id) =>
      Number(name.toLowerCase().includes(lower) || model.wholeName(id) === text));
  }

  startWorker() {
    const worker = new Worker(this.workerUrl);
    const finish = (/** @type {Uint8Array | null} */ functions, problem = "") => {
      if (problem) this.stopWorker();
      this.settle(functions, problem);
      this.onLateResult();
      for (const act of this.waiting.splice(0)) act();
    };
    worker.addEventListener("message", ({ data }) => {
      if (worker !== this.worker) return;
      if (data !== "begun") finish(data);
      else this.timer = setTimeout(finish, PATTERN_LIMIT_MS, null, "That pattern takes too long");
    });
    worker.addEventListener("error", (event) => {
      event.preventDefault();
      if (worker === this.worker) finish(null, "The browser could not run that pattern");
    });
    worker.postMessage(this.model.names);
    return worker;
  }

  stopWorker() {
    this.worker?.terminate();
    this.worker = null;
    this.waiting = [];
    clearTimeout(this.timer);
  }

  /** @param {Uint8Array | null} functions @param {string} problem */
  settle(functions, problem) {
    clearTimeout(this.timer);
    this.isBusy = false;
    this.matches = functions && { functions, nodes: this.model.nodesUnder(functions) };
    this.problem = problem;
  }

  /** Do something with the matches of the present query. @param {() => void} act */
  whenSettled(act) {
    if (this.isBusy) this.waiting.push(act);
    else act();
  }
}
