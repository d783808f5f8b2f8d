// JSON values, tables and labels, as they are shown everywhere.

import { h } from "../core/dom.js";
import { cut, words } from "../core/format.js";
import { asText, parseOr, pretty, typeOf } from "../core/json.js";

const DEEPEST = 3;
// A Latin letter beside a Cyrillic or Greek one, as in a name that is made to pass for another.
const LOOKALIKE = /[A-Za-z][\p{Script=Cyrillic}\p{Script=Greek}]|[\p{Script=Cyrillic}\p{Script=Greek}][A-Za-z]/u;
const STATES = {
  created: ["Starting", "neutral"],
  running: ["Running", "info"],
  waiting_input: ["Waiting for input", "warn"],
  waiting_approval: ["Waiting for approval", "warn"],
  paused: ["Paused", "warn"],
  completed: ["Completed", "good"],
  failed: ["Failed", "bad"],
  cancelled: ["Cancelled", "neutral"],
};

export const stateNames = Object.entries(STATES).map(([state, [name]]) => [state, name]);
export const describeState = (state) => STATES[state] ?? [words(state), "neutral"];

export const badge = (text, tone = "neutral") => h(`span.badge.${tone}`, text);
export const stateBadge = (state) => badge(...describeState(state));
export const code = (text) => h("code", text);
export const prose = (text) => text && h("p.prose", { dir: "auto" }, text);
export const jsonBlock = (value) => h("pre", pretty(value));
export const userName = (user) => user && asText(user.name ?? user.email ?? user.id ?? user);

const mixedAlphabets = (text) => LOOKALIKE.test(text) && badge("Mixes alphabets", "bad");

/** A string is in quotes only where it could pass for something else, or has space at an end. */
function scalar(value) {
  const plain = typeof value === "string" && value && value === value.trim() && parseOr(value) === undefined;
  const text = typeof value !== "string" ? JSON.stringify(value) : plain ? value : `"${value}"`;
  return [h(`bdi.value.${typeOf(value)}`, text), mixedAlphabets(text)];
}

/** All of a value. Nothing is cut or folded. */
export function whole(value, depth = 0) {
  const entries = ["object", "array"].includes(typeOf(value)) ? Object.entries(value) : [];
  if (!entries.length) return scalar(value);
  if (depth === DEEPEST) return [jsonBlock(value), mixedAlphabets(asText(value))];
  return h(Array.isArray(value) ? "dl.data.indexed" : "dl.data", entries.map(([name, part]) => h("div", h("dt", name), h("dd", whole(part, depth + 1)))));
}

/** An object's entries, with what is nested in it under paths such as `lines.0.sku`. A list of plain values stays whole. */
export function byPath(value, prefix = "") {
  const nests = (part) => (Array.isArray(part) ? part.some(nests) : typeOf(part) === "object" && Object.keys(part).length > 0);
  return Object.entries(value).flatMap(([name, part]) => (nests(part) ? byPath(part, `${prefix}${name}.`) : [[prefix + name, part]]));
}

/** A line or two, for where the whole is a click away. */
export function glimpse(value, limit = 280, entriesOf = Object.entries) {
  if (typeOf(value) !== "object") return h("p.glimpse", cut(asText(value), limit));
  const pairs = [];
  for (const [name, part] of entriesOf(value)) {
    const text = limit > 0 && cut(asText(part), limit);
    pairs.push(text === false ? "…" : [h("span", h("bdi.faint", cut(name, 80), ": "), h("bdi", text)), " "]);
    if (text === false) break;
    limit -= name.length + text.length;
  }
  return pairs.length > 0 && h("p.glimpse", pairs);
}

/** Pairs of a name and its content. Those with no content are left out. */
export function facts(...pairs) {
  const given = pairs.filter(([, content]) => content);
  return h("dl.facts", given.map(([name, content]) => h("div", h("dt", name), h("dd", content))));
}

/** A column is `[heading, cell(row), class]`. On a phone, each row becomes a block with its headings inside. */
export function table(label, columns, rows) {
  const cell = (row) => ([heading, content, kind]) => h("td", { class: kind, "data-heading": heading }, content(row));
  return h("div.sheet", h("table", { "aria-label": label },
    h("thead", h("tr", columns.map(([heading, , kind]) => h("th", { scope: "col", class: kind }, heading)))),
    h("tbody", rows.map((row) => h("tr", columns.map(cell(row)))))));
}

export const heading = (title, about, ...controls) =>
  h("header.heading", h("div", h("h1", title), h("p.faint", about)), controls);

export const panel = (title, ...content) => h("section.panel", { "aria-label": title }, h("h2", title), content);
