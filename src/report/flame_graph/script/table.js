// The table of functions, for the samples of the zoomed frame.

import { changeCells, functionRow, shareCell } from "./amounts.js";
import { data } from "./data.js";
import { element, fill, link, make, toggle } from "./dom.js";
import { stage } from "./figures.js";
import { formatCount, formatShare, formatValue } from "./format.js";
import { choose } from "./view.js";

/** @import { Figures } from "./figures.js" */

const FIRST_ROWS = 100;

/** @type {Record<Order, (amount: Amount) => number>} */
const RANKS = {
  growth: ({ current, base }) => current - base,
  shrinkage: ({ current, base }) => base - current,
  before: ({ base }) => base,
  after: ({ current }) => current,
};

/** @param {Figures} figures */
function rankedFunctions(figures) {
  const { weights, zoomed, isMatch, isDifference, view } = figures;
  const narrowed = !zoomed.isAll() && zoomed;
  const all = stage("functions", [weights, narrowed], () =>
    (narrowed ? weights.only(zoomed.sampled()) : weights).functions(),
  );
  const measure = view.byTotal ? "total" : "own";
  const rank = RANKS[isDifference ? view.order : "after"];
  return all
    .filter((row) => (isMatch ? isMatch[row.name] : row[measure].current || row[measure].base))
    .sort((a, b) => rank(b[measure]) - rank(a[measure]) || (data.names[a.name] < data.names[b.name] ? -1 : 1));
}

/** @param {Figures} figures */
function describeScope(figures) {
  const { zoomed, all, type, isDifference, isOfBase, isMatch } = figures;
  const which = isMatch ? "Matching functions" : "Functions";
  const scope = !zoomed.isAll() ? `${which} in the samples of ${data.names[zoomed.name]}` : which;
  if (isDifference) return `${scope}. Percentages are of ${isOfBase ? "the base's total" : "all changes"}.`;
  const { current } = zoomed.amount;
  const share = `${formatValue(current, type.unit)}, ${formatShare(current, all.current)} of the graph`;
  return !zoomed.isAll() ? `${scope}: ${share}` : scope;
}

/** @param {Figures} figures */
function showColumns({ isDifference, view: { byTotal, order } }) {
  const measures = [false, true].map((each) =>
    toggle(each ? "Total" : "Self", each === byTotal, () => choose({ byTotal: each })),
  );
  /** @param {string} text @param {Order} own @param {Order} next */
  const sorter = (text, own, next = own) => toggle(text, order === own, () => choose({ order: next }));
  const change =
    order === "shrinkage"
      ? sorter("Change", order, "growth")
      : sorter("Change", "growth", order === "growth" ? "shrinkage" : "growth");
  change.classList.toggle("ascending", order === "shrinkage");
  const columns = isDifference
    ? [
        make("th", { className: "narrow" }, sorter("Before", "before")),
        make("th", { className: "narrow" }, sorter("After", "after")),
        make("th", { className: "change" }, change),
      ]
    : measures.map((button) => make("th", {}, button));
  fill(element("columns"), [...columns, make("th", {}, "Function")]);
  fill(element("measures"), isDifference ? measures : []);
}

/** @param {Figures} figures @param {ReturnType<typeof rankedFunctions>} ranked @param {number} limit */
function showRows(figures, ranked, limit) {
  const { type, isDifference, zoomed, view } = figures;
  const rows = ranked.slice(0, limit).map(({ name, own, total }, position) => {
    const cells = isDifference
      ? changeCells(type.unit, view.byTotal ? total : own, figures.whole)
      : [own, total].map(({ current }) => shareCell(type.unit, current, zoomed.amount.current));
    return functionRow(cells, name, position, () => choose({ chosen: data.names[name], cursor: null }));
  });
  fill(element("functions"), rows);
  const more = link("Show more", () => showRows(figures, ranked, limit * 4));
  const cut = ranked.length > limit ? [`${formatCount(ranked.length - limit, "more row")} not shown · `, more] : [];
  fill(element("cut"), ranked.length ? cut : ["There are no samples to show."]);
}

/** @param {Figures} figures */
export function showTable(figures) {
  const { zoomed, isMatch, view } = figures;
  stage("table", [zoomed, isMatch, view.byTotal, view.order], () => {
    element("scope").textContent = describeScope(figures);
    showColumns(figures);
    showRows(figures, rankedFunctions(figures), FIRST_ROWS);
  });
  for (const row of element("functions").querySelectorAll("tr")) row.ariaCurrent = String(row.title === view.chosen);
}
