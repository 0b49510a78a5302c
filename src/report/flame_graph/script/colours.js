// The colours of frames, in the light theme and the dark one.

export const isDark = () => document.documentElement.classList.contains("dark");

/** @param {string} name */
export const themeColour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);

/** @param {number} hue @param {number} saturation @param {number} depth */
function shade(hue, saturation, depth) {
  return isDark()
    ? `hsl(${hue} ${saturation * 0.7}% ${20 + depth * 0.5}%)`
    : `hsl(${hue} ${saturation}% ${92 - depth}%)`;
}

/** @param {string} text */
function hash(text) {
  let sum = 7;
  for (let i = 0; i < text.length; i++) sum = (Math.imul(sum, 31) + text.charCodeAt(i)) >>> 0;
  return sum;
}

export const mutedColour = () => shade(40, 8, isDark() ? -2 : 1);
export const matchColour = () => shade(292, 85, isDark() ? 34 : 14);

/**
 * A warm hue for each crate, sand for Rust's own, blue for other languages, grey for markers.
 * @param {string} name
 */
export function nameColour(name) {
  const crate = /^[<&]*(?:mut |dyn )?(\w+)::/.exec(name)?.[1] ?? "";
  const depth = 14 + (hash(name) % 8);
  if (name.startsWith("[")) return shade(0, 0, 12);
  if (["std", "core", "alloc"].includes(crate)) return shade(45, 38, depth - 5);
  if (crate || name.startsWith("<")) return shade(10 + (hash(crate) % 39), 90, depth + 2);
  return shade(200, 42, depth - 2);
}

/** @param {Amount} amount */
export function changeColour({ current, base }) {
  const change = (current - base) / (Math.max(Math.abs(current), Math.abs(base)) || 1);
  const strength = Math.sqrt(Math.min(Math.abs(change), 1));
  return shade(change > 0 ? 4 : 214, 88 * strength, 4 + 22 * strength);
}
