// What a part of the page shows while it loads, when it has nothing, and when it cannot be loaded.

import { ApiError } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { repeat } from "../core/polling.js";
import { holdUnder, steadily } from "../core/steady.js";
import { icon } from "./icons.js";

const TOAST_MS = 6000;

export const notice = (tone, ...text) =>
  h(`div.notice.${tone}`, { role: tone === "bad" ? "alert" : "status" }, icon(tone === "good" ? "check" : "alert"),
    h("div", text));

/** The server's own text, if the error has other words for people, is there for whoever runs the servers. */
export const errorNotice = ({ message, detail }, retrying = false) =>
  notice("bad", message, retrying && " Trying again…", detail && h("details", h("summary", "Details"), detail));

export const empty = (symbol, title, ...text) => h("div.empty", icon(symbol), h("h2", title), h("p", text));

export const loading = () => h("div.loading", { role: "img", "aria-label": "Loading" }, h("i"), h("i"), h("i"));

/** A press dismisses it, and never reaches a button that it covers. */
export function toast(...text) {
  const toasts = document.getElementById("toasts");
  const shown = h("div.toast", { onclick: () => dismiss(shown) }, text);
  function dismiss(node) {
    holdUnder(node);
    node.remove();
  }
  [...toasts.children].forEach(dismiss);
  toasts.append(shown);
  setTimeout(() => dismiss(shown), TOAST_MS);
}

/** Shows an error, or with null takes it away. The same error again is not announced again. */
export function showTrouble(slot, error) {
  const shown = error && errorNotice(error, error.passing);
  if ((shown?.textContent ?? "") !== slot.textContent) steadily(() => fill(slot, shown));
}

/** A region that keeps itself up to date. Through an outage it keeps what it last had, under the reason. */
export function live(signal, { every, load, draw }) {
  const trouble = h("div");
  const content = h("div.stack", loading());
  let drawn;
  const refresh = repeat(signal, every, async () => {
    try {
      const data = await load();
      if (signal.aborted) return;
      showTrouble(trouble, null);
      const fresh = JSON.stringify(data);
      if (fresh === drawn) return;
      drawn = fresh;
      steadily(() => fill(content, draw(data)));
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      showTrouble(trouble, error);
      if (!drawn) fill(content);
    }
  });
  return { node: h("div.stack", trouble, content), refresh };
}
