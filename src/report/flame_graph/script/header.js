// The header. For all of a kind's samples it is the command line's own. Once the reader narrows
// them, the lines that hold figures are written again in the same words.

import { describeAmount } from "./amounts.js";
import { data } from "./data.js";
import { element, make } from "./dom.js";
import { formatDuration, formatShare, formatTimes, formatValue } from "./format.js";
import { allBars } from "./selection.js";

/** @import { Figures } from "./figures.js" */
/** @import { Selection } from "./selection.js" */

const TOPICS_WITH_FIGURES = ["Total", "Kept", "Incomplete", "Scaling"];
/** Durations that differ by more than this factor make a comparison of raw values misleading. */
const SIMILAR_DURATIONS = 1.1;

/** @param {string} topic @param {string | false} text @returns {HeaderLine[]} */
const line = (topic, text) => (text ? [{ topic, text }] : []);

/** @param {Recording} recording @param {Span} span */
function describeSpan({ bars }, [first, last]) {
  return bars[first].start ? formatTimes(bars[first].start, bars[last].end) : "";
}

/** What the filters kept of one side, and what is missing from that. @param {Figures} figures @param {Selection} side */
function caveats({ kind, type: { name, unit } }, { total, unfiltered, magnitudes, magnitude }) {
  const kept = `${formatShare(total, unfiltered)} of ${formatValue(unfiltered, unit)}`;
  const gaps = kind.gaps.flatMap((gap, position) => {
    const sum = kind.groups.reduce(
      (sum, { gaps }, group) => sum + (gaps.includes(position) ? magnitudes[group] : 0),
      0,
    );
    return sum ? `${formatShare(sum, magnitude)} ${gap}` : [];
  });
  return [
    ...line("Kept", total !== unfiltered && `The filters kept ${kept} (${name}); shares are of what they kept.`),
    ...line("Incomplete", gaps.length > 0 && `Incomplete (${name}): ${gaps.join(", ")}`),
  ];
}

/** @param {Figures} figures @param {Selection} base */
function scaling({ type, current, isScaled }, base) {
  const [before, after] = [base.duration, current.duration].map(formatDuration);
  const [shorter, longer] = [base.duration, current.duration].sort((a, b) => a - b);
  if (type.isLevel) return `${type.name} is no rate, so it is not scaled.`;
  if (isScaled) return `The base is scaled from ${before} to ${after}.`;
  if (!shorter || longer <= shorter * SIMILAR_DURATIONS) return "The base is not scaled.";
  return `The base covers ${before} and the new ${after}: --normalize compares rates.`;
}

/** The lines for a range that is compared with its own recording. @param {Figures} figures @param {Span} span @param {Selection} base */
function comparisonLines(figures, span, base) {
  const { kind, type, current } = figures;
  const rest = type.isLevel ? describeSpan(kind.current, [0, span[0] - 1]) : "the rest of the timeline";
  return [
    ...line("Source", `Base: ${rest}`),
    ...caveats(figures, base),
    ...line("Source", `New: ${describeSpan(kind.current, span)}`),
    ...caveats(figures, current),
    ...line("Basis", "Each change is given as a share of the base's total."),
  ];
}

/** @param {Figures} figures */
function headerLines(figures) {
  const { kind, type, span, current, base, view } = figures;
  const hasSource = type.header.some(({ topic }) => topic === "Source");
  if (hasSource && !span && !view.labels.length && view.normalize === data.normalize) return type.header;

  const source = [kind.name, describeSpan(kind.current, allBars(kind.current))].filter(Boolean).join(" · ");
  const lines = [
    ...line("Source", !hasSource && source),
    ...type.header.filter(({ topic }) => !TOPICS_WITH_FIGURES.includes(topic) && !(span && topic === "Gauge")),
  ];
  const ended = lines.findLastIndex(({ topic }) => topic === "Ended");
  if (span && ended >= 0) {
    lines[ended] = {
      topic: "Ended",
      text: `${type.name} is that at the end, of the processes that were still running.`,
    };
  }
  if (base && span && !kind.base) lines.push(...comparisonLines(figures, span, base));
  else {
    const newSide = lines.findLastIndex(({ topic }) => topic === "Source");
    if (base) lines.splice(newSide, 0, ...caveats(figures, base));
    lines.push(...caveats(figures, current));
  }
  return [...lines, ...line("Scaling", base !== null && scaling(figures, base))];
}

/** @param {Figures} figures */
export function showHeader(figures) {
  const { kind, type, current, all, isDifference, isMine } = figures;
  const omissions = kind.omissions.flatMap((text) => line("Warning", text));
  const lines = [...headerLines(figures), ...(isMine ? kind.ownCodeLines : []), ...omissions];
  const duration = current.duration > 0 ? ` in ${formatDuration(current.duration)}` : "";
  const total = `${type.name}: ${formatValue(current.total, type.unit)}${duration}`;
  element("summary").textContent = isDifference
    ? `${type.name}: ${describeAmount(figures, all)}`
    : (lines.find(({ topic }) => topic === "Total")?.text ?? total);
  const notes = lines.filter(({ topic }) => topic !== "Total");
  element("notes").replaceChildren(
    ...notes.map(({ topic, text }) => make("p", { className: topic.toLowerCase() }, text)),
  );
}
