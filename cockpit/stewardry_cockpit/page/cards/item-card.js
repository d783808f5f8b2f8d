// One pending item. What it says is redrawn as the item changes; a form that is open is left alone.

import { get, taskPath } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { discardDraft, discardDraftsUnder, loadDraft, saveDraft } from "../core/drafts.js";
import { ago, timeLeft } from "../core/format.js";
import { same } from "../core/json.js";
import { isMe } from "../core/session.js";
import { hold, holdingMoved, steadily } from "../core/steady.js";
import { Attachments } from "../parts/attachments.js";
import { attempt, button, form } from "../parts/forms.js";
import { notice, toast } from "../parts/states.js";
import { badge, userName } from "../parts/values.js";
import { approvedWrites, ownAnswers, queuedAnswers, sentReplies } from "./activity.js";
import { Card, origin } from "./card.js";
import { choicesFor } from "./choices.js";
import { describeItem } from "./items.js";
import { Messages } from "./messages.js";
import { decisionOutcome, movedOn } from "./outcomes.js";
import { QUEUED, sendAnswer } from "./sending.js";

const FOR_PEOPLE = ["approval", "question", "unknown_outcome", "handover"];
const ARRIVED = "Your answer did arrive.";

export class ItemCard extends Card {
  #entry;
  #offered;
  #forms = new Map();
  #attachments = new Attachments();
  #messages = new Messages();
  #refusal = h("div");
  /** While nobody knows whether an answer from here arrived: the `ownAnswers` from before it. */
  #unconfirmed = null;

  static idOf = ({ task, item }) => `${task} ${item.id}`;

  /** `inTask`: the page around it already says whose card this is. */
  constructor(dismiss, { inTask = false }) {
    super(dismiss);
    this.inTask = inTask;
    this.footer.append(this.#refusal);
  }

  update(entry) {
    if (same(entry, this.#entry)) return;
    const isNew = !this.#entry;
    this.#entry = entry;
    const { item, user, details, opened_at: openedAt } = entry;
    const { kind, tone, title, body } = describeItem(item, entry.others);
    this.node.ariaLabel = `${kind} in ${entry.task}`;
    fill(this.when, openedAt && ago(openedAt), item.expires_at && timeLeft(item.expires_at));
    fill(this.header, badge(kind, tone), h("h2", title), this.when);
    const whose = !this.inTask && origin(entry, { item: item.id }, entry.others ? "the oldest of them" : user && `for ${userName(user)}`);
    this.#attachments.show(entry.task, FOR_PEOPLE.includes(item.kind) ? entry.attachments : []);
    fill(this.body, whose, body, approvedWrites(details.approved), this.#attachments.node, sentReplies(details),
      this.#messages.node, queuedAnswers(details));
    this.#offer(choicesFor(entry, (...answer) => this.#send(...answer)));
    this.#messages.show(entry);
    if (isNew) this.#reopen();
    if (this.#unconfirmed !== null && ownAnswers(entry) > this.#unconfirmed) this.#sent(ARRIVED);
  }

  async outcome() {
    const { task, item } = this.#entry;
    const decision = await get(taskPath(task, "items", item.id, "decision"));
    const own = Boolean(decision?.by) && isMe(decision.by);
    const status = decision ? null : await get(taskPath(task));
    if (status?.pending.some(({ id }) => id === item.id)) return { said: h("p", "It still waits, but has left this list.") };
    const said = decision ? decisionOutcome(decision, item) : movedOn(status);
    if (own || this.#unconfirmed !== null) this.#clearErrors();
    discardDraftsUnder(this.#draftKey());
    return { said: [said, own && this.#unconfirmed !== null && h("p.hint", ARRIVED)], own };
  }

  /** An approval's id is a digest of its arguments, so a draft never meets others. With no label: the open form's. */
  #draftKey(label = "") {
    return `${ItemCard.idOf(this.#entry)} ${label}`;
  }

  #clearErrors() {
    steadily(() => this.footer.querySelectorAll(".notice.bad").forEach((each) => each.remove()));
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

  /** Opens the form in which something was being typed when this card was last on screen. */
  #reopen() {
    const label = loadDraft(this.#draftKey());
    const choice = this.#offered.choices.find((each) => each.label === label && !each.disabled);
    if (choice && loadDraft(this.#draftKey(label))) attempt(this.buttons, () => this.#open(choice, false), this.#refusal);
  }

  async #open({ label, form: describe }, focus = true) {
    if (!this.#forms.has(label)) {
      const made = form({ ...(await describe()), draft: this.#draftKey(label), cancel: () => this.#putAway(label) });
      this.#forms.set(label, made);
    }
    if (this.closedAt !== null) return;
    const opened = this.#forms.get(label);
    saveDraft(this.#draftKey(), label);
    steadily(() => {
      this.buttons.hidden = true;
      opened.hidden = false;
      this.footer.append(opened);
    });
    if (!focus) return;
    // Never its button, which a second Enter would press.
    holdingMoved(() => (opened.querySelector(":is(input, textarea, select):not([readonly])") ?? opened).focus());
  }

  #putAway(label) {
    if (this.closedAt !== null) return;
    discardDraft(this.#draftKey());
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
    const before = ownAnswers(this.#entry);
    let delivery;
    try {
      delivery = await sendAnswer(this.#entry, this.#messages, signal, body);
    } catch (error) {
      this.#unconfirmed = error.unconfirmed ? before : this.#unconfirmed;
      // The card may have learnt what became of it while the response was awaited.
      if (error.unconfirmed && this.closedAt !== null) return;
      if (error.unconfirmed && ownAnswers(this.#entry) > before) return this.#sent(ARRIVED);
      throw error;
    }
    if (delivery === "queued" || !closes) return this.#sent(delivery === "queued" ? QUEUED : done);
    discardDraftsUnder(this.#draftKey());
    this.close({ said: notice("good", done), own: true });
  }

  /** After an answer that leaves the card open. */
  #sent(said) {
    const [label, node] = [...this.#forms].find(([, each]) => !each.hidden) ?? [];
    this.#unconfirmed = null;
    this.#clearErrors();
    this.#putAway();
    discardDraft(this.#draftKey(label));
    node?.remove();
    this.#forms.delete(label);
    this.buttons.querySelectorAll("button").forEach(hold);
    toast(said);
  }
}
