// An amount in words and in table cells: a value and its share, or a change.

import { data } from "./data.js";
import { isShortcut, make } from "./dom.js";
import { formatGrowth, formatGrowthShare, formatShare, formatValue } from "./format.js";

/** @import { Figures } from "./figures.js" */
/** @import { Frame } from "./frames.js" */

/** @param {Figures} figures @param {Amount} amount */
export function describeAmount(
  { type: { unit }, isDifference, isOfBase, whole, current: selection },
  { current, base },
) {
  const value = formatValue(current, unit);
  if (isDifference) {
    const share = `${formatGrowthShare(current - base, whole)} of ${isOfBase ? "the base's total" : "all changes"}`;
    return `${formatValue(base, unit)} → ${value}, ${formatGrowth(current - base, unit)} (${share})`;
  }
  const { total, unfiltered } = selection;
  if (total === unfiltered || !current) return `${value} (${formatShare(current, whole)})`;
  return `${value} (${formatShare(current, whole)} of what is kept, ${formatShare(current, unfiltered)} of all)`;
}

/** A frame's line, total and self, as paragraphs. @param {Figures} figures @param {Frame} frame */
export function describeFrame(figures, frame) {
  const [line, ...others] = frame.lines(figures.kind);
  const texts = [
    line && line.text + (others.length ? ` and ${others.length} more` : ""),
    `Total ${describeAmount(figures, frame.amount)}`,
    !frame.origins && `Self ${describeAmount(figures, frame.own())}`,
  ];
  return texts.flatMap((text) => (text ? make("p", {}, text) : []));
}

/** @param {Unit} unit @param {number} value @param {number} whole */
export function shareCell(unit, value, whole) {
  return make("td", {}, `${formatValue(value, unit)} `, make("small", {}, formatShare(value, whole)));
}

/** Before, after and the change. @param {Unit} unit @param {Amount} amount @param {number} whole */
export function changeCells(unit, { current, base }, whole) {
  const growth = current - base;
  const className = `change ${["shrank", "", "grew"][Math.sign(growth) + 1]}`;
  return [
    ...[base, current].map((value) => make("td", { className: "narrow" }, formatValue(value, unit))),
    make("td", { className }, `${formatGrowth(growth, unit)} `, make("small", {}, formatGrowthShare(growth, whole))),
  ];
}

/** @param {HTMLElement[]} cells @param {string} text */
export function textRow(cells, text) {
  return make("tr", { title: text }, ...cells, make("td", {}, make("bdi", { dir: "ltr" }, text)));
}

/**
 * A row that a click or Enter chooses. Tab reaches the first of a table, and arrow keys the others.
 * @param {HTMLElement[]} cells @param {number} name @param {number} position @param {() => void} onclick
 */
export function functionRow(cells, name, position, onclick) {
  const row = Object.assign(textRow(cells, data.names[name]), { tabIndex: position ? -1 : 0, onclick });
  row.onkeydown = (event) => {
    const next = { ArrowUp: row.previousSibling, ArrowDown: row.nextSibling, Enter: row }[event.key];
    if (!(next instanceof HTMLElement) || isShortcut(event)) return;
    event.preventDefault();
    if (next === row) onclick();
    else next.focus();
  };
  return row;
}
