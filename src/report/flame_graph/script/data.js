// The embedded data.

import { element } from "./dom.js";

/** @type {Data} */
export const data = JSON.parse(element("data").textContent ?? "");

const nameIds = new Map(data.names.map((name, id) => [name, id]));

/** The position of a name in `data.names`, or -1. @param {string} name */
export const nameId = (name) => nameIds.get(name) ?? -1;

/** The position of a name that the page itself gives a frame. @param {string} name */
export function addName(name) {
  if (!nameIds.has(name)) nameIds.set(name, data.names.push(name) - 1);
  return nameId(name);
}
