// All that the parts of the page show for one view. Each stage is redone only if its choices changed.

import { data, nameId } from "./data.js";
import { rootFrame } from "./frames.js";
import { matchNames } from "./names.js";
import { allBars, barsIn, groupsWith, Selection } from "./selection.js";
import { treeOf } from "./tree.js";
import { Weights } from "./weights.js";

/** @typedef {ReturnType<typeof figuresOf>} Figures */

/** @type {Map<string, {inputs: unknown[], result: unknown}>} */
const stages = new Map();

/** @template T @param {string} name @param {unknown[]} inputs @param {() => T} work @returns {T} */
export function stage(name, inputs, work) {
  let known = stages.get(name);
  if (!known?.inputs.every((input, position) => input === inputs[position])) {
    known = { inputs, result: work() };
    stages.set(name, known);
  }
  return /** @type {T} */ (known.result);
}

/**
 * What a range is compared with. Levels do not add up over time, so theirs is what came before.
 * @param {Recording} recording @param {Span} span @param {boolean} isLevel @returns {Span[]}
 */
function restOf(recording, [first, last], isLevel) {
  const before = /** @type {Span} */ ([0, first - 1]);
  return isLevel ? [before] : [before, [last + 1, recording.bars.length - 1]];
}

/** @param {View} view */
function select(view) {
  const kind = data.kinds.find(({ name }) => name === view.kind) ?? data.kinds[0];
  const named = kind.types.findIndex(({ name }) => name === view.type);
  const index = named < 0 ? kind.type : named;
  const type = kind.types[index] ?? { name: "samples", unit: { dimension: "", size: 1 }, isLevel: false, header: [] };
  const span = barsIn(kind.current.bars, view.range);
  const hasLabels = groupsWith(kind, view.labels);
  const current = new Selection(kind.current, index, [span ?? allBars(kind.current)], hasLabels);

  const canCompare = Boolean(span && !kind.base && (span[0] > 0 || !type.isLevel));
  let base = kind.base && new Selection(kind.base, index, [allBars(kind.base)], hasLabels);
  if (span && canCompare && view.compare) {
    base = new Selection(kind.current, index, restOf(kind.current, span, type.isLevel), hasLabels);
  }
  const canScale = Boolean(base && !type.isLevel && base.duration > 0 && current.duration > 0);
  const isScaled = canScale && (view.normalize || !kind.base);
  const scale = base && isScaled ? current.duration / base.duration : 1;
  return { kind, index, type, span, current, base, canCompare, canScale, isScaled, scale };
}

/** @param {ReturnType<typeof select>} selected @param {"whole" | "folded" | "mine"} shape */
function weigh({ kind, current, base, scale }, shape) {
  const weights = Weights.of(treeOf(kind, shape), current, base, scale);
  const all = weights.sum("total", [0]);
  const isDifference = Boolean(base || all.base);
  const hasOwnBase = kind.labels.some(([key]) => key === "pprof::base");
  /** What percentages are of. */
  const whole = base ? Math.round(base.magnitude * scale) : hasOwnBase ? all.base : current.magnitude;
  return { weights, all, isDifference, whole, isOfBase: Boolean(base) || hasOwnBase };
}

/** @param {View} view */
export function figuresOf(view) {
  const choices = JSON.stringify([view.kind, view.type, view.labels, view.range, view.compare, view.normalize]);
  const selected = stage("select", [choices], () => select(view));
  const isMine = view.mine && selected.kind.frames.isMine.includes(1);
  const shape = isMine ? "mine" : view.fold ? "folded" : "whole";
  const weighed = stage("weigh", [selected, shape], () => weigh(selected, shape));
  const { weights } = weighed;

  const pivot = nameId(view.pivot);
  const direction = pivot < 1 && view.direction !== "inverted" ? "top-down" : view.direction;
  const root = stage("root", [weights, direction, pivot], () => rootFrame(weights, direction, pivot));
  /** @type {Side} */
  const side = weighed.isDifference && view.baseWidths ? "base" : "current";
  const cursor = view.cursor ? root.follow(view.cursor, side) : null;
  const zoomed = root.follow(view.zoom, side);
  const chosen = view.chosen ? nameId(view.chosen) : -1;
  const query = view.search.trim();
  return {
    ...selected,
    ...weighed,
    view,
    isMine,
    direction,
    root,
    side,
    zoomed,
    chosen,
    /** The chosen function's frame, if one of them was chosen. */
    cursor: cursor && (cursor.name === chosen || cursor.isAll()) ? cursor : zoomed.name === chosen ? zoomed : null,
    isMatch: stage("match", [query], () => (query ? matchNames(query) : null)),
  };
}
