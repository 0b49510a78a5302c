// The controls. They always show the view, and never keep a choice of their own.

import { data } from "./data.js";
import { element, field, fill, isShortcut, make, toggle } from "./dom.js";
import { stage } from "./figures.js";
import { formatShare } from "./format.js";
import { allBars, groupsWith, Selection } from "./selection.js";
import { choose, OPENING_VIEW, view } from "./view.js";

/** @import { Figures } from "./figures.js" */

const CHECKBOXES = Object.entries({
  mine: "mine",
  fold: "fold",
  compare: "compare",
  normalize: "normalize",
  "base-widths": "baseWidths",
});

/** @param {Label} label */
const isChosenLabel = ([key, value]) => view.labels.some((label) => label[0] === key && label[1] === value);

/** @param {Label} label */
function toggleLabel(label) {
  const others = view.labels.filter(([key, value]) => key !== label[0] || value !== label[1]);
  choose({ labels: isChosenLabel(label) ? others : [...others, label] });
}

/** Each key's values, the heaviest first, with their shares of the range. @param {Figures} figures */
function labelOptions({ kind, index, span }) {
  const all = new Selection(kind.current, index, [span ?? allBars(kind.current)], groupsWith(kind, []));
  const sums = kind.labels.map(() => 0);
  kind.groups.forEach(({ labels }, group) => {
    for (const label of labels) sums[label] += all.magnitudes[group];
  });
  const groups = new Map(kind.labels.map(([key]) => [key, make("optgroup", { label: key })]));
  for (const label of [...sums.keys()].sort((a, b) => sums[b] - sums[a])) {
    const [key, value] = kind.labels[label];
    groups.get(key)?.append(new Option(`${key}=${value} (${formatShare(sums[label], all.magnitude)})`, String(label)));
  }
  return [new Option("Filter by label", ""), ...[...groups].sort().map(([, group]) => group)];
}

/** @param {Figures} figures */
function showLabels(figures) {
  const { kind, index, span } = figures;
  stage("labels", [kind, index, String(span)], () => element("label").replaceChildren(...labelOptions(figures)));
  Object.assign(field("label"), { value: "", hidden: !kind.labels.length });
  element("label").onchange = () => field("label").value && toggleLabel(kind.labels[Number(field("label").value)]);
  // A label such as `slow=true` marks what people look for, so it gets a button of its own.
  const flags = kind.labels.filter(([key, value]) => value === "true" && !key.startsWith("pprof::"));
  const others = view.labels.filter((label) => !flags.some((flag) => String(flag) === String(label)));
  const chip = (/** @type {Label} */ label) =>
    toggle(label.join("=") + (isChosenLabel(label) ? " ×" : ""), isChosenLabel(label), () => toggleLabel(label));
  fill(element("chips"), [...flags, ...others].map(chip));
}

/** @param {Kind} kind */
function chooseKind(kind) {
  const labels = view.labels.filter(([key]) => kind.labels.some((label) => label[0] === key));
  choose({ kind: kind.name, type: "", labels, zoom: [], cursor: null });
}

/** @param {Figures} figures */
function showDirections({ direction, chosen }) {
  const pivot = chosen > 0 ? view.chosen : view.pivot;
  /** @type {[Direction, string][]} */
  const directions = [
    ["top-down", "Top down"],
    ["inverted", "Inverted"],
    ["callers", "Callers"],
    ["callees", "Callees"],
  ];
  const buttons = directions.map(([each, text], position) => {
    const hasPivot = position > 1;
    const choices = { direction: each, pivot: hasPivot ? pivot : "", zoom: [], cursor: null };
    const button = toggle(text, each === direction, () => choose(choices));
    const title = pivot ? `${text} of ${pivot}, over all its samples` : "Choose a function first";
    return hasPivot ? Object.assign(button, { disabled: !pivot, title }) : button;
  });
  fill(element("directions"), buttons);
}

/** @param {string} id @param {boolean} isShown @param {boolean} checked */
function showCheckbox(id, isShown, checked, disabled = false) {
  Object.assign(field(id), { checked, disabled }).parentElement?.toggleAttribute("hidden", !isShown);
}

/** @param {Figures} figures */
export function showControls(figures) {
  const { kind, type, canCompare, isDifference, isMine } = figures;
  const kinds = data.kinds.map((each) => toggle(each.name, each === kind, () => chooseKind(each)));
  fill(element("kinds"), kinds);
  element("kinds").hidden = kinds.length < 2;
  stage("types", [kind], () =>
    element("type").replaceChildren(...kind.types.map(({ name }) => new Option(name, name))),
  );
  Object.assign(field("type"), { value: type.name, hidden: kind.types.length < 2 });
  if (field("search").value !== view.search) field("search").value = view.search;
  showDirections(figures);
  showLabels(figures);
  showCheckbox("mine", kind.frames.isMine.includes(1), isMine);
  showCheckbox("fold", kind.frames.isRuntime.includes(1), view.fold, isMine);
  showCheckbox("compare", kind.current.bars.length > 1 && !kind.base, canCompare && view.compare, !canCompare);
  element("compare-text").textContent = type.isLevel ? "Compare with before" : "Compare with the rest";
  showCheckbox("normalize", figures.canScale && Boolean(kind.base), figures.isScaled);
  showCheckbox("base-widths", isDifference, view.baseWidths);
  element("legend").hidden = !isDifference;
}

function reset() {
  const { kind, type, mine, fold, normalize } = view;
  choose({ ...OPENING_VIEW, kind, type, mine, fold, normalize });
}

export function connectControls() {
  for (const [id, key] of CHECKBOXES) element(id).onchange = () => choose({ [key]: field(id).checked });
  element("type").onchange = () => choose({ type: field("type").value });
  element("search").oninput = () => choose({ search: field("search").value }, "search");
  element("reset").onclick = reset;
  addEventListener("keydown", (event) => {
    const isInSearch = event.target === element("search");
    if (event.defaultPrevented || isShortcut(event)) return;
    if (event.key === "Escape" && isInSearch) choose({ search: "" });
    else if (event.key === "Escape") reset();
    else if (event.key === "/" && !isInSearch) field("search").select();
    else return;
    event.preventDefault();
  });
}
