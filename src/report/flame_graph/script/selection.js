// Which samples a range and some labels select, and what those add up to.

/** @param {Recording} recording @returns {Span} */
export const allBars = (recording) => [0, recording.bars.length - 1];

/** The bars whose middle is in a range of time, or null for none or all. @param {Bar[]} bars @param {number[]} range */
export function barsIn(bars, [start, end]) {
  const isInside = bars.map((bar) => bar.start + bar.end >= 2 * start && bar.start + bar.end <= 2 * end);
  if (!isInside.includes(true) || !isInside.includes(false)) return null;
  return /** @type {Span} */ ([isInside.indexOf(true), isInside.lastIndexOf(true)]);
}

/** The slices that count in a span. @param {Recording} recording @param {Span} span */
export function slicesIn(recording, [first, last]) {
  if (first > last) return [];
  const flows = Array.from({ length: last - first + 1 }, (_, offset) => first + offset);
  const levels = recording.levels[last].filter(([, start, end]) => start <= first && first < end);
  return flows.concat(levels.map(([slice]) => slice));
}

/** For each group, whether it has one of the wanted values for each key. @param {Kind} kind @param {Label[]} wanted */
export function groupsWith(kind, wanted) {
  const isWanted = kind.labels.map(([key, value]) => wanted.some((label) => label[0] === key && label[1] === value));
  return kind.groups.map(({ labels }) =>
    wanted.every(([key]) => labels.some((label) => isWanted[label] && kind.labels[label][0] === key)),
  );
}

/** The samples of one recording that a view selects. */
export class Selection {
  /** @param {Recording} recording @param {number} type @param {Span[]} spans @param {boolean[]} hasLabels */
  constructor(recording, type, spans, hasLabels) {
    this.recording = recording;
    this.values = recording.samples.values[type] ?? [];
    this.hasLabels = hasLabels;
    this.hasSlice = new Uint8Array(recording.unfiltered.length);
    this.unfiltered = 0;
    for (const slice of spans.flatMap((span) => slicesIn(recording, span))) {
      this.hasSlice[slice] = 1;
      this.unfiltered += recording.unfiltered[slice][type] ?? 0;
    }
    const bars = spans.flatMap(([first, last]) => recording.bars.slice(first, last + 1));
    this.duration = bars.reduce((sum, bar) => sum + bar.duration, 0);
    this.total = 0;
    /** The sum of absolute values, for each group and for all. */
    this.magnitudes = new Float64Array(hasLabels.length);
    this.magnitude = 0;
    this.visit((_, value, group) => {
      this.total += value;
      this.magnitudes[group] += Math.abs(value);
      this.magnitude += Math.abs(value);
    });
  }

  /** @param {(node: number, value: number, group: number) => void} take */
  visit(take) {
    const { values, hasSlice, hasLabels } = this;
    const { nodes, groups, slices } = this.recording.samples;
    for (let i = 0; i < values.length; i++) {
      if (values[i] !== 0 && hasSlice[slices[i]] && hasLabels[groups[i]]) take(nodes[i], values[i], groups[i]);
    }
  }

  /** The total of each bar, whatever the range. @param {(node: number) => unknown} isCounted */
  byBar(isCounted) {
    const { values, hasLabels, recording } = this;
    const { nodes, groups, slices } = recording.samples;
    const sums = new Float64Array(recording.unfiltered.length);
    for (let i = 0; i < values.length; i++) {
      if (hasLabels[groups[i]] && isCounted(nodes[i])) sums[slices[i]] += values[i];
    }
    return recording.bars.map((_, bar) => slicesIn(recording, [bar, bar]).reduce((sum, slice) => sum + sums[slice], 0));
  }
}
