// Painting the graph. The canvas is as large as the viewport, and only visible rows are painted.

import { describeAmount } from "./amounts.js";
import { changeColour, matchColour, mutedColour, nameColour, themeColour } from "./colours.js";
import { data } from "./data.js";
import { element } from "./dom.js";
import { fitName } from "./names.js";

/** @import { Figures } from "./figures.js" */
/** @import { Box } from "./layout.js" */

const NARROWEST_LABEL = 26;

export const rowHeight = () => (matchMedia("(pointer: coarse)").matches ? 26 : 19);

/** A search changes only the fills, so that every name stays readable. @param {Figures} figures @param {Box} box */
function fillOf({ isMatch, isDifference }, { frame }) {
  if (isMatch && !isMatch[frame.name]) return mutedColour();
  if (isDifference) return changeColour(frame.amount);
  if (isMatch) return matchColour();
  return frame.isAll() ? mutedColour() : nameColour(data.names[frame.name]);
}

/** @param {Figures} figures @param {Box[][]} rows */
export function paint(figures, rows) {
  const { clientWidth, clientHeight, scrollTop } = element("scroller");
  const canvas = /** @type {HTMLCanvasElement} */ (element("flames"));
  Object.assign(canvas.style, { width: `${clientWidth}px`, height: `${clientHeight}px` });
  canvas.width = Math.round(clientWidth * devicePixelRatio);
  canvas.height = Math.round(clientHeight * devicePixelRatio);
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = "12px system-ui, sans-serif";
  context.textBaseline = "middle";
  const measure = (/** @type {string} */ text) => context.measureText(text).width;
  const [textColour, partColour] = ["--text", "--part"].map(themeColour);
  const { root, chosen, cursor, isMatch, isDifference } = figures;
  const [height, zoomDepth] = [rowHeight(), figures.zoomed.path().length];
  const first = Math.floor(scrollTop / height);
  for (const box of rows.slice(first, first + clientHeight / height + 2).flat()) {
    const { frame, x, depth } = box;
    const [y, width] = [depth * height - scrollTop, box.width > 3 ? box.width - 1 : box.width];
    context.globalAlpha = depth < zoomDepth ? 0.45 : 1;
    context.fillStyle = fillOf(figures, box);
    context.fillRect(x, y, width, height - 1);
    context.globalAlpha = 1;
    if (
      frame.name === chosen ||
      (frame === cursor && element("scroller").matches(":focus-visible")) ||
      (isDifference && isMatch?.[frame.name])
    ) {
      const line = frame === cursor ? 2 : 1;
      Object.assign(context, { lineWidth: line, strokeStyle: frame === cursor ? textColour : partColour });
      context.strokeRect(x + line / 2, y + line / 2, Math.max(width - line, 0), height - 1 - line);
    }
    if (width < NARROWEST_LABEL) continue;
    let text = fitName(data.names[frame.name], width - 8, measure);
    const withAmount =
      frame === root || depth === zoomDepth ? `${text}: ${describeAmount(figures, frame.amount)}` : text;
    if (withAmount !== text && measure(withAmount) <= width - 8) text = withAmount;
    context.fillStyle = textColour;
    context.fillText(text, x + 4, y + height / 2);
  }
}
