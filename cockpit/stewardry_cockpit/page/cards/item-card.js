// One pending item. What it says is redrawn as the item changes; a form that is open is left alone.

import { get, taskPath } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { ago, timeLeft } from "../core/format.js";
import { same } from "../core/json.js";
import { isMe } from "../core/session.js";
import { hold, holdingMoved, steadily } from "../core/steady.js";
import { attempt, button, form } from "../parts/forms.js";
import { notice, toast } from "../parts/states.js";
import { badge, prose, stateBadge, userName } from "../parts/values.js";
import { Card, origin } from "./card.js";
import { choicesFor } from "./choices.js";
import { describeItem } from "./items.js";
import { Messages } from "./messages.js";
import { decisionOutcome } from "./outcomes.js";
import { QUEUED, sendAnswer } from "./sending.js";

export class ItemCard extends Card {
  #entry;
  #offered;
  #forms = new Map();
  #messages = new Messages();
  #refusal = h("div");

  static idOf = ({ task, item }) => `${task} ${item.id}`;

  /** `inTask`: the page around it already says whose card this is. */
  constructor(dismiss, { inTask = false }) {
    super(dismiss);
    this.inTask = inTask;
    this.footer.append(this.#refusal);
  }

  update(entry) {
    if (same(entry, this.#entry)) return;
    this.#entry = entry;
    const { item, user, opened_at: openedAt } = entry;
    const { kind, tone, title, body } = describeItem(item, entry.others);
    this.node.ariaLabel = `${kind} in ${entry.task}`;
    fill(this.when, openedAt && ago(openedAt), item.expires_at && timeLeft(item.expires_at));
    fill(this.header, badge(kind, tone), h("h2", title), this.when);
    const whose = !this.inTask && origin(entry, { item: item.id }, entry.others ? "the oldest of them" : user && `for ${userName(user)}`);
    fill(this.body, whose, body, this.#messages.node);
    this.#offer(choicesFor(entry, (...answer) => this.#send(...answer)));
    this.#messages.show(entry);
  }

  async outcome() {
    const { task, item } = this.#entry;
    const decision = await get(taskPath(task, "items", item.id, "decision"));
    if (!decision) {
      const { state, reason } = await get(taskPath(task));
      return { said: [h("p", "No longer waiting. The task: ", stateBadge(state)), prose(reason)] };
    }
    const own = Boolean(decision.by) && isMe(decision.by);
    if (own) steadily(() => fill(this.#refusal));
    return { said: decisionOutcome(decision, item), own };
  }

  /** The buttons stay while they are the same, so that one which is being pressed is not swapped for another. */
  #offer({ choices, hint }) {
    const before = this.#offered;
    this.#offered = { choices, hint };
    if (same(before, this.#offered)) return;
    fill(this.buttons, choices.map((choice, index) => this.#button(choice, index)), hint && h("p.hint", hint));
    this.footer.hidden = !choices.length && !hint;
  }

  #button({ label, tone, symbol, disabled }, index) {
    const work = () => {
      const choice = this.#offered.choices[index];
      return choice.form ? this.#open(choice) : choice.send();
    };
    return button(label, () => attempt(this.buttons, work, this.#refusal), { tone, symbol, disabled });
  }

  async #open(choice) {
    if (!this.#forms.has(choice.label)) {
      const made = form({ ...(await choice.form()), cancel: () => this.#putAway(choice.label) });
      made.addEventListener("input", () => (made.dataset.touched = "yes"));
      this.#forms.set(choice.label, made);
    }
    if (this.closedAt !== null) return;
    const opened = this.#forms.get(choice.label);
    steadily(() => {
      this.buttons.hidden = true;
      opened.hidden = false;
      this.footer.append(opened);
    });
    // Never its button, which a second Enter would press.
    holdingMoved(() => (opened.querySelector(":is(input, textarea, select):not([readonly])") ?? opened).focus());
  }

  #putAway(label) {
    if (this.closedAt !== null) return;
    const hadFocus = this.node.contains(document.activeElement);
    steadily(() => {
      for (const each of this.#forms.values()) each.hidden = true;
      this.buttons.hidden = false;
    });
    const opener = [...this.buttons.children].find((each) => each.textContent === label);
    if (hadFocus) (opener ?? this.node).focus({ preventScroll: true });
  }

  /** `closes`: once the task has taken this answer, the item no longer waits. */
  async #send(signal, body, done, { closes = true } = {}) {
    if (this.closedAt !== null) return;
    const delivery = await sendAnswer(this.#entry, this.#messages, signal, body);
    const sent = [...this.#forms].find(([, each]) => !each.hidden);
    if (sent) delete sent[1].dataset.touched;
    if (delivery === "taken" && closes) return this.close({ said: notice("good", done), own: true });
    this.#putAway();
    sent?.[1].remove();
    this.#forms.delete(sent?.[0]);
    this.buttons.querySelectorAll("button").forEach(hold);
    if (delivery === "queued") steadily(() => fill(this.#refusal, notice("warn", QUEUED)));
    else toast(done);
  }
}
