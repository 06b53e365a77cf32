// How far to trust the recording.
"use strict";

/** Parts of the wanted stacks that are whole, and of the samples that were lost. */
const GOOD_STACKS = 0.95;
const BAD_STACKS = 0.7;
const BAD_LOSS = 0.05;

/** Rounded down: 100% means all. @param {Trust} trust */
function stacksHeadline({ wanted, complete, joined, unknown }) {
  if (!wanted) return unknown ? "Stacks of unknown completeness" : "No stacks";
  if (unknown) {
    const cut = formatPercent(wanted - complete - joined - unknown, wanted);
    return `${cut} cut stacks, ${formatPercent(unknown, wanted)} of unknown completeness`;
  }
  const percent = (Math.floor((1000 * complete) / wanted) / 10).toFixed(1);
  const inferred = joined ? `, ${formatPercent(joined, wanted)} joined to inferred callers` : "";
  return `${percent}% complete stacks${inferred}`;
}

/** @param {Facts} facts */
function trustGrade({ trust, inputSamples }) {
  const whole = trust.wanted ? (trust.complete + trust.joined + trust.unknown) / trust.wanted : 1;
  if (trust.damage || whole < BAD_STACKS || trust.lost > BAD_LOSS * inputSamples) return "bad";
  if (trust.blind.length || trust.whyEmpty) return "warn";
  if (trust.interrupted || trust.losses.length || whole < GOOD_STACKS) return "warn";
  return trust.wanted && !trust.unknown ? "good" : "unknown";
}

/**
 * A heading and a list of terms. Those without a text are left out.
 * @param {string} title @param {[string, ...(Node | string)[]][]} entries
 */
function trustSection(title, entries) {
  const items = entries.filter((entry) => entry[1]).flatMap(([term, ...text]) =>
    [element("dt", "", term), element("dd", "", ...text)]);
  return items.length ? [element("h3", "", title), element("dl", "", ...items)] : [];
}

/** @param {Trust} trust */
function stacksMeter({ wanted, complete, joined }) {
  const parts = Object.entries({ good: complete, warn: joined }).map(([grade, count]) => {
    const part = element("span", grade);
    part.style.width = `${(100 * count) / wanted}%`;
    return part;
  });
  return wanted ? element("div", "meter", ...parts) : "";
}

/** @param {Facts} facts */
function showTrust(facts) {
  const { trust, properties, samples, inputSamples, filters, elidedSamples } = facts;
  const chip = byId("trust-open");
  chip.hidden = false;
  chip.classList.add(trustGrade(facts));
  chip.title = [stacksHeadline(trust),
    trust.blind.length && `${trust.blind[0].share.toFixed(0)}% ${trust.blind[0].kind}`,
    trust.lost && `${formatCount(trust.lost)} lost`,
    trust.damage ? "damaged" : trust.interrupted && "interrupted",
    trust.notes.length && formatCounted(trust.notes.length, "note"),
    elidedSamples && "rare callers left out"].filter(Boolean).join(" · ");
  chip.append(element("span", "clip", chip.title));

  // The counts of folded stacks, which have no times, need not be samples.
  const error = facts.durationNs && samples
    ? (196 * Math.sqrt((0.1 * 0.9) / samples)).toPrecision(2) : "";
  byId("trust-body").replaceChildren(
    element("p", "", stacksHeadline(trust)), stacksMeter(trust),
    ...trustSection("Why there are no samples", [["Reason", trust.whyEmpty]]),
    ...trustSection("What is hidden", trust.blind.map((spot) => [
      `${spot.share.toFixed(1)}%`,
      element("p", "", element("b", "code", spot.kind), `: ${spot.meaning}`),
      element("p", "muted", spot.remedy && `Remedy: ${spot.remedy}`)])),
    ...trustSection("Why stacks are cut", trust.cuts.map((cut) => [
      formatPercent(cut.samples, trust.wanted),
      element("p", "", element("b", "code", cut.stop),
        cut.module && ` in ${moduleName(cut.module)}`, `: ${cut.meaning}`),
      element("p", "muted", cut.remedy && `Remedy: ${cut.remedy}`)])),
    ...trustSection("Losses", trust.losses.map(({ count, text }) => [formatCount(count), text])),
    ...trustSection("Notes", trust.notes.map((note) => ["Note", note])),
    ...trustSection("Recording", [
      ["Samples", `${formatCount(inputSamples)} taken, ${formatCount(trust.lost)} lost`],
      ["Filters", filters && `${filters}: this page has ${formatCounted(samples, "sample")}`],
      ["Precision", error && `Sampling alone blurs a share of 10% by ±${error} points`],
      ["Ending", trust.damage || (trust.interrupted ? "Its writer did not finish" : "Clean")],
      ["Left out", elidedSamples ? `Some callers of ${formatPercent(elidedSamples, samples)} of ` +
        "samples, to keep this page small. Self is whole; a total can be too low." : ""],
      ["Shard", properties.shard_count &&
        `Stacks only where pid % ${properties.shard_count} is ${properties.shard_chosen}`],
      ["Command", properties.command], ["Host", properties.host],
      ["Kernel", [properties.kernel, properties.arch].filter(Boolean).join(", ")],
      ["Engine", properties.engine], ["Written by", properties.producer]]));
}
