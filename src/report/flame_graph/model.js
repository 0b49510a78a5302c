// The call tree, its weights under the reader's choices, and the two ways to unfold it.
// Node 0 is the root, and a parent always comes before its children.

const SIDES = ["current", "base"];

class CallTree {
  // With `fold`, plumbing frames are skipped, and time in one goes to a `[runtime]` leaf.
  constructor(data, fold) {
    const count = data.nodeNames.length;
    const parents = data.parentDistances.map((distance, node) => node - distance);
    this.names = data.nodeNames;
    this.parents = parents;
    this.leafOf = (node) => node;
    if (fold) {
      this.names = [data.nodeNames[0]];
      this.parents = [0];
      const plumbing = new Set(data.plumbing);
      const known = new Map();
      const child = (parent, name) => {
        const key = parent * data.names.length + name;
        if (!known.has(key)) {
          known.set(key, this.names.push(name) - 1);
          this.parents.push(parent);
        }
        return known.get(key);
      };
      const folded = new Int32Array(count);
      for (let node = 1; node < count; node++) {
        const name = data.nodeNames[node];
        folded[node] = plumbing.has(name) ? folded[parents[node]] : child(folded[parents[node]], name);
      }
      const leaves = folded.map((visible, node) =>
        plumbing.has(data.nodeNames[node]) ? child(visible, data.runtimeFrame) : visible);
      this.leafOf = (node) => leaves[node];
    }
    this.size = this.names.length;
    this.firstChild = new Int32Array(this.size);
    this.nextSibling = new Int32Array(this.size);
    for (let node = this.size - 1; node > 0; node--) {
      this.nextSibling[node] = this.firstChild[this.parents[node]];
      this.firstChild[this.parents[node]] = node;
    }
  }

  // Visits each node for which no ancestor has the same `keyOf`, a number under `keys`.
  forEachOutermost(keys, keyOf, visit) {
    const open = new Int32Array(keys);
    let node = this.firstChild[0];
    while (node) {
      if (open[keyOf(node)]++ === 0) visit(node);
      let next = this.firstChild[node];
      while (!next && node) {
        open[keyOf(node)]--;
        next = this.nextSibling[node];
        node = this.parents[node];
      }
      node = next;
    }
  }
}

class Weights {
  constructor(tree) {
    this.tree = tree;
    this.own = { current: new Float64Array(tree.size), base: new Float64Array(tree.size) };
  }

  // `factors` has a number for each label set. What comes out negative belongs to the base.
  add(samples, type, factors) {
    const values = samples.values[type] ?? [];
    for (let i = 0; i < values.length; i++) {
      const value = values[i] * factors[samples.labelSets[i]];
      const own = value < 0 ? this.own.base : this.own.current;
      own[this.tree.leafOf(samples.nodes[i])] += Math.abs(value);
    }
  }

  finish() {
    this.total = { current: this.own.current.slice(), base: this.own.base.slice() };
    for (const total of Object.values(this.total)) {
      for (let node = this.tree.size - 1; node > 0; node--) total[this.tree.parents[node]] += total[node];
    }
    this.whole = { current: this.total.current[0], base: this.total.base[0] };
  }

  // Self and total for each name. A recursive function counts once a sample.
  byFunction(nameCount) {
    const { names } = this.tree;
    const blank = () => ({ current: new Float64Array(nameCount), base: new Float64Array(nameCount) });
    const [own, total] = [blank(), blank()];
    for (let node = 1; node < this.tree.size; node++) {
      own.current[names[node]] += this.own.current[node];
      own.base[names[node]] += this.own.base[node];
    }
    this.tree.forEachOutermost(nameCount, (node) => names[node], (node) => {
      total.current[names[node]] += this.total.current[node];
      total.base[names[node]] += this.total.base[node];
    });
    return { own, total };
  }

  // The samples that have any of the names flagged in `isMatch`.
  matching(isMatch, side) {
    const keyOf = (node) => isMatch[this.tree.names[node]];
    let sum = 0;
    this.tree.forEachOutermost(2, keyOf, (node) => { sum += keyOf(node) * this.total[side][node]; });
    return sum;
  }

  // A frame is { name, current, base, unfold }. Only the frames that get drawn are ever unfolded.
  topDown(node = 0) {
    const unfold = () => {
      const frames = [];
      for (let child = this.tree.firstChild[node]; child; child = this.tree.nextSibling[child]) {
        if (this.total.current[child] || this.total.base[child]) frames.push(this.topDown(child));
      }
      return frames;
    };
    const [current, base] = SIDES.map((side) => this.total[side][node]);
    return { name: this.tree.names[node], current, base, unfold };
  }

  inverted() {
    const unfold = () => {
      const walks = [];
      for (let node = 1; node < this.tree.size; node++) {
        if (this.own.current[node] || this.own.base[node]) walks.push(node, node);
      }
      return this.callers(walks);
    };
    return { name: this.tree.names[0], ...this.whole, unfold };
  }

  // `walks` holds pairs: a leaf, and the node that its walk towards the root comes to next.
  callers(walks) {
    const frames = new Map();
    for (let i = 0; i < walks.length; i += 2) {
      const leaf = walks[i];
      const node = walks[i + 1];
      const name = this.tree.names[node];
      let frame = frames.get(name);
      if (!frame) {
        frame = { name, current: 0, base: 0, walks: [] };
        frame.unfold = () => this.callers(frame.walks.splice(0));
        frames.set(name, frame);
      }
      frame.current += this.own.current[leaf];
      frame.base += this.own.base[leaf];
      if (this.tree.parents[node]) frame.walks.push(leaf, this.tree.parents[node]);
    }
    return [...frames.values()];
  }
}

