// The data that `data.rs` embeds in the page, and the view that the reader chooses of it.

interface Data {
  title: string;
  /** The zone of the page's times, in seconds east of UTC. */
  utcOffset: number;
  /** Of functions and of files. The first is empty. */
  names: string[];
  /** The page opens on the first, with these two choices. */
  kinds: Kind[];
  mine: boolean;
  normalize: boolean;
}

interface Kind {
  name: string;
  types: SampleType[];
  type: number;
  /** Each a function at one line. */
  frames: Record<"names" | "files" | "lines" | "isRuntime" | "isMine" | "isMarker" | "hasFunction", number[]>;
  /** The call tree in preorder. Node 0 is the root. */
  nodes: { depths: number[]; frames: number[] };
  labels: Label[];
  /** The ways in which a sample can be incomplete. */
  gaps: string[];
  /** What sets samples apart beside their stack and time. Both are positions in the lists above. */
  groups: { labels: number[]; gaps: number[] }[];
  ownCodeLines: HeaderLine[];
  /** What was left out to keep the page small. */
  omissions: string[];
  current: Recording;
  base: Recording | null;
}

interface SampleType {
  name: string;
  unit: Unit;
  /** How things stood at a moment, as opposed to what happened over time. */
  isLevel: boolean;
  /** What `report` or `diff` prints for all of its samples. */
  header: HeaderLine[];
}

/** As `measure` in `profile/units.rs` gives it: in nanoseconds, bytes or billionths. */
interface Unit {
  dimension: "Time" | "Size" | "Count" | "";
  size: number;
}

interface HeaderLine {
  /** A `Topic` of `report/header.rs`. */
  topic: string;
  text: string;
}

/** See `recording.rs` for bars and slices. */
interface Recording {
  bars: Bar[];
  /** For each last bar of a range: a slice of levels, and the first bars with which it counts. */
  levels: [slice: number, start: number, end: number][][];
  /** For each slice, the total of each sample type before the command's filters. */
  unfiltered: number[][];
  samples: { nodes: number[]; groups: number[]; slices: number[]; values: number[][] };
}

interface Bar {
  /** In milliseconds since the Unix epoch. */
  start: number;
  end: number;
  /** In nanoseconds, summed over its files. */
  duration: number;
  /** What its total is divided by to give a rate. */
  seconds: number;
}

type Label = [key: string, value: string];
/** The first and the last of some bars. */
type Span = [first: number, last: number];
type Direction = "top-down" | "inverted" | "callers" | "callees";
type Order = "growth" | "shrinkage" | "before" | "after";
type Side = "current" | "base";
type Amount = Record<Side, number>;

/** It holds names and times rather than positions, so that a link outlives the data. */
interface View {
  kind: string;
  type: string;
  labels: Label[];
  /** Empty, or a start and an end in milliseconds. */
  range: number[];
  compare: boolean;
  normalize: boolean;
  baseWidths: boolean;
  mine: boolean;
  fold: boolean;
  direction: Direction;
  /** The function whose callers or callees the graph shows. */
  pivot: string;
  /** The path from the root to the frame that fills the width. */
  zoom: string[];
  /** The function that the details are of, and the path to its frame if one was chosen. */
  chosen: string;
  cursor: string[] | null;
  search: string;
  byTotal: boolean;
  order: Order;
}
