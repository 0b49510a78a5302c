// How much a search matches, and how much of that is in frames that the view leaves out.

import { element, fill, link } from "./dom.js";
import { formatShare, formatValue } from "./format.js";
import { treeOf } from "./tree.js";
import { choose } from "./view.js";

/** @import { Figures } from "./figures.js" */

/** @param {Figures} figures */
export function showMatches({ isMatch, kind, type, weights, current, base, side, all, isMine }) {
  element("matches").hidden = !isMatch;
  if (!isMatch) return;
  const { tree } = weights;
  const nearest = tree.nearest((name) => isMatch[name]);
  const withMatch = weights.sampled().filter((node) => nearest[node]);
  const matched = weights.sum("own", withMatch)[side];
  const describe = (/** @type {number} */ value) =>
    `${formatValue(value, type.unit)} (${formatShare(value, all[side])})`;

  const inWhole = treeOf(kind, "whole").nearest((name) => isMatch[name]);
  let hidden = 0;
  (side === "base" && base ? base : current).visit((node, value) => {
    if (inWhole[node] && !nearest[tree.places[node]]) hidden += Math.abs(value);
  });
  hidden = weights.amount(hidden, hidden)[side];
  const place = isMine ? "outside my code" : "in folded runtime frames";
  const unfold = link("Show them", () => choose({ mine: false, fold: false }));
  fill(element("matches"), [
    matched ? `${describe(matched)} matches` : `No match${hidden ? " is shown" : ""}`,
    ...(hidden ? [` · ${describe(hidden)} ${matched ? "more " : ""}matches ${place} · `, unfold] : []),
  ]);
}
