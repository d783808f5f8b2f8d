// Filters that live in the address, and lists that come in pages.

import { get, getPages } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { link, replace } from "../core/router.js";
import { button, option, select } from "./forms.js";
import { live } from "./states.js";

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

/** `show(filters, signal)` makes the results, anew whenever a filter changes. */
export function filtered({ view, signal }, controls, show) {
  const results = h("div.stack");
  const bar = h("form.filters", { role: "search", oninput, onsubmit: (event) => event.preventDefault() }, controls);
  const chosen = () => Object.fromEntries([...new FormData(bar)].filter(([, value]) => value));
  let showing, typing;

  function draw() {
    showing?.abort();
    showing = new AbortController();
    fill(results, show(chosen(), AbortSignal.any([signal, showing.signal])));
  }

  function oninput({ target }) {
    clearTimeout(typing);
    typing = setTimeout(() => {
      if (signal.aborted) return;
      replace(link(view, { query: chosen() }));
      draw();
    }, target.type === "search" ? TYPING_MS : 0);
  }

  draw();
  return { bar, results };
}

export function paged(signal, { path, query, every, draw }) {
  let pages = 1;
  const more = button("Show more", () => {
    pages += 1;
    list.refresh();
  }, { hidden: true });
  const list = live(signal, {
    every,
    load: () => getPages(path, query, pages),
    draw(page) {
      more.hidden = !page.more;
      return draw(page.items);
    },
  });
  return [list.node, more];
}
