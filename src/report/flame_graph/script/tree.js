// A kind's call tree: whole, without the runtime, or with only the user's own code.

import { addName, data } from "./data.js";

// A function may be called `all` too, so this one cannot be looked up.
const ROOT_NAME = data.names.push("all") - 1;
const RUNTIME_NAME = addName("[runtime]");
const NO_OWN_CODE_NAME = addName("[no own code]");
const PROFILER_NAME = addName("[profiler]");
/** For each name, that of the function in which it is written, if it is a closure's. */
const FUNCTION_NAMES = data.names.map((name) => addName(name.replace(/(::\{\{closure\}\}|::\{closure#\d+\})+$/, "")));

/**
 * Nodes are in preorder, so those under a node are the ones up to its `ends`. Siblings may share a
 * name, as when a function is at two of its lines.
 */
export class Tree {
  /**
   * @param {Int32Array} parents @param {Int32Array} names
   * @param {Int32Array} frames Positions in the kind's frames, or -1.
   * @param {Int32Array} places The node that holds the samples of each node of the data.
   */
  constructor(parents, names, frames, places) {
    this.parents = parents;
    this.names = names;
    this.frames = frames;
    this.places = places;
    this.size = parents.length;
    /** Leaves that only say where their parent's own time went. */
    this.isCall = new Uint8Array(this.size);
    this.ends = parents.map((_, node) => node + 1);
    for (let node = this.size - 1; node > 0; node--) {
      this.ends[parents[node]] = Math.max(this.ends[parents[node]], this.ends[node]);
    }
    /** Whether no caller has the same name, so that recursion counts once in a total. */
    this.isOutermost = new Uint8Array(this.size);
    const openUntil = new Int32Array(names.reduce((most, name) => Math.max(most, name), 0) + 1);
    for (let node = 1; node < this.size; node++) {
      if (openUntil[names[node]] > node) continue;
      this.isOutermost[node] = 1;
      openUntil[names[node]] = this.ends[node];
    }
  }

  /** For each node, the nearest at or above it that has one of these names, or 0. @param {(name: number) => unknown} isWanted */
  nearest(isWanted) {
    const found = new Int32Array(this.size);
    for (let node = 1; node < this.size; node++) {
      found[node] = isWanted(this.names[node]) ? node : found[this.parents[node]];
    }
    return found;
  }
}

/** @param {Kind} kind */
function wholeTree({ nodes, frames }) {
  const parents = new Int32Array(nodes.depths.length);
  const path = [0];
  for (let node = 1; node < parents.length; node++) {
    parents[node] = path[nodes.depths[node] - 1];
    path[nodes.depths[node]] = node;
  }
  const ownFrames = new Int32Array(nodes.frames).fill(-1, 0, 1);
  const names = ownFrames.map((frame) => (frame < 0 ? ROOT_NAME : frames.names[frame]));
  const places = parents.map((_, node) => node);
  return new Tree(parents, names, ownFrames, places);
}

/** Makes a tree out of parts of another, whose nodes it is given in preorder. */
class Pruner {
  /** @param {Tree} whole */
  constructor(whole) {
    this.whole = whole;
    this.parents = [0];
    this.names = [ROOT_NAME];
    this.frames = [-1];
    /** For each of the other's nodes: the nearest kept one, and the one that gets its samples. */
    this.kept = new Int32Array(whole.size);
    this.places = new Int32Array(whole.size);
    /** Lets a run of dropped nodes share one path. */
    this.lastDrop = { caller: -1, leaf: -1, place: -1 };
  }

  /** @param {number} node */
  keep(node) {
    const { parents, names, frames } = this.whole;
    this.kept[node] = this.add(this.kept[parents[node]], names[node], frames[node]);
    this.places[node] = this.kept[node];
  }

  /** Keeps a closure under the name of its function, or in its caller if that is it. @param {number} node */
  keepAsFunction(node) {
    const { parents, names, frames } = this.whole;
    const name = FUNCTION_NAMES[names[node]];
    const caller = this.kept[parents[node]];
    const isInCaller = name !== names[node] && name === this.names[caller];
    this.kept[node] = isInCaller ? caller : this.add(caller, name, frames[node]);
    this.places[node] = this.kept[node];
  }

  /** Its samples go to a path of new nodes under its nearest kept caller. @param {number} node @param {number[]} path */
  drop(node, path) {
    this.kept[node] = this.kept[this.whole.parents[node]];
    const [caller, leaf, last] = [this.kept[node], path[path.length - 1], this.lastDrop];
    if (last.caller !== caller || last.leaf !== leaf || last.place !== this.parents.length - 1) {
      const place = path.reduce((parent, name) => this.add(parent, name, -1), caller);
      this.lastDrop = { caller, leaf, place };
    }
    this.places[node] = this.parents.length - 1;
  }

  /** @param {number} parent @param {number} name @param {number} frame */
  add(parent, name, frame) {
    this.parents.push(parent);
    this.names.push(name);
    return this.frames.push(frame) - 1;
  }

  finish() {
    const [parents, names, frames] = [this.parents, this.names, this.frames].map((list) => new Int32Array(list));
    return new Tree(parents, names, frames, this.places);
  }
}

/** As `--fold-runtime`. @param {Kind} kind @param {Tree} whole */
function foldedTree({ frames }, whole) {
  const pruner = new Pruner(whole);
  for (let node = 1; node < whole.size; node++) {
    if (frames.isRuntime[whole.frames[node]]) pruner.drop(node, [RUNTIME_NAME]);
    else pruner.keep(node);
  }
  return pruner.finish();
}

/** As `folded --mine`: the program's frames, and then the library function that they called. @param {Kind} kind @param {Tree} whole */
function myTree({ frames }, whole) {
  const pruner = new Pruner(whole);
  // For each node: whether a caller is the program's, and the first since then that does real work.
  const [hasOwn, callees] = [new Uint8Array(whole.size), new Int32Array(whole.size)];
  for (let node = 1; node < whole.size; node++) {
    const [parent, frame] = [whole.parents[node], whole.frames[node]];
    hasOwn[node] = hasOwn[parent] | frames.isMine[frame];
    if (frames.isMine[frame] || (frames.isMarker[frame] && !parent)) {
      pruner.keepAsFunction(node);
      continue;
    }
    callees[node] = callees[parent] || (frames.hasFunction[frame] && !frames.isRuntime[frame] ? node : 0);
    const callee = whole.names[callees[node] || node];
    const isAgents = callee === PROFILER_NAME || data.names[callee].startsWith("pilotlight::os::thread::");
    pruner.drop(node, hasOwn[node] ? [callee] : isAgents ? [PROFILER_NAME] : [NO_OWN_CODE_NAME, callee]);
  }
  const tree = pruner.finish();
  tree.isCall = tree.isCall.map((_, node) =>
    Number(node > 0 && tree.frames[node] < 0 && ![NO_OWN_CODE_NAME, PROFILER_NAME].includes(tree.names[node])),
  );
  return tree;
}

/** @type {Map<Kind, {whole: Tree, folded?: Tree, mine?: Tree}>} */
const treesByKind = new Map();

/** @param {Kind} kind @param {"whole" | "folded" | "mine"} shape */
export function treeOf(kind, shape) {
  const trees = treesByKind.get(kind) ?? { whole: wholeTree(kind) };
  treesByKind.set(kind, trees);
  trees[shape] ??= (shape === "mine" ? myTree : foldedTree)(kind, trees.whole);
  return trees[shape];
}
