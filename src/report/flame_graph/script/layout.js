// Where each frame that is wide enough to see goes.

/** @import { Frame } from "./frames.js" */

/** @typedef {{frame: Frame, x: number, width: number, depth: number}} Box */

const NARROWEST_FRAME = 0.6;

/** The rows of boxes, from the root. `zoomed` and its callers fill the width. @param {Frame} zoomed @param {Side} side @param {number} width */
export function layOut(zoomed, side, width) {
  const path = [zoomed];
  for (let frame = zoomed.parent; frame; frame = frame.parent) path.push(frame);
  /** @type {Box[][]} */
  const rows = path.reverse().map((frame, depth) => [{ frame, x: 0, width, depth }]);
  const scale = width / (zoomed.amount[side] || 1);
  for (;;) {
    const row = [];
    for (const parent of rows[rows.length - 1]) {
      let { x } = parent;
      for (const frame of parent.frame.children()) {
        const own = Math.max(frame.amount[side], 0) * scale;
        if (own >= NARROWEST_FRAME) row.push({ frame, x, width: own, depth: rows.length });
        x += own;
      }
    }
    if (!row.length) return rows;
    rows.push(row);
  }
}

/** The box that an arrow key leads to. Down is the widest callee. @param {Box[][]} rows @param {Box} box @param {string} key */
export function neighbour(rows, box, key) {
  const row = rows[box.depth];
  if (key === "ArrowUp") return rows[box.depth - 1]?.find(({ frame }) => frame === box.frame.parent);
  if (key !== "ArrowDown") return row[row.indexOf(box) + (key === "ArrowLeft" ? -1 : 1)];
  const below = rows[box.depth + 1]?.filter(({ frame }) => frame.parent === box.frame);
  return below?.sort((a, b) => b.width - a.width)[0];
}
