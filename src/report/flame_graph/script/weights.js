// What each node of a tree, and each function, weighs on the two sides of a comparison.

import { data } from "./data.js";

/** @import { Selection } from "./selection.js" */
/** @import { Tree } from "./tree.js" */

/** @param {number} size */
const zeroes = (size) => ({ current: new Float64Array(size), base: new Float64Array(size) });

/** @type {Side[]} */
const SIDES = ["current", "base"];

export class Weights {
  /** @param {Tree} tree @param {number} scale What the base is multiplied by, once it is summed. */
  constructor(tree, scale) {
    this.tree = tree;
    this.scale = scale;
    this.own = zeroes(tree.size);
    this.total = zeroes(tree.size);
  }

  /**
   * With no base, negative values are the base: the profile is itself a difference.
   * @param {Tree} tree @param {Selection} current @param {Selection | null} base @param {number} scale
   */
  static of(tree, current, base, scale) {
    const weights = new Weights(tree, scale);
    const { own } = weights;
    current.visit((node, value) => {
      if (value < 0 && !base) own.base[tree.places[node]] -= value;
      else own.current[tree.places[node]] += value;
    });
    base?.visit((node, value) => {
      own.base[tree.places[node]] += value;
    });
    return weights.sumUp();
  }

  /** The weights of only the samples on these nodes. @param {number[]} nodes */
  only(nodes) {
    const part = new Weights(this.tree, this.scale);
    for (const side of SIDES) for (const node of nodes) part.own[side][node] = this.own[side][node];
    return part.sumUp();
  }

  sumUp() {
    const { parents } = this.tree;
    for (const side of SIDES) {
      const total = this.total[side];
      total.set(this.own[side]);
      for (let node = total.length - 1; node > 0; node--) total[parents[node]] += total[node];
    }
    return this;
  }

  /** @param {number} current @param {number} base @returns {Amount} */
  amount(current, base) {
    return { current, base: Math.round(base * this.scale) };
  }

  /** @param {"own" | "total"} measure @param {number[]} nodes */
  sum(measure, nodes) {
    const { current, base } = this[measure];
    let [after, before] = [0, 0];
    for (const node of nodes) {
      after += current[node];
      before += base[node];
    }
    return this.amount(after, before);
  }

  /** The nodes in a range that have samples. @param {number} start @param {number} end */
  sampled(start = 0, end = this.tree.size) {
    const { current, base } = this.own;
    const nodes = [];
    for (let node = start; node < end; node++) if (current[node] || base[node]) nodes.push(node);
    return nodes;
  }

  /** Every function that has samples, with its self and its total. */
  functions() {
    const { names, parents, isOutermost, isCall, size } = this.tree;
    const [own, total] = [zeroes(data.names.length), zeroes(data.names.length)];
    for (const side of SIDES) {
      const [ofNode, underNode, ofName, underName] = [this.own[side], this.total[side], own[side], total[side]];
      for (let node = 1; node < size; node++) {
        if (ofNode[node]) ofName[names[isCall[node] ? parents[node] : node]] += ofNode[node];
        if (underNode[node] && isOutermost[node] && !isCall[node]) underName[names[node]] += underNode[node];
      }
    }
    return [...data.names.keys()]
      .filter((name) => SIDES.some((side) => total[side][name] || own[side][name]))
      .map((name) => ({
        name,
        own: this.amount(own.current[name], own.base[name]),
        total: this.amount(total.current[name], total.base[name]),
      }));
  }
}
