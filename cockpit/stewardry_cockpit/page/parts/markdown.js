// The Markdown that answers are written in, as nodes. What is not in this subset, HTML included, stays as it was typed.

import { h } from "../core/dom.js";

const DEEPEST = 6;
const FENCE = /^ {0,3}(`{3,}|~{3,}) ?[\w+#.-]{0,20} *$/;
const HEADING = /^ {0,3}#{1,6} +/;
const RULE = /^ {0,3}(?:-{3,}|\*{3}|_{3}) *$/;
const QUOTE = /^ {0,3}> ?/;
const BULLET = /^( {0,3})(?:[-*+]|(\d{1,9})[.)]) +(?=\S)/;
const DIVIDER = /^ *:?-+:? *$/;
const ENTITY = /&(?:#\d{1,7}|#[xX][\da-fA-F]{1,6}|[a-z]{2,6});/;
const ENTITIES = new Map(Object.entries({
  amp: "&", lt: "<", gt: ">", quot: '"', apos: "'", nbsp: "\u00a0", ndash: "–", mdash: "—", hellip: "…", lsquo: "‘", rsquo: "’",
  ldquo: "“", rdquo: "”", euro: "€", pound: "£", yen: "¥", cent: "¢", copy: "©", reg: "®", trade: "™", times: "×", deg: "°",
}));
// Each span has a greatest length, so that a text full of marks that never close takes no longer than another.
const SPAN = new RegExp([
  /\\(?<escaped>[`*_~[\]|#>&])/,
  new RegExp(`(?<entity>${ENTITY.source})`),
  /(?<ticks>`{1,3})(?<code>[^`].{0,1000}?)\k<ticks>/,
  /(?<image>!)?\[(?<label>[^[\]]{0,500})\]\((?<target>(?:[^\s()]|\([^\s()]{0,200}\)){1,2000})\)/,
  /(?<address>https?:\/\/[^\s<>]*[^\s<>.,;:!?'")\]*_])/,
  // Never inside a word or a number: 2*3*4 must not read as 234.
  /(?<![\w*])(?<mark>\*{1,3}|_|~~)(?![\s*_])(?<marked>.{1,1000}?)(?<![\s*])\k<mark>(?![\w*])/,
].map(({ source }) => source).join("|"), "gs");
const MARKS = { "*": "em", _: "em", "**": "strong", "***": "strong.emphatic", "~~": "del" };

/** Only the address can be pressed, and it reads as the browser will use it. Null unless it is for the web or mail. */
function link(target) {
  const url = URL.canParse(target) && new URL(target);
  if (!url || !["http:", "https:", "mailto:"].includes(url.protocol) || url.username || url.password) return null;
  return h("a", { href: url.href, target: "_blank", rel: "noreferrer", dir: "ltr" }, url.href);
}

/** The character that an entity stands for, which is text and never markup. One that is not known stays as it is. */
function decoded(entity) {
  const name = entity.slice(1, -1);
  const point = name.startsWith("#") && Number(`0${name.slice(1)}`);
  return point > 0 && point <= 0x10ffff ? String.fromCodePoint(point).toWellFormed() : (ENTITIES.get(name) ?? entity);
}

function span({ escaped, entity, code, image, label, target, address, mark, marked }, depth) {
  if (escaped) return escaped;
  if (entity) return decoded(entity);
  if (code) return h("code", code);
  if (mark) return h(MARKS[mark], spans(marked, depth + 1));
  const anchor = link(address ?? target.replace(new RegExp(ENTITY, "g"), decoded));
  if (!anchor || address || (!image && [target, ""].includes(label))) return anchor;
  return [image ? `Image${label && `: ${label}`}` : spans(label, depth + 1), " (", anchor, ")"];
}

function spans(text, depth = 0) {
  const parts = [];
  let end = 0;
  for (const found of depth < DEEPEST ? text.matchAll(SPAN) : []) {
    parts.push(text.slice(end, found.index), span(found.groups, depth) ?? found[0]);
    end = found.index + found[0].length;
  }
  return [parts, text.slice(end)];
}

/** Takes lines for as long as they pass. Here, `lines` is always what is left to read, with the next line last. */
function take(lines, passes) {
  const taken = [];
  while (lines.length && passes(lines.at(-1))) taken.push(lines.pop());
  return taken;
}

function fenced(lines) {
  const [, fence] = lines.pop().match(FENCE);
  const code = take(lines, (line) => line.trim() !== fence);
  lines.pop();
  return h("pre", code.join("\n"));
}

function listItem(lines, depth) {
  const first = lines.pop();
  const [{ length: width }, { length: indent }, number] = first.match(BULLET);
  const rest = take(lines, (line) => !line.trim() || line.search(/\S/) >= indent + 2);
  const inner = [first.slice(width), ...rest.map((line) => line.slice(Math.min(width, line.search(/\S|$/))))];
  return h("li", { value: number }, blocks(inner, depth + 1));
}

function list(lines, depth) {
  const tagFor = (line) => BULLET.test(line) && (line.match(BULLET)[2] ? "ol" : "ul");
  const [tag, items] = [tagFor(lines.at(-1)), []];
  while (lines.length && tagFor(lines.at(-1)) === tag) items.push(listItem(lines, depth));
  return h(tag, items);
}

const cells = (line) => line.trim().replace(/^\||(?<!\\)\|$/g, "").split(/(?<!\\)\|/);
const isDivider = (line = "") => line.includes("|") && cells(line).every((cell) => DIVIDER.test(cell));

function table(lines) {
  const [head, divider, ...body] = take(lines, (line) => line.includes("|")).map(cells);
  const toRight = divider.map((cell) => /^ *-+: *$/.test(cell));
  const row = (tag) => (texts) =>
    h("tr", texts.map((text, column) => h(toRight[column] ? `${tag}.right` : tag, spans(text.trim()))));
  return h("div.grid", h("table", h("thead", row("th")(head)), h("tbody", body.map(row("td")))));
}

const quote = (lines, depth) =>
  h("blockquote", blocks(take(lines, (line) => QUOTE.test(line)).map((line) => line.replace(QUOTE, "")), depth + 1));

/** The function that reads the block which starts at the next line, unless that is a paragraph's. */
function readerFor(lines, depth) {
  const line = lines.at(-1);
  if (FENCE.test(line)) return fenced;
  // No heading element, so that an answer cannot pose as a part of the page.
  if (HEADING.test(line)) return () => h("p.prose.subheading", { dir: "auto" }, spans(lines.pop().replace(HEADING, "")));
  if (RULE.test(line)) return () => lines.pop() && h("hr");
  if (depth < DEEPEST && QUOTE.test(line)) return quote;
  if (depth < DEEPEST && BULLET.test(line)) return list;
  return line.includes("|") && isDivider(lines.at(-2)) ? table : null;
}

function paragraph(lines, depth) {
  return h("p.prose", { dir: "auto" }, spans(take(lines, (line) => line.trim() && !readerFor(lines, depth)).join("\n")));
}

function blocks(given, depth) {
  const [lines, made] = [given.toReversed(), []];
  while (lines.length) {
    if (lines.at(-1).trim()) made.push((readerFor(lines, depth) ?? paragraph)(lines, depth));
    else lines.pop();
  }
  return made;
}

/** For what a model or a person says. Never for a call's arguments, of which every character must show. */
export const markdown = (text) => text && h("div.markdown", blocks(text.split(/\r?\n/), 0));
