// The bars on which a range is chosen. A bar is as wide as its time is long, and shows a rate or a level.

import { describeAmount } from "./amounts.js";
import { element, isShortcut, link, make } from "./dom.js";
import { stage } from "./figures.js";
import { formatTime, formatTimes, formatValue } from "./format.js";
import { choose } from "./view.js";

/** @import { Figures } from "./figures.js" */

/** The ends of the range as the reader made them, which may be in either order. */
const grip = { anchor: 0, head: 0, isDragging: false, drags: 0 };

/** The bars' elements, which stay while the kind does, so that a drag or a touch keeps its target. @param {Bar[]} bars */
function makeBars(bars) {
  const lengths = bars.map(({ start, end }) => end - start);
  const usual = lengths.toSorted((a, b) => a - b)[lengths.length >> 1] || 1;
  const made = bars.map((bar, position) => {
    const isAfterGap = position > 0 && lengths[position] > 0 && bar.start - bars[position - 1].end > usual / 2;
    const properties = { id: `bar-${position}`, role: "option", className: isAfterGap ? "after-gap" : "" };
    const column = make("div", properties, make("i", {}), make("b", {}));
    column.style.flexGrow = String(Math.min(Math.max(lengths[position] / usual, 0.3), 4) * 10);
    return column;
  });
  element("bars").replaceChildren(...made);
  element("first-time").textContent = formatTime(bars[0].start);
  element("last-time").textContent = formatTime(bars[bars.length - 1].end);
  return made;
}

/** Each bar's part that the search matches, or else that the chosen function has. @param {Figures} figures */
function markedParts({ current, weights: { tree }, isMatch, chosen }) {
  if (!isMatch && chosen < 1) return null;
  const nearest = tree.nearest((name) => (isMatch ? isMatch[name] : name === chosen));
  return current.byBar((node) => nearest[tree.places[node]]);
}

/** @param {Figures} figures @param {HTMLElement[]} columns */
function showHeights(figures, columns) {
  const { kind, type, current, isMatch } = figures;
  const { bars } = kind.current;
  const [totals, parts] = [current.byBar(() => true), markedParts(figures)];
  const isRate = !type.isLevel && bars.every(({ seconds }) => seconds > 0);
  const height = (/** @type {number} */ value, /** @type {number} */ bar) => value / (isRate ? bars[bar].seconds : 1);
  const formatHeight = (/** @type {number} */ value) => formatValue(value, type.unit) + (isRate ? "/s" : "");
  const highest = Math.max(0, ...totals.map(height));
  element("highest").textContent = formatHeight(highest);
  element("half").textContent = formatHeight(highest / 2);
  columns.forEach((column, bar) => {
    [totals[bar], parts?.[bar] ?? 0].forEach((value, layer) => {
      const percent = (Math.max(height(value, bar), 0) * 100) / (highest || 1);
      /** @type {HTMLElement} */ (column.children[layer]).style.height = `${percent}%`;
    });
    column.ariaLabel = [
      `${formatTimes(bars[bar].start, bars[bar].end)}: ${formatValue(totals[bar], type.unit)}`,
      isRate ? ` (${formatHeight(height(totals[bar], bar))})` : "",
      parts ? `, ${formatValue(parts[bar], type.unit)} in ${isMatch ? "matches" : "the chosen function"}` : "",
    ].join("");
  });
}

/** @param {Figures} figures */
function showRange(figures) {
  const { span, kind, all } = figures;
  const part = figures.isMatch ? "matches" : figures.chosen > 0 && "the chosen function";
  const key = part ? [make("i", {}), `${part} · `] : [];
  if (!span) return element("readout").replaceChildren(...key, "Drag or use the arrow keys to choose a range");
  const times = formatTimes(kind.current.bars[span[0]].start, kind.current.bars[span[1]].end);
  const value = figures.isDifference ? describeAmount(figures, all) : formatValue(all.current, figures.type.unit);
  const clear = link("Show all", () => choose({ range: [] }));
  element("readout").replaceChildren(...key, `${times}: ${value} · `, clear);
}

/** @param {Figures} figures @param {HTMLElement[]} columns */
function connectBars(figures, columns) {
  const { kind, span } = figures;
  const { bars } = kind.current;
  const strip = element("bars");
  /** @param {number} anchor @param {number} head @param {string} gesture */
  const chooseBars = (anchor, head, gesture) => {
    Object.assign(grip, { anchor, head });
    strip.setAttribute("aria-activedescendant", columns[head].id);
    choose({ range: [bars[Math.min(anchor, head)].start, bars[Math.max(anchor, head)].end] }, gesture);
  };
  const barAt = (/** @type {PointerEvent} */ { clientX }) =>
    Math.max(
      columns.findLastIndex((column) => column.getBoundingClientRect().left <= clientX),
      0,
    );
  strip.onpointerdown = (event) => {
    if (event.button) return;
    strip.setPointerCapture(event.pointerId);
    const anchor = event.shiftKey && span ? grip.anchor : barAt(event);
    Object.assign(grip, { anchor, isDragging: true, drags: grip.drags + 1 });
  };
  strip.onpointermove = (event) => {
    const bar = barAt(event);
    if (!grip.isDragging) element("readout").textContent = columns[bar].ariaLabel;
    // A finger that has not left its bar may yet be scrolling the page.
    else if (bar !== grip.anchor || event.pointerType === "mouse") chooseBars(grip.anchor, bar, `drag ${grip.drags}`);
  };
  strip.onpointerup = (event) => grip.isDragging && chooseBars(grip.anchor, barAt(event), `drag ${grip.drags}`);
  strip.onlostpointercapture = () => Object.assign(grip, { isDragging: false });
  strip.onpointerleave = () => showRange(figures);
  strip.ondblclick = () => choose({ range: [] }, `drag ${grip.drags}`);
  strip.onkeydown = (event) => {
    const last = bars.length - 1;
    if (span && String([grip.anchor, grip.head].sort((a, b) => a - b)) !== String(span)) {
      [grip.anchor, grip.head] = span;
    }
    const [left, right] = span ? [grip.head - 1, grip.head + 1] : [last, 0];
    const target = { ArrowLeft: Math.max(left, 0), ArrowRight: Math.min(right, last), Home: 0, End: last }[event.key];
    if (isShortcut(event)) return;
    if (target !== undefined) chooseBars(event.shiftKey && span ? grip.anchor : target, target, "arrows");
    else if (event.key === "Escape" && span) choose({ range: [] });
    else return;
    event.preventDefault();
  };
}

/** @param {Figures} figures */
export function showTimeline(figures) {
  const { kind, span, weights, isMatch, chosen } = figures;
  element("timeline").hidden = kind.current.bars.length < 2;
  if (element("timeline").hidden) return;
  const columns = stage("bars", [kind], () => makeBars(kind.current.bars));
  stage("heights", [weights, isMatch, chosen], () => showHeights(figures, columns));
  columns.forEach((column, bar) => {
    column.ariaSelected = String(Boolean(span && bar >= span[0] && bar <= span[1]));
  });
  showRange(figures);
  connectBars(figures, columns);
}
