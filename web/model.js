// The profile as src/export/html_encode.h lays it out.
"use strict";

/**
 * @typedef {"count" | "nanoseconds" | "bytes"} Unit
 * @typedef {{name: string, unit: Unit, isOffCpu: boolean, isPreempted: boolean,
 *   isUnnamed: boolean, heapKind: number, quantum: number}} Measure whose costs are stored as
 *   multiples of the quantum
 * @typedef {{pid: number, tid: number, name: string, process: string}} Thread
 * @typedef {{measure: number, thread: number, first: number, end: number}} Lane
 * @typedef {{stop: string, meaning: string, remedy: string, module: string, samples: number}} Cut
 * @typedef {{kind: string, share: number, meaning: string, remedy: string}} BlindSpot
 * @typedef {{wanted: number, complete: number, joined: number, unknown: number, lost: number,
 *   cuts: Cut[], losses: {count: number, text: string}[], notes: string[], interrupted: boolean,
 *   damage: string, blind: BlindSpot[], whyEmpty: string}} Trust
 * @typedef {{path: string, text: Record<number, string> | null, whyNoText: string}} SourceFile
 *   whose text, by line, was sought only if it has that or a reason
 * @typedef {{samples: number, inputSamples: number, filters: string,
 *   properties: Record<string, string>, trust: Trust,
 *   markerMeanings: Record<string, string>, measures: Measure[], threads: Thread[],
 *   lanes: Lane[], modules: string[], runtimes: string[], nodeCount: number, binCount: number,
 *   binNs: number, durationNs: number, elidedSamples: number, spanKinds: SpanKind[],
 *   waits: Wait[], heapLevels: number[][], placeCount: number, files: SourceFile[],
 *   hasCallersLines: boolean}} Facts
 * @typedef {{name: string, measures: number[], unit: Unit, less?: number,
 *   isOfOneMoment?: boolean}} View what is added up, and the measure that is taken off it
 */

/** As enum step_kind. */
const Kind = Object.freeze({ USER: 0, KERNEL: 1, MARKER: 2, ELIDED: 3 });

/** As enum heap_event. */
const HeapKind = Object.freeze({ ALLOC: 1, LIVE: 2, PEAK: 3, FREE: 4 });

/** Stands for the root, where a function's id is expected. */
const NO_FUNCTION = -1;

/** @param {string} base64 */
async function inflate(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/**
 * Fill an array with ULEB128 numbers.
 * @template {Int32Array | Float64Array} Numbers
 * @param {Uint8Array} bytes @param {Numbers} numbers
 */
function readNumbers(bytes, numbers) {
  if (bytes.length === numbers.length) {
    numbers.set(bytes);
    return numbers;
  }
  for (let i = 0, at = 0; i < numbers.length; i++) {
    let byte = bytes[at++];
    let value = byte & 127;
    for (let scale = 128; byte > 127; scale *= 128) {
      byte = bytes[at++];
      value += (byte & 127) * scale;
    }
    numbers[i] = value;
  }
  return numbers;
}

/** @param {Uint8Array} bytes */
function splitSections(bytes) {
  const sections = [];
  while (bytes.length) {
    const start = bytes.findIndex((byte) => byte < 128) + 1;
    const [size] = readNumbers(bytes, new Float64Array(1));
    sections.push(bytes.subarray(start, start + size));
    bytes = bytes.subarray(start + size);
  }
  return sections;
}

/** Nodes are in depth-first order from the root, 0: a subtree is the nodes from n to ends[n]. */
class Model {
  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    const [facts, names, functions, places, climbs, nodes, steps, bins, spans, samples, costs] =
      splitSections(bytes);
    /** @type {Facts} */
    this.facts = JSON.parse(new TextDecoder().decode(facts));
    const labels = new TextDecoder().decode(names).split("\n").slice(0, -1);
    this.names = labels.filter((_, i) => i % 2 === 0);
    /** "" where that is the name itself. */
    this.wholeNames = labels.filter((_, i) => i % 2 === 1);
    this.kindsAndModules = readNumbers(functions, new Int32Array(2 * this.names.length));

    const { nodeCount, placeCount, lanes } = this.facts;
    this.parents = new Int32Array(nodeCount);
    this.ends = new Int32Array(nodeCount).fill(nodeCount);
    /** For each place: its frame, its file counted from 1, and its line. */
    this.places = readNumbers(places, new Int32Array(3 * placeCount));
    this.placeOf = new Int32Array(nodeCount);
    readNumbers(nodes, this.placeOf.subarray(1));
    /** By node: its function times two, plus one if it is inlined. */
    this.frames = new Int32Array(nodeCount).fill(2 * NO_FUNCTION);
    for (let node = 1; node < nodeCount; node++)
      this.frames[node] = this.places[3 * this.placeOf[node]];
    this.linkNodes(readNumbers(climbs, new Int32Array(nodeCount - 1)));

    const cellCount = lanes.at(-1)?.end ?? 0;
    this.cells = {
      nodes: readNumbers(steps, new Int32Array(cellCount)),
      bins: readNumbers(bins, new Int32Array(cellCount)),
      spans: readNumbers(spans, new Int32Array(cellCount)),
      samples: readNumbers(samples, new Float64Array(cellCount)),
      costs: readNumbers(costs, new Float64Array(cellCount)),
    };
    for (const lane of lanes) this.settleLane(lane);
    this.views = this.listViews();
  }

  /** @param {Int32Array} climbs */
  linkNodes(climbs) {
    const { parents, ends } = this;
    for (let node = 1; node < parents.length; node++) {
      let parent = node - 1;
      for (let climb = climbs[node - 1]; climb; climb--) {
        ends[parent] = node;
        parent = parents[parent];
      }
      parents[node] = parent;
    }
  }

  /** @param {Lane} lane */
  settleLane({ first, end, measure }) {
    const { nodes, costs } = this.cells;
    const { quantum } = this.facts.measures[measure];
    for (let cell = first, node = 0; cell < end; cell++) {
      nodes[cell] = node += nodes[cell];
      costs[cell] *= quantum;
    }
  }

  /** @returns {View[]} */
  listViews() {
    const { measures } = this.facts;
    // Other tools have their own names for blocked time. Several kinds of it need those.
    const blocked = measures.filter(({ isOffCpu, isPreempted }) => isOffCpu && !isPreempted);
    const names = madeDistinct(measures.map((measure) =>
      (blocked.length === 1 && measure === blocked[0] ? "off-cpu" : measure.name)),
    (name, number) => `${name} (${number})`);
    /** @type {View[]} */
    const views = measures.map(({ unit, heapKind }, id) => ({ name: names[id], unit, measures: [id],
      isOfOneMoment: heapKind === HeapKind.LIVE || heapKind === HeapKind.PEAK }));
    const [alloc, free] = [HeapKind.ALLOC, HeapKind.FREE].map((kind) =>
      measures.findIndex(({ heapKind }) => heapKind === kind));
    if (free >= 0) views.splice(free, 1);
    if (alloc >= 0 && measures.some(({ heapKind }) => heapKind > HeapKind.ALLOC))
      views.push({ name: "growth", unit: "bytes", measures: [alloc], less: free });
    const on = measures.findIndex(({ unit, isOffCpu }) => unit === "nanoseconds" && !isOffCpu);
    const off = [false, true].map((wanted) => measures.findIndex((measure) =>
      measure.unit === "nanoseconds" && measure.isOffCpu && measure.isPreempted === wanted))
      .filter((id) => id >= 0);
    if (on >= 0 && off.length)
      views.push({ name: "on + off CPU", unit: "nanoseconds", measures: [on, ...off] });
    return views.length ? views : [{ name: "no event", unit: "count", measures: [] }];
  }

  /** @param {number} id of a function, as below */
  name(id) {
    return id === NO_FUNCTION ? "all" : this.names[id];
  }

  /** @param {number} id */
  wholeName(id) {
    return this.wholeNames[id] || this.name(id);
  }

  /** @param {number} id */
  kind(id) {
    return id === NO_FUNCTION ? Kind.ELIDED : this.kindsAndModules[2 * id];
  }

  /** @param {number} id */
  moduleId(id) {
    return this.kindsAndModules[2 * id + 1];
  }

  /** Its path, or "". @param {number} id */
  module(id) {
    return this.facts.modules[this.moduleId(id)] ?? "";
  }

  /** Where a function is from, or what a stand-in means. @param {number} id */
  origin(id) {
    if (id === NO_FUNCTION) return "";
    if (this.kind(id) === Kind.MARKER)
      return `Not a function: ${this.facts.markerMeanings[this.name(id)]}`;
    if (this.kind(id) === Kind.ELIDED) return "Frames left out to keep this page small";
    return this.module(id);
  }

  /** Its place among the threads, or -1. @param {number} tid */
  threadOf(tid) {
    return this.facts.threads.findIndex((thread) => thread.tid === tid);
  }

  /** The bins that a stretch of time touches. @param {number} startNs @param {number} endNs */
  rangeOf(startNs, endNs) {
    const { binCount, binNs } = this.facts;
    const from = clamp(Math.floor(startNs / binNs), 0, binCount - 1);
    return { from, until: clamp(Math.ceil(endNs / binNs), from + 1, binCount) };
  }

  /** By node: whether it or a caller is among the functions. @param {Uint8Array} functions */
  nodesUnder(functions) {
    const { frames, ends } = this;
    const under = new Uint8Array(frames.length);
    for (let node = 1; node < frames.length; node++) {
      if (!functions[frames[node] >> 1]) continue;
      under.fill(1, node, ends[node]);
      node = ends[node] - 1;
    }
    return under;
  }
}
