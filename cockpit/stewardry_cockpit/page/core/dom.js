// Every string on the page becomes a node here, so none can be markup, and none can hide a character.

import { describe, identity, patch } from "./patch.js";

const UNSEEN = /(?![\t\n]|\r\n)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}\u2000-\u200a\u205f\u2800]/u;
// Emoji and some scripts cannot be written without a joiner or a variation selector.
const NEEDED = /(?<=\p{Extended_Pictographic})\ufe0f|(?<=\P{ASCII})(?<![\u200c\u200d])[\u200c\u200d](?=\P{ASCII})/u;
const DISGUISE = new RegExp(`(?!${NEEDED.source})(${UNSEEN.source})`, "gu");

const codeOf = (character) => `U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;

/** For places that take no elements, such as the title. */
export const spelt = (text) => text.replace(DISGUISE, (character) => `[${codeOf(character)}]`);

function nodesOf(children) {
  return children.flat(Infinity).flatMap((child) => {
    if (child instanceof Node) return child;
    if (!child && child !== 0) return [];
    return String(child).split(DISGUISE).map((part, index) =>
      (index % 2 ? h("span.unseen", { title: "An invisible character" }, codeOf(part)) : new Text(part)));
  });
}

function build(create, selector, rest) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag);
  if (classes.length) element.classList.add(...classes);
  describe(element, selector, rest[0]?.constructor === Object ? rest.shift() : {});
  for (const node of nodesOf(rest)) element.append(node);
  return element;
}

/** `h("a.button", { href }, "Open")`. Children may be nested in arrays; null and false are left out. */
export const h = (selector, ...rest) => build((tag) => document.createElement(tag), selector, rest);

export const svg = (selector, ...rest) =>
  build((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag), selector, rest);

/**
 * Redraws the children in place: an element on screen stays, and takes the text, attributes and listeners of the new
 * one that is like it. So keep no reference to a new one; `mount` is for that. Forms and fields are replaced, and a
 * node that is already a child is left alone. If the focus is lost all the same, the nearest thing to it gets it.
 */
export function fill(parent, ...children) {
  const focused = document.activeElement;
  const hadFocus = focused !== parent && parent.contains(focused);
  patch(parent, nodesOf(children));
  if (hadFocus && (document.activeElement !== focused || focused.disabled)) {
    const successor = [...parent.querySelectorAll(`${focused.localName}:not(:disabled)`)]
      .find((each) => identity(each) === identity(focused));
    (successor ?? parent.closest("[tabindex]"))?.focus({ preventScroll: true });
  }
  return parent;
}

/** Puts these very nodes in place of the children. It is for a view, or any part that goes on to change its own nodes. */
export const mount = (parent, ...children) => fill(fill(parent), children);

/** `crypto.randomUUID` is missing on plain HTTP. */
export function randomId() {
  return Array.from(crypto.getRandomValues(new Uint8Array(6)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}
