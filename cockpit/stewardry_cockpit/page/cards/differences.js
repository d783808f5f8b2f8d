// How one set of arguments differs from another, down to the nested key and the item of a list.

import { h } from "../core/dom.js";
import { same, typeOf } from "../core/json.js";
import { code, whole } from "../parts/values.js";

/** What two lists both end with is passed over, so that removing an item does not read as a change to each after it. */
function listDifferences(before, after, path) {
  const [was, now] = [[...before], [...after]];
  while (was.length && now.length && same(was.at(-1), now.at(-1))) [was, now].forEach((each) => each.pop());
  const length = Math.max(was.length, now.length);
  return Array.from({ length }, (_, index) => differences(was[index], now[index], [...path, index])).flat();
}

/** Each is `[path, before, after]`, with `undefined` for what is not set. */
export function differences(before, after, path = []) {
  if (Array.isArray(before) && Array.isArray(after)) return listDifferences(before, after, path);
  if (typeOf(before) !== "object" || typeOf(after) !== "object") return same(before, after) ? [] : [[path, before, after]];
  const [was, now] = [before, after].map((each) => new Map(Object.entries(each)));
  const names = [...new Set([...was.keys(), ...now.keys()])];
  return names.flatMap((name) => differences(was.get(name), now.get(name), [...path, name]));
}

function difference([path, was, now]) {
  const shown = (value) => (value === undefined ? h("em", "not set") : whole(value));
  return h("li", code(path.join(".")), h("del", shown(was)), h("span.faint", "→"), h("ins", shown(now)));
}

/** Null if they are the same. */
export function differenceList(before, after) {
  const changed = differences(before, after);
  return changed.length ? h("ul.differences", changed.map(difference)) : null;
}
