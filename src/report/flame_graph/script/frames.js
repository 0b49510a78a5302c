// The frames of a graph: the nodes of a tree merged by name, towards the leaves or towards the root.

import { data, nameId } from "./data.js";

/** @import { Weights } from "./weights.js" */

/** Only the frames that get drawn are ever made. */
export class Frame {
  /**
   * @param {Weights} weights @param {Frame | null} parent @param {number} name
   * @param {number[]} nodes The nodes that it stands for.
   * @param {number[] | null} origins Towards the root: for each node, the one whose samples led there.
   */
  constructor(weights, parent, name, nodes, origins) {
    this.weights = weights;
    this.parent = parent;
    this.name = name;
    this.nodes = nodes;
    this.origins = origins;
    this.amount = origins ? weights.sum("own", origins) : weights.sum("total", nodes);
    /** @type {Frame[] | undefined} */
    this.below = undefined;
  }

  /** Whether it is the root above all the samples, and so no function. */
  isAll() {
    return this.name === this.weights.tree.names[0];
  }

  /** Its self, which has the library calls that are charged to it. */
  own() {
    const { isCall } = this.weights.tree;
    const calls = this.children().flatMap(({ nodes }) => nodes.filter((node) => isCall[node]));
    return this.weights.sum("own", this.nodes.concat(calls));
  }

  /** In order of name, so that a frame keeps its place when the range changes. */
  children() {
    this.below ??= this.origins ? this.callers(this.origins) : this.callees();
    return this.below;
  }

  callees() {
    const { tree, total } = this.weights;
    const nodes = [];
    for (const node of this.nodes) {
      for (let child = node + 1; child < tree.ends[node]; child = tree.ends[child]) {
        if (total.current[child] || total.base[child]) nodes.push(child);
      }
    }
    return this.mergeByName(nodes, null);
  }

  /** @param {number[]} origins */
  callers(origins) {
    const { parents } = this.weights.tree;
    // The root of an inverted graph stands on node 0, and the samples' own nodes come next.
    const next = this.nodes.map((node, position) => (node ? parents[node] : origins[position]));
    return this.mergeByName(next, origins);
  }

  /** @param {number[]} nodes @param {number[] | null} origins */
  mergeByName(nodes, origins) {
    const { names } = this.weights.tree;
    /** @type {Map<number, number[][]>} */
    const byName = new Map();
    nodes.forEach((node, position) => {
      if (!node) return;
      let lists = byName.get(names[node]);
      if (!lists) {
        lists = [[], []];
        byName.set(names[node], lists);
      }
      lists[0].push(node);
      if (origins) lists[1].push(origins[position]);
    });
    return [...byName]
      .sort(([a], [b]) => (data.names[a] < data.names[b] ? -1 : 1))
      .map(([name, lists]) => new Frame(this.weights, this, name, lists[0], origins && lists[1]));
  }

  /** The nodes that hold its samples. */
  sampled() {
    const { weights } = this;
    return this.origins ?? this.nodes.flatMap((node) => weights.sampled(node, weights.tree.ends[node]));
  }

  /** The names from the root's child down to this frame. */
  path() {
    const names = [];
    for (let frame = /** @type {Frame} */ (this); frame.parent; frame = frame.parent) {
      names.push(data.names[frame.name]);
    }
    return names.reverse();
  }

  /** The frame as far along a path as there is one that `side` gives a width. @param {string[]} path @param {Side} side */
  follow(path, side) {
    let frame = /** @type {Frame} */ (this);
    for (const name of path.map(nameId)) {
      const child = frame.children().find((child) => child.name === name && child.amount[side] > 0);
      if (!child) break;
      frame = child;
    }
    return frame;
  }

  /** Its files and lines, the heaviest first. @param {Kind} kind */
  lines({ frames }) {
    /** @type {Map<number, number[]>} */
    const byFrame = new Map();
    this.nodes.forEach((node, position) => {
      const frame = this.weights.tree.frames[node];
      if (!frames.files[frame]) return;
      if (!byFrame.has(frame)) byFrame.set(frame, []);
      byFrame.get(frame)?.push(this.origins?.[position] ?? node);
    });
    return [...byFrame]
      .map(([frame, nodes]) => ({
        text: data.names[frames.files[frame]] + (frames.lines[frame] ? `:${frames.lines[frame]}` : ""),
        amount: this.weights.sum(this.origins ? "own" : "total", nodes),
      }))
      .sort(heaviestFirst);
  }
}

/** @param {{amount: Amount}} a @param {{amount: Amount}} b */
export const heaviestFirst = (a, b) => b.amount.current - a.amount.current || b.amount.base - a.amount.base;

/**
 * As in `report --call-graph`, a recursive function's callers are those of its innermost frame, and
 * its callees those of its outermost.
 * @param {Weights} weights @param {Direction} direction @param {number} pivot
 */
export function rootFrame(weights, direction, pivot) {
  const { tree } = weights;
  if (direction === "top-down") return new Frame(weights, null, tree.names[0], [0], null);
  if (direction === "callees") {
    const nodes = [];
    for (let node = 1; node < tree.size; node++) {
      if (tree.names[node] === pivot && tree.isOutermost[node]) nodes.push(node);
    }
    return new Frame(weights, null, pivot, nodes, null);
  }
  const isInverted = direction === "inverted";
  const innermost = isInverted ? new Int32Array(tree.size) : tree.nearest((name) => name === pivot);
  const origins = weights.sampled().filter((node) => isInverted || innermost[node]);
  const nodes = origins.map((node) => innermost[node]);
  return new Frame(weights, null, isInverted ? tree.names[0] : pivot, nodes, origins);
}
