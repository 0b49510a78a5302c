// Shortening a name to fit a frame, and finding names in any form that a frame may show.

import { data } from "./data.js";

/** `<a::B as C>::d` becomes `a::B::d`, and `a::<impl B>::c` becomes `a::c`. @param {string} name */
const withoutTraits = (name) => name.replace(/^<(.*?)(?: as [^>]*)?>(?=::)/, "$1").replace(/::<impl [^>]*>/, "");

/**
 * Drops the traits, then modules from the front while that helps, and only then cuts the end.
 * @param {string} name @param {number} width @param {(text: string) => number} measure
 */
export function fitName(name, width, measure) {
  if (measure(name) <= width) return name;
  let rest = withoutTraits(name).slice(-400);
  while (measure(rest) > width && /::[^{]/.test(rest)) rest = rest.slice(rest.indexOf("::") + 2);
  if (measure(rest) <= width) return rest;
  let length = Math.floor((rest.length * width) / measure(rest));
  while (length > 1 && measure(`${rest.slice(0, length)}…`) > width) length--;
  return length > 1 ? `${rest.slice(0, length)}…` : "";
}

/** For each name, whether it has the query as text or as a regular expression. @param {string} query */
export function matchNames(query) {
  const text = query.replace(/^…|…$/g, "").toLowerCase();
  /** @type {RegExp | undefined} */
  let pattern;
  try {
    pattern = new RegExp(query, "i");
  } catch {
    // A half-typed pattern, or a name with brackets, is only text.
  }
  /** @param {string} name */
  const hasText = (name) => name.toLowerCase().includes(text);
  /** @param {(name: string) => boolean} has */
  const matches = (has) => Uint8Array.from(data.names, (name) => Number(has(name) || has(withoutTraits(name))));
  // As a pattern, a pasted `[unsampled]` would match nearly every name.
  const asText = matches(hasText);
  return asText.includes(1) ? asText : matches((name) => Boolean(name && pattern?.test(name)));
}
