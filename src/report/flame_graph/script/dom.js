// Finding and making elements. Text from a profile only ever goes in as text.

/** @param {string} id */
export const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id */
export const field = (id) => /** @type {HTMLInputElement} */ (element(id));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 */
export function make(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** @param {string} text @param {() => void} onclick */
export const link = (text, onclick) => make("button", { className: "link", onclick }, text);

/** @param {string} text @param {boolean} isPressed @param {() => void} onclick */
export const toggle = (text, isPressed, onclick) =>
  make("button", { ariaPressed: String(isPressed), title: text, onclick }, text);

/**
 * Replaces an element's children. The focus, if it was among them, stays at the same position.
 * @param {HTMLElement} parent @param {(Node | string)[]} children
 */
export function fill(parent, children) {
  const stops = () => [...parent.querySelectorAll("button, [tabindex]")];
  const position = stops().findIndex((stop) => stop.matches(":focus"));
  parent.replaceChildren(...children);
  const next = position < 0 ? null : (stops()[position] ?? stops().at(-1));
  if (next instanceof HTMLElement) next.focus({ preventScroll: true });
}

/** Whether a key was pressed for the browser, as in Alt+Left. @param {KeyboardEvent} event */
export const isShortcut = (event) => event.altKey || event.ctrlKey || event.metaKey;
