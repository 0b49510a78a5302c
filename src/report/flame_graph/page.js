// The controls, the table and the summary. Text from a profile only ever goes in as text.

const TABLE_ROWS = 100;
const VALUES_OF_A_LABEL = 200;

const element = (id) => document.getElementById(id);
const data = JSON.parse(element("data").textContent);
const state = { tableOrder: "own", labels: [], colours: [], isMatch: null };

const unfolded = new Weights(CallTree.of(data));
let folded = null;

const windowsByKey = new Map(data.labelSets.map((set) => [String(set.window), set.window]));
windowsByKey.delete("null");
const windows = [...windowsByKey.values()].sort((a, b) => a[0] - b[0]);
const positions = new Map(windows.map((bounds, position) => [String(bounds), position]));
const windowOfSet = data.labelSets.map((set) => positions.get(String(set.window)) ?? -1);

const sampleType = () => data.types[element("type").value] ?? { name: "samples", unit: "count" };
const amount = (value) => formatValue(value, sampleType().unit);
const widthSide = () => (state.isDifferential && element("base-widths").checked ? "base" : "current");

const timeline = new Timeline(element("bars"), windows, () => soon(reweigh));
const flames = new Flames(element("scroller"), element("flames"), data.names, {
  colour(frame) {
    if (state.isDifferential) return changeColour(frame.current, frame.base);
    if (state.isMatch?.[frame.name]) return shade(292, 85, 22);
    return state.colours[frame.name] ??= nameColour(data.names[frame.name]);
  },
  isDimmed: (frame) => state.isMatch && !state.isMatch[frame.name],
  hover: showTooltip,
});

// Runs `work` before the next frame, once however often it is asked for.
const scheduled = new Set();
function soon(work) {
  if (scheduled.has(work)) return;
  scheduled.add(work);
  requestAnimationFrame(() => {
    scheduled.delete(work);
    work();
  });
}

// The sum of the current sample type for each label set.
function sumsByLabelSet() {
  const sums = new Float64Array(data.labelSets.length);
  const { labelSets, values: { [element("type").value]: values = [] } } = data.current;
  for (let i = 0; i < values.length; i++) sums[labelSets[i]] += Math.abs(values[i]);
  return sums;
}

function reweigh() {
  const fold = () => new Weights(unfolded.tree.folded(new Set(data.plumbing), data.runtimeFrame));
  const weights = state.weights = element("fold").checked ? folded ??= fold() : unfolded;
  const wanted = state.labels[element("label").value];
  const hasLabel = data.labelSets.map(({ labels }) =>
    !wanted || labels.some(([key, value]) => key === wanted.key && value === wanted.value));
  const [inside, outside] = timeline.durations();
  element("compare").disabled = !outside;
  const rest = outside && element("compare").checked ? -inside / outside : 0;

  const factors = (factor) => Float64Array.from(hasLabel, (has, set) => (has ? factor(set) : 0));
  const parts = [[data.current, factors((set) => (timeline.includes(windowOfSet[set]) ? 1 : rest))]];
  if (data.base) {
    const scale = data.baseScale * (outside ? inside / (inside + outside) : 1);
    parts.push([data.base, factors(() => -scale)]);
  }
  weights.weigh(element("type").value, parts);
  state.isDifferential = Boolean(data.base || rest || weights.whole.base);
  element("legend").hidden = element("base-widths").parentElement.hidden = !state.isDifferential;

  const bars = windows.map(() => 0);
  sumsByLabelSet().forEach((sum, set) => {
    if (hasLabel[set] && windowOfSet[set] >= 0) bars[windowOfSet[set]] += sum;
  });
  timeline.show(bars);
  showSummary();
  search();
  showFlames();
}

function showFlames() {
  flames.show(element("inverted").checked ? state.weights.inverted() : state.weights.topDown(), widthSide());
}

function describeChange({ current, base }) {
  const change = current - base;
  const share = base ? `, ${withSign(change, formatShare(change, base))}` : "";
  return `${amount(base)} → ${amount(current)} (${withSign(change, amount(change))}${share})`;
}

function showSummary() {
  const { whole } = state.weights;
  const [first, last] = (timeline.range ?? [0, windows.length - 1]).map((position) => windows[position]);
  const start = first?.[0] ?? data.current.start;
  const duration = timeline.range ? timeline.durations()[0] : data.current.duration;
  element("summary").textContent = [
    `${sampleType().name}: ${state.isDifferential ? describeChange(whole) : amount(whole.current)}`,
    duration > 0 && `in ${formatValue(duration, "milliseconds")}`,
    start > 0 && `from ${formatTime(start)}`,
  ].filter(Boolean).join(" ");
  element("range").textContent = timeline.range
    ? `${formatClock(first[0])} to ${formatClock(last[1])} · double-click for all`
    : "Drag to choose a range";
}

function search() {
  const query = element("search").value.trim();
  state.isMatch = null;
  element("matches").textContent = "";
  if (query) {
    let pattern = null;
    try {
      pattern = new RegExp(query, "i");
    } catch {
      // Half-typed patterns and names with brackets are looked for as they are.
    }
    const text = query.toLowerCase();
    const matches = (name) => name.toLowerCase().includes(text) || Boolean(pattern?.test(name));
    state.isMatch = Uint8Array.from(data.names, matches);
    const matched = state.weights[widthSide()].matching(state.isMatch);
    element("matches").textContent = `${formatShare(matched, state.weights.whole[widthSide()])} match`;
  }
  showTable();
}

function showTable() {
  const { whole, current, base } = state.weights;
  const figure = (measure, name) => current.byName[measure][name] - base.byName[measure][name];
  const sizes = data.names.map((_, name) => Math.abs(figure(state.tableOrder, name)));
  const shown = [...sizes.keys()]
    .filter((name) => (state.isMatch ? state.isMatch[name] && figure("total", name) : sizes[name]))
    .sort((a, b) => sizes[b] - sizes[a] || (data.names[a] < data.names[b] ? -1 : 1));
  element("functions").replaceChildren(...shown.slice(0, TABLE_ROWS).map((name) => {
    const row = Object.assign(document.createElement("tr"), { tabIndex: 0, title: data.names[name] });
    for (const value of [figure("own", name), figure("total", name)]) {
      const cell = row.insertCell();
      cell.title = amount(value);
      cell.textContent = formatShare(value, whole.current);
      if (state.isDifferential) {
        cell.textContent = withSign(value, formatShare(value, whole.base));
        cell.className = ["shrank", "", "grew"][Math.sign(value) + 1];
      }
    }
    row.insertCell().append(Object.assign(document.createElement("bdi"), { dir: "ltr", textContent: data.names[name] }));
    return row;
  }));
  element("by-own").ariaPressed = state.tableOrder === "own";
  element("by-total").ariaPressed = state.tableOrder === "total";
}

function showTooltip(frame, event) {
  const tooltip = element("tooltip");
  tooltip.hidden = !frame;
  if (!frame) return;
  const share = (value) => `${amount(value)} (${formatShare(value, state.weights.whole.current)})`;
  const own = flames.children(frame).reduce((rest, child) => rest - child.current, frame.current);
  tooltip.firstChild.textContent = data.names[frame.name];
  tooltip.lastChild.textContent = state.isDifferential
    ? describeChange(frame)
    : `total ${share(frame.current)}${element("inverted").checked ? "" : `\nself ${share(own)}`}`;
  const x = Math.max(Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 8), 0);
  const below = event.clientY + 18;
  const y = below + tooltip.offsetHeight > innerHeight ? event.clientY - tooltip.offsetHeight - 8 : below;
  tooltip.style.transform = `translate(${x}px, ${y}px)`;
}

// Offers the heaviest values of each label.
function fillLabelChoice() {
  const keys = new Map();
  sumsByLabelSet().forEach((sum, set) => {
    for (const [key, value] of data.labelSets[set].labels) {
      if (!keys.has(key)) keys.set(key, new Map());
      keys.get(key).set(value, sum + (keys.get(key).get(value) ?? 0));
    }
  });
  for (const [key, values] of [...keys].sort()) {
    const group = Object.assign(document.createElement("optgroup"), { label: key });
    for (const [value] of [...values].sort((a, b) => b[1] - a[1]).slice(0, VALUES_OF_A_LABEL)) {
      group.append(new Option(`${key} = ${value}`, state.labels.push({ key, value }) - 1));
    }
    element("label").append(group);
  }
  element("label").hidden = !keys.size;
}

function setTheme(dark) {
  document.documentElement.classList.toggle("dark", dark);
  state.colours = [];
  flames.paint();
  timeline.paint();
}

function searchFor(query) {
  element("search").value = query;
  search();
  flames.paint();
}

function searchForRow(event) {
  const exactly = `^${event.target.closest("tr").title.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}$`;
  searchFor(element("search").value === exactly ? "" : exactly);
}

function reset() {
  flames.path = [];
  timeline.range = null;
  element("search").value = element("label").value = "";
  element("scroller").scrollTop = 0;
  reweigh();
}

// In an async service the plumbing alone would fill the first screen.
function isMostlyPlumbing() {
  const { total } = unfolded.current.byName;
  const plumbing = data.plumbing.reduce((sum, name) => sum + total[name], 0);
  return plumbing > total.reduce((sum, value) => sum + value, 0) / 4;
}

function connectControls() {
  const on = (id, type, listener) => element(id).addEventListener(type, listener);
  for (const id of ["type", "label", "fold", "compare", "base-widths"]) on(id, "change", reweigh);
  on("inverted", "change", () => {
    flames.path = [];
    element("scroller").scrollTop = 0;
    showFlames();
  });
  for (const order of ["own", "total"]) {
    on(`by-${order}`, "click", () => {
      state.tableOrder = order;
      showTable();
    });
  }
  const typed = () => searchFor(element("search").value);
  on("search", "input", () => soon(typed));
  on("functions", "click", searchForRow);
  on("functions", "keydown", (event) => event.key === "Enter" && searchForRow(event));
  on("reset", "click", reset);
  on("theme", "click", () => setTheme(!isDark()));
  addEventListener("keydown", (event) => {
    if (event.key === "Escape") reset();
    if (event.key === "/" && event.target !== element("search")) {
      event.preventDefault();
      element("search").select();
    }
  });
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
  setTheme(prefersDark.matches);
}

document.title = element("title").textContent = data.title;
element("type").append(...data.types.map(({ name, unit }, index) => new Option(`${name} (${unit})`, index)));
element("type").value = data.type;
element("type").hidden = data.types.length < 2;
element("fold").parentElement.hidden = !data.plumbing.length;
element("timeline").hidden = windows.length < 2;
element("compare").parentElement.hidden = windows.length < 2 || Boolean(data.base);
if (windows.length) {
  element("first-time").textContent = formatTime(windows[0][0]);
  element("last-time").textContent = formatTime(windows.at(-1)[1]);
}
fillLabelChoice();
connectControls();
reweigh();
if (isMostlyPlumbing()) element("fold").click();
