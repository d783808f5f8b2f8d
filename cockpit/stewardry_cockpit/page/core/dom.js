// Every string on the page becomes a node here, so none can be markup, and none can hide a character.

const UNSEEN = /(?![\t\n]|\r\n)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}\u2000-\u200a\u205f\u2800]/u;
// Emoji and some scripts cannot be written without a joiner or a variation selector.
const NEEDED = /(?<=\p{Extended_Pictographic})\ufe0f|(?<=\P{ASCII})(?<![\u200c\u200d])[\u200c\u200d](?=\P{ASCII})/u;
const DISGUISE = new RegExp(`(?!${NEEDED.source})(${UNSEEN.source})`, "gu");

const codeOf = (character) => `U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;

/** For places that take no elements, such as the title. */
export const spelt = (text) => text.replace(DISGUISE, (character) => `[${codeOf(character)}]`);

function nodesOf(children) {
  const nodes = new DocumentFragment();
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) nodes.append(child);
    else if (child || child === 0) {
      for (const [index, part] of String(child).split(DISGUISE).entries()) {
        nodes.append(index % 2 ? h("span.unseen", { title: "An invisible character" }, codeOf(part)) : part);
      }
    }
  }
  return nodes;
}

function build(create, selector, rest) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag);
  if (classes.length) element.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "value" && tag === "textarea") element.value = value;
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(nodesOf(rest));
  return element;
}

/** `h("a.button", { href }, "Open")`. Children may be nested in arrays; null and false are left out. */
export const h = (selector, ...rest) => build((tag) => document.createElement(tag), selector, rest);

export const svg = (selector, ...rest) =>
  build((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag), selector, rest);

const identity = (element) => element.dataset.key ?? element.getAttribute("href") ?? element.textContent;

/** Replaces the children. If one of them had the focus, its successor gets it. */
export function fill(parent, ...children) {
  const focused = document.activeElement;
  const hadFocus = focused !== parent && parent.contains(focused);
  parent.replaceChildren(nodesOf(children));
  if (hadFocus) {
    const successor = [...parent.querySelectorAll(`${focused.localName}:not(:disabled)`)]
      .find((each) => identity(each) === identity(focused));
    (successor ?? parent.closest("[tabindex]"))?.focus({ preventScroll: true });
  }
  return parent;
}

/** `crypto.randomUUID` is missing on plain HTTP. */
export function randomId() {
  return Array.from(crypto.getRandomValues(new Uint8Array(6)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}
