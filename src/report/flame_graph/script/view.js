// The reader's choices. They live in the URL, so that a link, Back and a reload all work.

import { data } from "./data.js";

/** In an async service, the runtime's frames alone would fill the first screen. @param {Kind} kind */
function isMostlyRuntime({ nodes, frames, current, type }) {
  const path = [0];
  const runtimeFrames = nodes.depths.map((depth, node) => {
    path[depth] = depth ? path[depth - 1] + frames.isRuntime[nodes.frames[node]] : 0;
    return path[depth];
  });
  const { nodes: leaves, values } = current.samples;
  const excess = (/** @type {number} */ node) => 4 * runtimeFrames[node] - nodes.depths[node];
  return leaves.reduce((sum, node, i) => sum + Math.abs(values[type][i]) * excess(node), 0) > 0;
}

/** @type {View} */
export const OPENING_VIEW = {
  kind: data.kinds[0].name,
  type: "",
  labels: [],
  range: [],
  compare: false,
  normalize: data.normalize,
  baseWidths: false,
  mine: data.mine,
  fold: isMostlyRuntime(data.kinds[0]),
  direction: "top-down",
  pivot: "",
  zoom: [],
  chosen: "",
  cursor: null,
  search: "",
  byTotal: false,
  order: "growth",
};

const TEXTS = /** @type {const} */ (["kind", "type", "pivot", "chosen", "search"]);
const SWITCHES = /** @type {const} */ (["compare", "normalize", "baseWidths", "mine", "fold", "byTotal"]);
const DIRECTIONS = /** @type {const} */ (["top-down", "inverted", "callers", "callees"]);
const ORDERS = /** @type {const} */ (["growth", "shrinkage", "before", "after"]);

/** @param {View} view */
function toFragment(view) {
  const query = new URLSearchParams();
  for (const key of [...TEXTS, ...SWITCHES, .../** @type {const} */ (["direction", "order"])]) {
    if (view[key] !== OPENING_VIEW[key]) query.set(key, String(view[key]));
  }
  if (view.range.length) query.set("range", view.range.join("_"));
  for (const [key, value] of view.labels) query.append(`label.${key}`, value);
  for (const name of view.zoom) query.append("zoom", name);
  return `#${String(query).replaceAll("%3A", ":")}`;
}

/** What it does not understand stays as the page opens. @param {string} fragment */
function fromFragment(fragment) {
  const query = new URLSearchParams(fragment.slice(1));
  const read = { ...OPENING_VIEW, zoom: query.getAll("zoom") };
  for (const key of TEXTS) read[key] = query.get(key) ?? read[key];
  for (const key of SWITCHES) read[key] = query.has(key) ? query.get(key) === "true" : read[key];
  read.direction = DIRECTIONS.find((it) => it === query.get("direction")) ?? read.direction;
  read.order = ORDERS.find((it) => it === query.get("order")) ?? read.order;
  read.range = query.get("range")?.split("_").map(Number) ?? [];
  read.labels = [...query].flatMap(([key, value]) => (key.startsWith("label.") ? [[key.slice(6), value]] : []));
  return read;
}

/** Browsers limit how often a page may change its URL. */
const URL_DELAY_MS = 150;

export let view = fromFragment(location.hash);
/** It gets a `change` event whenever `view` has been replaced. */
export const views = new EventTarget();
let lastGesture = "";
let urlTimer = 0;

function writeUrl() {
  urlTimer = 0;
  history.replaceState(null, "", toFragment(view));
}

/**
 * Successive changes with the same `gesture`, such as the letters of a search, are one step of Back.
 * @param {Partial<View>} choices
 */
export function choose(choices, gesture = "") {
  const next = { ...view, ...choices };
  const isNew = toFragment(next) !== toFragment(view);
  if (isNew && gesture && gesture === lastGesture) {
    urlTimer ||= setTimeout(writeUrl, URL_DELAY_MS);
  } else if (isNew) {
    if (urlTimer) {
      clearTimeout(urlTimer);
      writeUrl();
    }
    history.pushState(null, "", toFragment(next));
    lastGesture = gesture;
  }
  view = next;
  views.dispatchEvent(new Event("change"));
}

addEventListener("popstate", () => {
  clearTimeout(urlTimer);
  [view, lastGesture, urlTimer] = [fromFragment(location.hash), "", 0];
  views.dispatchEvent(new Event("change"));
});
