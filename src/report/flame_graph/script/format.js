// Values, shares and times, written as the command line writes them.

import { data } from "./data.js";

const TIME_STEPS = Object.entries({ h: 3600e9, min: 60e9, s: 1e9, ms: 1e6, µs: 1e3, ns: 1 });
const BYTE_STEPS = Object.entries({ TiB: 2 ** 40, GiB: 2 ** 30, MiB: 2 ** 20, KiB: 1024, B: 1 });

/** As `toFixed`, but a tie goes to the even digit, as in Rust. @param {number} value @param {number} decimals */
function fixed(value, decimals) {
  const isTie = Math.abs(value * 2 ** (decimals + 1)) % 2 === 1;
  const even = (2 * Math.round((value * 10 ** decimals) / 2)) / 10 ** decimals;
  return (isTie ? even : value).toFixed(decimals);
}

/** Times and sizes get three digits and a unit. Anything else is exact. @param {number} value @param {Unit} unit */
export function formatValue(value, unit) {
  if (value === 0 || !["Time", "Size"].includes(unit.dimension)) {
    const count = unit.dimension ? value / (1e9 / unit.size) : value;
    return String(Number.isInteger(value) ? count : Number(count.toFixed(count < 100 ? 2 : 0)));
  }
  const amount = value * unit.size;
  const steps = unit.dimension === "Time" ? TIME_STEPS : BYTE_STEPS;
  const [name, size] = steps.find(([, size]) => size === 1 || Math.abs(amount) >= size * 0.9995) ?? steps[0];
  const scaled = Math.abs(amount / size);
  const decimals = size === 1 ? 0 : Number(scaled < 9.995) + Number(scaled < 99.95);
  return fixed(amount / size, decimals) + name;
}

/** @param {number} nanos */
export const formatDuration = (nanos) => formatValue(nanos, { dimension: "Time", size: 1 });

/** What is there, however little, never reads as nothing. @param {number} part @param {number} whole */
export function formatShare(part, whole) {
  const percent = whole ? (part * 100) / whole : 0;
  if (percent === 0) return "0%";
  return percent > 0 && percent < 0.05 ? "<0.1%" : `${fixed(percent, 1)}%`;
}

/** @param {number} growth @param {Unit} unit */
export const formatGrowth = (growth, unit) => (growth > 0 ? "+" : "") + formatValue(growth, unit);

/** @param {number} growth @param {number} whole */
export function formatGrowthShare(growth, whole) {
  return (growth > 0 ? "+" : "") + (growth && !whole ? "inf%" : formatShare(growth, whole));
}

/** @param {number} count @param {string} noun */
export const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** `2025-03-01 14:00:00`, in the zone of the page. @param {number} millis */
export function formatTime(millis) {
  return new Date(millis + data.utcOffset * 1000).toISOString().slice(0, 19).replace("T", " ");
}

/** `2025-03-01 14:00:00 to 14:05:00 UTC` @param {number} start @param {number} end */
export function formatTimes(start, end) {
  const [from, to] = [start, end].map(formatTime);
  const isOneDay = from.slice(0, 10) === to.slice(0, 10);
  const offset = new Date(Math.abs(data.utcOffset) * 1000).toISOString().slice(11, 16);
  const zone = data.utcOffset ? (data.utcOffset < 0 ? "-" : "+") + offset : "UTC";
  return `${from} to ${isOneDay ? to.slice(11) : to} ${zone}`;
}
