// The call tree, its weights under the reader's choices, and the two ways to unfold it.
// Node 0 is the root, and a parent always comes before its children.

class CallTree {
  // `leaves` says on which node the samples of each node of the page's data lie.
  constructor(parents, names, leaves, nameCount) {
    Object.assign(this, { parents, names, leaves, nameCount, size: names.length });
    const [firstChild, nextSibling] = [new Int32Array(this.size), new Int32Array(this.size)];
    for (let node = this.size - 1; node > 0; node--) {
      nextSibling[node] = firstChild[parents[node]];
      firstChild[parents[node]] = node;
    }
    // Whether no caller has the same name, so that recursion counts once in a function's total.
    const isOutermost = new Uint8Array(this.size);
    const open = new Int32Array(nameCount);
    for (let node = firstChild[0]; node;) {
      isOutermost[node] = open[names[node]]++ === 0;
      let next = firstChild[node];
      for (; !next && node; node = parents[node]) {
        open[names[node]]--;
        next = nextSibling[node];
      }
      node = next;
    }
    Object.assign(this, { firstChild, nextSibling, isOutermost });
  }

  static of(data) {
    const parents = new Int32Array(data.parentDistances).map((distance, node) => node - distance);
    const leaves = parents.map((_, node) => node);
    return new CallTree(parents, new Int32Array(data.nodeNames), leaves, data.names.length);
  }

  // Without the frames named in `plumbing`. Time in one of them goes to a `runtimeFrame` leaf.
  folded(plumbing, runtimeFrame) {
    const [parents, names, known] = [[0], [this.names[0]], new Map()];
    const child = (parent, name) => {
      const key = parent * this.nameCount + name;
      if (!known.has(key)) {
        known.set(key, names.push(name) - 1);
        parents.push(parent);
      }
      return known.get(key);
    };
    const visible = new Int32Array(this.size);
    for (let node = 1; node < this.size; node++) {
      const parent = visible[this.parents[node]];
      visible[node] = plumbing.has(this.names[node]) ? parent : child(parent, this.names[node]);
    }
    const leaves = visible.map((id, node) => (plumbing.has(this.names[node]) ? child(id, runtimeFrame) : id));
    return new CallTree(new Int32Array(parents), new Int32Array(names), leaves, this.nameCount);
  }
}

// One side of a comparison: self and total for each node, and for each name.
class Side {
  constructor(tree) {
    this.tree = tree;
    [this.own, this.total] = [0, 0].map(() => new Float64Array(tree.size));
    this.byName = { own: new Float64Array(tree.nameCount), total: new Float64Array(tree.nameCount) };
  }

  clear() {
    if (!this.total[0]) return;
    for (const sums of [this.own, this.total, this.byName.own, this.byName.total]) sums.fill(0);
  }

  add(node, value) {
    this.own[node] += value;
    this.total[node] += value;
    this.byName.own[this.tree.names[node]] += value;
    this.isUsed = true;
  }

  sumUp() {
    if (!this.isUsed) return;
    this.isUsed = false;
    const { parents, names, isOutermost } = this.tree;
    const [total, totalByName] = [this.total, this.byName.total];
    for (let node = total.length - 1; node > 0; node--) {
      const value = total[node];
      if (value === 0) continue;
      total[parents[node]] += value;
      if (isOutermost[node]) totalByName[names[node]] += value;
    }
  }

  // The samples that have any of the names flagged in `isMatch`.
  matching(isMatch) {
    const { parents, names, size } = this.tree;
    const isUnderMatch = new Uint8Array(size);
    let sum = 0;
    for (let node = 1; node < size; node++) {
      isUnderMatch[node] = isUnderMatch[parents[node]] | isMatch[names[node]];
      if (isUnderMatch[node]) sum += this.own[node];
    }
    return sum;
  }
}

class Weights {
  constructor(tree) {
    Object.assign(this, { tree, current: new Side(tree), base: new Side(tree) });
  }

  // Each part is samples, and a factor for each label set. What comes out negative is the base.
  weigh(type, parts) {
    const { current, base, tree: { leaves } } = this;
    current.clear();
    base.clear();
    for (const [{ nodes, labelSets, values: { [type]: values = [] } }, factors] of parts) {
      for (let i = 0; i < values.length; i++) {
        const value = values[i] * factors[labelSets[i]];
        if (value !== 0) (value < 0 ? base : current).add(leaves[nodes[i]], Math.abs(value));
      }
    }
    current.sumUp();
    base.sumUp();
    this.whole = { current: current.total[0], base: base.total[0] };
  }

  // A frame is { name, current, base, unfold }. Only the frames that get drawn are unfolded, once.
  topDown(node = 0) {
    const unfold = () => {
      const frames = [];
      for (let child = this.tree.firstChild[node]; child; child = this.tree.nextSibling[child]) {
        if (this.current.total[child] || this.base.total[child]) frames.push(this.topDown(child));
      }
      return frames;
    };
    return { name: this.tree.names[node], current: this.current.total[node], base: this.base.total[node], unfold };
  }

  inverted() {
    const [current, base] = [this.current.own, this.base.own];
    const { parents, names, size, nameCount } = this.tree;
    const leaves = [];
    for (let node = 1; node < size; node++) if (current[node] || base[node]) leaves.push(node);
    // Each leaf has a walk towards the root. `ahead` is the node that it comes to next, and `next`
    // links the walks that are in one frame.
    const ahead = new Int32Array(leaves);
    const next = ahead.map((_, walk) => walk - 1);
    const frameNamed = new Array(nameCount).fill(null);
    const callers = (firstWalk) => {
      const frames = [];
      for (let walk = firstWalk, following; walk >= 0; walk = following) {
        following = next[walk];
        const name = names[ahead[walk]];
        if (!frameNamed[name]) {
          const frame = { name, current: 0, base: 0, firstWalk: -1, unfold: () => callers(frame.firstWalk) };
          frames.push(frameNamed[name] = frame);
        }
        const frame = frameNamed[name];
        frame.current += current[leaves[walk]];
        frame.base += base[leaves[walk]];
        ahead[walk] = parents[ahead[walk]];
        if (ahead[walk]) {
          next[walk] = frame.firstWalk;
          frame.firstWalk = walk;
        }
      }
      for (const { name } of frames) frameNamed[name] = null;
      return frames;
    };
    return { name: names[0], ...this.whole, unfold: () => callers(leaves.length - 1) };
  }
}

