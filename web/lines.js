// A function's source lines with their costs, and with their text if the page was given that.
"use strict";

/** As in src/export/html_lines.c. */
const CONTEXT_LINES = 3;

/** @typedef {{file: number, line: number, self: number, total: number}} LineCost */

/**
 * The rows of one file: its lines with a cost, and those around them whose text is known.
 * @param {Selected} selected @param {SourceFile} file @param {LineCost[]} costs
 */
function lineRows({ whole, model: { facts } }, { path, text, whyNoText }, costs) {
  const byLine = new Map(costs.map((cost) => [cost.line, cost]));
  const numbers = new Set(byLine.keys());
  for (const { line } of text ? costs : []) {
    for (let near = line - CONTEXT_LINES; near <= line + CONTEXT_LINES; near++)
      if (text?.[near] !== undefined) numbers.add(near);
  }
  const lines = [...numbers].sort((a, b) => a - b);
  const indent = Math.min(...lines.map((line) => (text?.[line] ?? "").search(/\S/))
    .filter((columns) => columns >= 0));
  const heading = element("th", "", element("b", "", moduleName(path)),
    whyNoText && ` has no text here: ${whyNoText}`);
  heading.colSpan = 4;
  heading.title = path;
  return [element("tr", "", heading), ...lines.map((line, i) => {
    const cost = byLine.get(line);
    const share = (/** @type {number | undefined} */ part) =>
      (part ? shareBar("td", part, whole) : element("td", ""));
    const row = element("tr", text && i && lines[i - 1] < line - 1 ? "after-gap" : "",
      share(cost?.self), share(facts.hasCallersLines ? cost?.total : 0),
      element("td", "muted", line ? String(line) : ""),
      element("td", cost ? "code" : "code muted", text?.[line]?.slice(indent) ?? ""));
    row.dataset.cost = String(cost?.total ?? 0);
    return row;
  })];
}

/** @param {Facts} facts @param {number[]} files that the function has lines in, or 0 for none */
function linesRemark(facts, files) {
  if (facts.hasCallersLines && !files.some(Boolean)) {
    return files.length ? "No lines are known for it. Native code needs -g, or its debug package."
      : "It has no samples here.";
  }
  const sought = facts.files.some(({ text, whyNoText }) => text || whyNoText);
  return [!facts.hasCallersLines && "The lines of calls are left out, to keep this page small.",
    !sought && "To see the lines' text, make the page with --with-source."]
    .filter(Boolean).join(" ");
}

/** Shares are of all that is selected, as in the table.
 * @param {Selected} selected @param {number} id of a function */
function showLines(selected, id) {
  const { facts } = selected.model;
  const costs = selected.lines(id);
  const files = [...new Set(costs.map(({ file }) => file))];
  const rows = files.some(Boolean) ? files.flatMap((file) => lineRows(selected,
    facts.files[file - 1] ?? { path: "No line", text: null, whyNoText: "" },
    costs.filter((cost) => cost.file === file))) : [];
  byId("line-rows").replaceChildren(...rows);
  byId("line-table").hidden = !rows.length;
  byId("lines-remark").textContent = linesRemark(facts, files);

  const scroller = byId("line-scroller");
  const dearest = rows.find((row) => row.dataset.cost === String(costs[0].total));
  scroller.scrollTop = (dearest?.offsetTop ?? 0) - scroller.clientHeight / 2;
}
