// Shows the view, and again whenever it, the theme or the page's size changes.

import { isDark } from "./colours.js";
import { connectControls, showControls } from "./controls.js";
import { data } from "./data.js";
import { connectDetails, showDetails } from "./details.js";
import { element } from "./dom.js";
import { figuresOf, stage } from "./figures.js";
import { showGraph } from "./graph.js";
import { showHeader } from "./header.js";
import { showMatches } from "./matches.js";
import { showTable } from "./table.js";
import { showTimeline } from "./timeline.js";
import { view, views } from "./view.js";

function show() {
  const figures = figuresOf(view);
  stage("header", [figures.weights], () => showHeader(figures));
  showControls(figures);
  showTimeline(figures);
  stage("matches", [figures.weights, figures.isMatch, figures.side], () => showMatches(figures));
  showTable(figures);
  showDetails(figures);
  showGraph(figures);
}

let isScheduled = false;

function showSoon() {
  if (isScheduled) return;
  isScheduled = true;
  requestAnimationFrame(() => {
    isScheduled = false;
    show();
  });
}

/** @param {boolean} dark */
function setTheme(dark) {
  document.documentElement.classList.toggle("dark", dark);
  showSoon();
}

document.title = data.title;
element("title").textContent = data.title;
connectControls();
connectDetails();
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = () => setTheme(prefersDark.matches);
element("theme").onclick = () => setTheme(!isDark());
setTheme(prefersDark.matches);
views.addEventListener("change", showSoon);
// A browser may put old choices back in the controls when it returns to the page.
addEventListener("pageshow", showSoon);
new ResizeObserver(showSoon).observe(element("scroller"));
show();
