// All that the user has chosen. The page shows this state, and keeps none beside it.
"use strict";

/**
 * @typedef {number[][]} Zoom for each time that the user zoomed in, the frames that led there
 * @typedef {"self" | "total" | "name" | "module"} SortKey
 *
 * @typedef {object} State is replaced, and never changed
 * @property {View} view
 * @property {number[]} threads none for all
 * @property {BinRange | null} range
 * @property {BinRange | null} baseline with which the range is compared
 * @property {boolean} isInverted
 * @property {number} focus the function whose calls are merged at the root, or NO_FUNCTION
 * @property {Zoom} zoom
 * @property {Zoom} otherZoom that of the other direction, which inverting brings back
 * @property {string} query
 * @property {number} chosen the function whose details are shown; NO_FUNCTION for the table's first
 * @property {SortKey} sortKey
 * @property {boolean} isReversed
 * @property {boolean} showsLines in place of callers and callees
 * @property {boolean} hidesSide
 * @property {number} wait its place among the longest, or -1
 * @property {boolean} isDark
 *
 * @typedef {Partial<State>} Change
 */

/** @param {Model} model @param {boolean} isDark @returns {State} */
function startState(model, isDark) {
  return { view: model.views[0], threads: [], range: null, baseline: null, isInverted: false,
    focus: NO_FUNCTION, zoom: [], otherZoom: [], query: "", chosen: NO_FUNCTION, sortKey: "self",
    isReversed: false, showsLines: false, hidesSide: false, wait: -1, isDark };
}

/** @param {View} view @returns {Change} */
function changeView(view) {
  return view.isOfOneMoment ? { view, range: null, baseline: null } : { view };
}

/**
 * What is live at one moment has no range, so a range shows what grew in it.
 * @param {State} state @param {Model} model @param {BinRange | null} range @returns {Change}
 */
function changeRange({ view }, model, range) {
  if (!range || !view.isOfOneMoment) return { range };
  const growth = model.views.find(({ less }) => less !== undefined);
  return growth ? { range, view: growth } : {};
}

/** @param {State} state @param {number} thread @param {boolean} keepsOthers @returns {Change} */
function toggleThread({ threads }, thread, keepsOthers) {
  if (!threads.includes(thread)) return { threads: keepsOthers ? [...threads, thread] : [thread] };
  const others = threads.filter((other) => other !== thread);
  return { threads: keepsOthers || !others.length ? others : [thread] };
}

/** @param {State} state @param {boolean} isInverted @returns {Change} */
function changeDirection(state, isInverted) {
  if (isInverted === state.isInverted) return {};
  return { isInverted, zoom: state.otherZoom, otherZoom: state.zoom };
}

/** @param {State} state @param {number} focus @returns {Change} */
function changeFocus(state, focus) {
  return focus === state.focus ? {} : { focus, zoom: [], otherZoom: [] };
}

/**
 * The earlier zooms that lie on the way stay, for Escape to go back to.
 * @param {State} state @param {number[]} path of frames below the root @returns {Change}
 */
function changeZoom(state, path) {
  const zoom = [];
  let rest = path;
  for (const step of state.zoom) {
    if (step.some((frame, i) => frame !== rest[i])) break;
    zoom.push(step);
    rest = rest.slice(step.length);
  }
  return { zoom: rest.length ? [...zoom, rest] : zoom };
}

/** A new search chooses its own first match. @param {string} query @returns {Change} */
function changeQuery(query) {
  return query ? { query, chosen: NO_FUNCTION } : { query };
}

/** One step back from what narrows the page, innermost first. @param {State} state
 * @returns {Change} */
function undoOneLevel(state) {
  if (state.zoom.length) return { zoom: state.zoom.slice(0, -1) };
  if (state.focus !== NO_FUNCTION) return changeFocus(state, NO_FUNCTION);
  if (state.range) return { range: null };
  if (state.baseline) return { baseline: null };
  return state.threads.length ? { threads: [] } : changeQuery("");
}
