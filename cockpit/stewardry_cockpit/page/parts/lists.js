// Filters that live in the address, and lists that come in pages.

import { get, getPages } from "../core/api.js";
import { h, mount } from "../core/dom.js";
import { place } from "../core/place.js";
import { link, replace } from "../core/router.js";
import { button, option, select } from "./forms.js";
import { live, notice } from "./states.js";

const TYPING_MS = 250;

export const choice = (name, label, options, query) => select({ name, "aria-label": label }, options, query[name]);

export function agentChoice(query) {
  const named = query.agent ? [[query.agent, query.agent]] : [];
  const node = choice("agent", "Agent", [["", "All agents"], ...named], query);
  const offer = (agents) =>
    node.append(...agents.filter(({ name }) => name !== query.agent).map(({ name }) => option(name, name)));
  get("/agents").then(offer, () => {}); // The list below it says what is wrong.
  return node;
}

/** A notice for each filter in the address that its control cannot hold. */
function leftOut(bar, query) {
  return [...bar.elements].filter(({ name, value }) => query[name] && query[name] !== value).map((control) => {
    const wanted = control.type === "date" ? "a day such as 2030-01-31" : "one of its choices";
    return notice("warn", `The filter ${control.name}=${query[control.name]} in the address is left out, since it is not ${wanted}.`);
  });
}

/** `show(filters, signal)` makes the results, anew whenever a filter changes. */
export function filtered({ view, query, signal }, controls, show) {
  const results = h("div.stack");
  const bar = h("form.filters", { role: "search", oninput, onsubmit: (event) => event.preventDefault(), onkeydown }, controls);
  const chosen = () => Object.fromEntries([...new FormData(bar)].filter(([, value]) => value));
  let showing, typing;

  function draw(warnings) {
    showing?.abort();
    showing = new AbortController();
    mount(results, warnings, show(chosen(), AbortSignal.any([signal, showing.signal])));
  }

  function oninput({ target }) {
    clearTimeout(typing);
    typing = setTimeout(() => {
      if (signal.aborted) return;
      replace(link(view, { query: chosen() }));
      place.pages = 1;
      draw();
    }, target.type === "search" ? TYPING_MS : 0);
  }

  /** Enter leaves the box, so that keys move through what was found. */
  function onkeydown({ key, target, isComposing }) {
    if (key === "Enter" && !isComposing && target.type === "search") bar.closest("main").focus({ preventScroll: true });
  }

  draw(leftOut(bar, query));
  return { bar, results };
}

export function paged(signal, { path, query, every, draw }) {
  const more = button("Show more", () => {
    place.pages += 1;
    list.refresh();
  }, { hidden: true });
  const list = live(signal, {
    every,
    load: () => getPages(path, query, place.pages),
    draw(page) {
      more.hidden = !page.more;
      return draw(page.items);
    },
  });
  return [list.node, more];
}
