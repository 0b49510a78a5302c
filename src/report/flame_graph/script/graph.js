// Reading and zooming the graph, with a mouse, a finger or the keyboard.

import { describeFrame } from "./amounts.js";
import { data } from "./data.js";
import { element, isShortcut, make } from "./dom.js";
import { stage } from "./figures.js";
import { layOut, neighbour } from "./layout.js";
import { paint, rowHeight } from "./paint.js";
import { choose } from "./view.js";

/** @import { Figures } from "./figures.js" */
/** @import { Frame } from "./frames.js" */
/** @import { Box } from "./layout.js" */

const scroller = element("scroller");
const tooltip = element("tooltip");
let isTouch = false;

/** @param {Frame} frame */
const choicesFor = (frame) => ({ chosen: frame.isAll() ? "" : data.names[frame.name], cursor: frame.path() });

/** @param {Frame} frame */
const zoomTo = (frame) => choose({ ...choicesFor(frame), zoom: frame.path() });

/** @param {Box[][]} rows @param {MouseEvent} event */
function boxAt(rows, { offsetX, offsetY }) {
  const row = rows[Math.floor((offsetY + scroller.scrollTop) / rowHeight())];
  return row?.find(({ x, width }) => offsetX >= x && offsetX < x + width);
}

/** @param {Figures} figures @param {Frame | undefined} frame @param {MouseEvent} event */
function showTooltip(figures, frame, { clientX, clientY }) {
  tooltip.hidden = !frame;
  if (!frame) return;
  stage("tooltip", [frame], () =>
    tooltip.replaceChildren(make("h2", {}, data.names[frame.name]), ...describeFrame(figures, frame)),
  );
  const x = Math.max(Math.min(clientX + 14, innerWidth - tooltip.offsetWidth - 8), 0);
  const y = clientY + 18 + tooltip.offsetHeight > innerHeight ? clientY - tooltip.offsetHeight - 8 : clientY + 18;
  tooltip.style.transform = `translate(${x}px, ${y}px)`;
}

/** @param {number} depth */
function scrollToRow(depth) {
  const [top, height] = [depth * rowHeight(), rowHeight()];
  scroller.scrollTop = Math.min(Math.max(scroller.scrollTop, top + 3 * height - scroller.clientHeight), top - height);
}

/** @param {Figures} figures @param {Box[][]} rows @param {KeyboardEvent} event */
function press({ cursor, zoomed }, rows, event) {
  if (isShortcut(event)) return;
  const box = rows.flat().find(({ frame }) => frame === cursor);
  if (event.key.startsWith("Arrow")) {
    const next = box ? neighbour(rows, box, event.key) : rows[zoomed.path().length][0];
    if (next) {
      scrollToRow(next.depth);
      choose(choicesFor(next.frame), "cursor");
    }
  } else if (event.key === "Enter" && box) zoomTo(box.frame);
  else if (event.key === "Backspace") zoomTo(zoomed.parent ?? zoomed);
  else return;
  event.preventDefault();
}

/** @param {Figures} figures */
export function showGraph(figures) {
  const { zoomed, side, cursor, direction, kind } = figures;
  const width = scroller.clientWidth;
  const rows = stage("layout", [zoomed, side, width], () => layOut(zoomed, side, width));
  element("extent").style.height = `${rows.length * rowHeight()}px`;
  stage("scroll", [kind, direction, String(zoomed.path())], () => scrollToRow(zoomed.path().length));
  paint(figures, rows);
  tooltip.hidden = true;

  const canvas = element("flames");
  scroller.onscroll = () => paint(figures, rows);
  scroller.onkeydown = (event) => press(figures, rows, event);
  canvas.onpointermove = (event) =>
    event.pointerType === "touch" || showTooltip(figures, boxAt(rows, event)?.frame, event);
  canvas.onpointerleave = () => tooltip.toggleAttribute("hidden", true);
  canvas.onpointerdown = (event) => {
    isTouch = event.pointerType === "touch";
  };
  canvas.onclick = (event) => {
    const frame = boxAt(rows, event)?.frame;
    if (!frame) return choose({ chosen: "", cursor: null });
    if (!isTouch || frame === cursor || frame.isAll()) return zoomTo(frame);
    // A finger cannot hover, so its first tap only reads. On a phone, the details must not cover the frame.
    choose(choicesFor(frame), "cursor");
    requestAnimationFrame(() => scrollBy(0, Math.max(event.clientY - innerHeight * 0.6, 0)));
  };
}
