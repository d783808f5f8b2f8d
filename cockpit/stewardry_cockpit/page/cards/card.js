// One pending item. What it says is redrawn as the item changes; a form that is open is left alone.

import { post, taskPath } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { ago, cut, timeLeft } from "../core/format.js";
import { same } from "../core/json.js";
import { taskLink } from "../core/router.js";
import { attempt, button, form } from "../parts/forms.js";
import { notice, toast } from "../parts/states.js";
import { badge, userName } from "../parts/values.js";
import { choicesFor } from "./choices.js";
import { describeItem } from "./items.js";

export const QUEUED = "No worker is running, so this is queued. The task takes or refuses it when one starts.";
const JUST_NOW_MS = 8000;

export class Card {
  #entry;
  #answeredAt = -Infinity;
  #forms = new Map();
  #header = h("header");
  #body = h("div.stack");
  #buttons = h("div.row");
  #outcome = h("div");
  #footer = h("footer.stack", this.#outcome, this.#buttons);
  node = h("article.card", { tabindex: -1 }, this.#header, this.#body, this.#footer);

  constructor(entry, { inTask, dismiss }) {
    this.inTask = inTask;
    this.dismiss = dismiss;
    this.update(entry);
  }

  get justAnswered() {
    return performance.now() - this.#answeredAt < JUST_NOW_MS;
  }

  get hasDraft() {
    return [...this.#forms.values()].some((each) => !each.hidden && each.dataset.touched);
  }

  update(entry) {
    if (same(entry, this.#entry)) return;
    this.#entry = entry;
    const { item, opened_at: openedAt } = entry;
    const { kind, tone, title, body } = describeItem(item);
    const { choices, hint } = choicesFor(entry, (...answer) => this.#send(...answer));
    this.node.classList.remove("gone");
    this.node.ariaLabel = `${kind} in ${entry.task}`;
    fill(this.#header, badge(kind, tone), h("h2", title),
      h("p.when.faint", openedAt && ago(openedAt), item.expires_at && timeLeft(item.expires_at)));
    const news = (entry.events ?? []).map((text) => notice("warn", h("strong", "Since this was asked: "), h("bdi", text)));
    fill(this.#body, !this.inTask && origin(entry), body, news);
    fill(this.#buttons, choices.map((choice) => this.#button(choice)), hint && h("p.hint", hint));
    this.#footer.hidden = !choices.length && !hint;
    for (const each of this.#footer.querySelectorAll("form button")) each.disabled = false;
  }

  markGone() {
    if (this.node.matches(".gone")) return;
    this.#entry = { ...this.#entry, gone: true };
    this.node.classList.add("gone");
    fill(this.#header.querySelector(".when"), h("span", { role: "status" }, "No longer waiting"),
      button("Dismiss", this.dismiss, { tone: "link" }));
    for (const each of this.#footer.querySelectorAll("button")) each.disabled = true;
  }

  #button(choice) {
    const { label, tone, symbol, disabled, send } = choice;
    const work = choice.form ? () => this.#open(choice) : () => send();
    return button(label, () => attempt(this.#buttons, work, this.#outcome), { tone, symbol, disabled });
  }

  async #open(choice) {
    if (!this.#forms.has(choice.label)) {
      const made = form({ ...(await choice.form()), cancel: () => this.#close(choice.label) });
      made.addEventListener("input", () => (made.dataset.touched = "yes"));
      this.#forms.set(choice.label, made);
      this.#footer.append(made);
    }
    const opened = this.#forms.get(choice.label);
    opened.hidden = false;
    this.#buttons.hidden = true;
    opened.querySelector(":is(input, textarea, select, button):not([readonly])").focus();
  }

  #close(label) {
    const hadFocus = this.node.contains(document.activeElement);
    for (const each of this.#forms.values()) each.hidden = true;
    this.#buttons.hidden = false;
    const opener = [...this.#buttons.children].find((each) => each.textContent === label);
    if (hadFocus) (opener ?? this.node).focus({ preventScroll: true });
  }

  async #send(signal, body, done) {
    const { delivery } = await post(taskPath(this.#entry.task, signal), body);
    const sent = [...this.#forms].find(([, each]) => !each.hidden);
    this.#close();
    if (sent) {
      sent[1].remove();
      this.#forms.delete(sent[0]);
    }
    if (delivery === "queued") {
      fill(this.#outcome, notice("warn", QUEUED));
      return;
    }
    this.#answeredAt = performance.now();
    toast(done);
    if (this.node.matches(".gone")) this.dismiss();
  }
}

function origin({ task, agent, goal, user, item }) {
  return h("div.origin",
    h("a", { href: taskLink(task, { item: item.id }), dir: "auto" }, cut(goal, 200)),
    h("p.faint.dotted", h("span", agent), user && h("bdi", `for ${userName(user)}`), h("bdi", task)));
}
