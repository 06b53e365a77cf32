// The top of the page: what was recorded, and what of the run the page lacks.
"use strict";

/** @param {Facts} facts */
function overviewOf({ samples, durationNs, threads, measures }) {
  const event = measures.length === 1 && !measures[0].isUnnamed && measures[0].name;
  const known = threads.filter(({ tid }) => tid > 0);
  const processes = new Set(known.map(({ pid }) => pid)).size;
  return [formatCounted(samples, "sample") + (event ? ` of ${event}` : ""),
    durationNs && formatTime(durationNs), known.length && formatCounted(known.length, "thread"),
    processes > 1 && formatCounted(processes, "process")].filter(Boolean).join(" · ");
}

/** @param {Facts} facts */
function cutNotice({ trust: { damage, interrupted } }) {
  if (!damage && !interrupted) return [];
  return [element("li", "bad", element("b", "", "The recording is cut short: "),
    `${damage || "its writer did not finish"}. The rest of the run is missing.`)];
}

/** @param {Facts} facts */
function filterNotice({ filters, samples, inputSamples }) {
  if (!filters) return [];
  const all = formatCounted(inputSamples, "sample");
  return [element("li", "warn", element("b", "", "Filtered "), "with ",
    element("span", "code", filters), samples === inputSamples ? `, which keeps all ${all}.`
      : samples > inputSamples ? `, which cuts ${all} into ${formatCount(samples)} parts.`
        : `: ${formatCount(samples)} of ${all}. Shares are of these.`)];
}

/** @param {Facts} facts */
function showHeader(facts) {
  const { properties, threads } = facts;
  const title = properties.command || threads[0]?.process || threads[0]?.name || "Profile";
  document.title = `${title} · Sonde`;
  byId("command").textContent = byId("command").title = title;
  byId("overview").textContent = overviewOf(facts);
  byId("notices").append(...cutNotice(facts), ...filterNotice(facts));
}
