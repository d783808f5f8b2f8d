// The frame of a card. Once it has been decided it keeps its place and its size, and says what became of it.

import { ApiError } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { cut } from "../core/format.js";
import { taskLink } from "../core/router.js";
import { steadily } from "../core/steady.js";
import { button } from "../parts/forms.js";
import { taskName } from "../parts/tenants.js";

const RETRY_MS = 3000;

/**
 * A kind of card adds `update(entry)`, which draws it, and `outcome()`, which asks the server what became of it and
 * gives what `close` takes.
 */
export class Card {
  header = h("header");
  when = h("p.when.faint");
  body = h("div.stack");
  buttons = h("div.row");
  footer = h("footer.stack.answers", this.buttons);
  node = h("article.card", { tabindex: -1 }, this.header, this.body, this.footer);
  /** When it was closed, or null while it waits. */
  closedAt = null;
  /** Whether it was closed by whoever is signed in. */
  own = false;
  #outcome = h("div.outcome", { role: "status" });

  constructor(dismiss) {
    this.dismiss = dismiss;
  }

  get hasDraft() {
    return Boolean(this.footer.querySelector("form[data-touched]:not([hidden])"));
  }

  /** The server no longer lists it. Its buttons go at once, and the reason follows. */
  async leave() {
    if (this.closedAt !== null) return;
    this.close({ said: h("p.faint", "Finding out what became of this…") });
    await this.#explain();
  }

  async #explain() {
    try {
      this.close(await this.outcome());
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      this.close({ said: h("p.faint", `What became of this is not known. ${error.message}`) });
      if (error.passing && this.node.isConnected) setTimeout(() => this.#explain(), RETRY_MS);
    }
  }

  /** Puts `said` where the buttons were. What was typed stays, so that it can be copied. */
  close({ said, own = false }) {
    this.own = own;
    steadily(() => {
      if (this.closedAt === null) this.#shut();
      fill(this.#outcome, said);
    });
  }

  #shut() {
    this.closedAt = performance.now();
    for (const part of [this.header, this.footer]) part.style.minHeight = `${part.getBoundingClientRect().height}px`;
    if (this.footer.contains(document.activeElement)) this.node.focus({ preventScroll: true });
    this.node.classList.add("closed");
    fill(this.when, button("Dismiss", this.dismiss, { tone: "link" }));
    for (const each of this.footer.querySelectorAll("button")) each.closest(".row").remove();
    this.buttons.remove();
    for (const each of this.footer.querySelectorAll("input, textarea")) each.readOnly = true;
    for (const each of this.footer.querySelectorAll("select")) each.disabled = true;
    this.footer.append(this.#outcome);
    this.footer.hidden = false;
  }
}

/** Whose card it is, for where the page around it does not say. */
export function origin({ task, tenant, agent, goal }, query, detail) {
  return h("div.origin",
    h("a", { href: taskLink(task, query), dir: "auto" }, cut(goal, 200)),
    h("p.faint.dotted", h("span", agent), detail && h("bdi", detail), taskName(task, tenant)));
}
