// The chosen function: its name, and its lines, callers and callees over all its samples.

import { changeCells, describeAmount, describeFrame, functionRow, shareCell, textRow } from "./amounts.js";
import { data } from "./data.js";
import { element, fill, link, make } from "./dom.js";
import { stage } from "./figures.js";
import { formatCount } from "./format.js";
import { heaviestFirst, rootFrame } from "./frames.js";
import { choose } from "./view.js";

/** @import { Figures } from "./figures.js" */

const FIRST_RELATIVES = 5;

/** @param {string} id @param {string} title @param {HTMLElement | string} action @param {(() => HTMLElement)[]} rows */
function section(id, title, action, rows) {
  const table = make("table", { id });
  const rest = make("p", {});
  const show = (/** @type {number} */ limit) => {
    table.replaceChildren(...rows.slice(0, limit).map((row) => row()));
    const more = link(formatCount(rows.length - limit, "more row"), () => show(limit * 10));
    fill(rest, rows.length > limit ? [more] : []);
  };
  show(FIRST_RELATIVES);
  return rows.length ? [make("h3", {}, title, action), table, rest] : [];
}

/** Shares are of the function's total. @param {Figures} figures */
function relatives({ weights, chosen, kind, type, isDifference, whole }) {
  const [up, down] = [rootFrame(weights, "callers", chosen), rootFrame(weights, "callees", chosen)];
  const cells = (/** @type {Amount} */ amount) =>
    isDifference ? changeCells(type.unit, amount, whole) : [shareCell(type.unit, amount.current, up.amount.current)];
  /** @param {"callers" | "callees"} direction @param {string} title */
  const functions = (direction, title) => {
    const frames = (direction === "callers" ? up : down).children().toSorted(heaviestFirst);
    const rows = frames.map(({ name, amount }, position) => {
      return () => functionRow(cells(amount), name, position, () => choose({ chosen: data.names[name], cursor: null }));
    });
    const graph = link("As a graph", () => choose({ direction, pivot: data.names[chosen], zoom: [], cursor: null }));
    return section(direction, title, graph, rows);
  };
  const lines = up.lines(kind).map((line) => () => textRow(cells(line.amount), line.text));
  const sections = [
    functions("callers", "Callers"),
    functions("callees", "Callees"),
    section("lines", "Lines", "", lines),
  ];
  return { total: up.amount, sections: sections.flat() };
}

/** @param {Figures} figures */
export function showDetails(figures) {
  const { weights, chosen, cursor } = figures;
  element("details").hidden = chosen < 1;
  if (chosen < 1) return;
  const total = stage("relatives", [weights, chosen], () => {
    const { total, sections } = relatives(figures);
    element("name").textContent = data.names[chosen];
    element("copy").textContent = "Copy";
    fill(element("relatives"), sections);
    return total;
  });
  const inAll = make("p", {}, `In all its frames: ${describeAmount(figures, total)}`);
  stage("facts", [total, cursor], () =>
    element("facts").replaceChildren(...(cursor ? describeFrame(figures, cursor) : []), inAll),
  );
}

export function connectDetails() {
  element("close").onclick = () => choose({ chosen: "", cursor: null });
  element("copy").onclick = () => {
    // The clipboard's newer interface is missing on a page that is served over plain HTTP.
    getSelection()?.selectAllChildren(element("name"));
    if (document.execCommand("copy")) element("copy").textContent = "Copied";
  };
}
