// Numbers, times and colours as the page shows them.

const SECONDS_IN = new Map([
  ["nanoseconds", 1e-9], ["microseconds", 1e-6], ["milliseconds", 1e-3], ["seconds", 1],
]);
const TIME_STEPS = [[3600, "h"], [60, "min"], [1, "s"], [1e-3, "ms"], [1e-6, "µs"], [1e-9, "ns"]];
const BYTE_STEPS = [[2 ** 40, "TiB"], [2 ** 30, "GiB"], [2 ** 20, "MiB"], [2 ** 10, "KiB"], [1, "B"]];

function formatValue(value, unit) {
  const scaled = (amount, steps) => {
    const [size, name] = steps.find(([size]) => Math.abs(amount) >= size * 0.9995) ?? steps.at(-1);
    return `${Number((amount / size).toPrecision(3))} ${name}`;
  };
  if (value === 0) return "0";
  if (SECONDS_IN.has(unit)) return scaled(value * SECONDS_IN.get(unit), TIME_STEPS);
  return unit === "bytes" ? scaled(value, BYTE_STEPS) : Math.round(value).toLocaleString("en");
}

function formatShare(part, whole) {
  return whole ? `${(100 * part / whole).toFixed(1)}%` : "–";
}

function withSign(value, text) {
  return value > 0 ? `+${text}` : text;
}

// Swedish is the locale that writes dates as ISO 8601 does.
const formatTime = (millis) => new Date(millis).toLocaleString("sv");
const formatClock = (millis) => new Date(millis).toLocaleTimeString("sv");

const isDark = () => document.documentElement.classList.contains("dark");
const themeColour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);

function shade(hue, saturation, depth) {
  return isDark()
    ? `hsl(${hue} ${saturation * 0.7}% ${22 + depth * 0.55}%)`
    : `hsl(${hue} ${saturation}% ${92 - depth}%)`;
}

function hash(text) {
  let sum = 7;
  for (let i = 0; i < text.length; i++) sum = Math.imul(sum, 31) + text.charCodeAt(i) >>> 0;
  return sum;
}

// A warm hue for each crate, sand for Rust's own, blue for other languages, grey for markers.
function nameColour(name) {
  const crate = /^[<&]*(?:mut |dyn )?(\w+)::/.exec(name)?.[1];
  const depth = 14 + hash(name) % 8;
  if (name.startsWith("[")) return shade(0, 0, 12);
  if (["std", "core", "alloc"].includes(crate)) return shade(45, 38, depth - 5);
  if (crate || name.startsWith("<")) return shade(6 + hash(crate ?? "") % 43, 90, depth + 4);
  return shade(200, 42, depth - 2);
}

function changeColour(current, base) {
  const change = (current - base) / Math.max(current, base);
  const strength = Math.sqrt(Math.abs(change));
  return shade(change > 0 ? 4 : 214, 88 * strength, 4 + 24 * strength);
}

// Sizes a canvas in CSS pixels, sharp on any screen, and clears it.
function freshContext(canvas, width, height) {
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

