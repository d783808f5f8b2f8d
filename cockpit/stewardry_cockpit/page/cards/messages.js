// The messages that a task has had since an item opened. No answer goes until there has been time to read them.

import { get, taskPath } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { plural } from "../core/format.js";
import { same } from "../core/json.js";
import { holdingMoved, isReadable, steadily } from "../core/steady.js";
import { Mistake, action } from "../parts/forms.js";
import { notice } from "../parts/states.js";
import { code, prose } from "../parts/values.js";

const READING_MS = 2500;
// An item keeps only this many characters of each of its last few messages.
const KEPT = 300;

const told = (lead, text) => notice("warn", h("strong", lead), prose(text));

function message({ by, trigger, text }) {
  if (trigger) return told(["Event from ", code(trigger)], text);
  return told(by ? ["Message from ", h("bdi", by)] : "Message", text);
}

export class Messages {
  node = h("div.stack.tight.messages", { tabindex: -1 });
  #entry;
  /** The first `count` of them, as the server gave them in full. */
  #fetched = { count: 0, messages: [] };
  #abridged = false;
  #reading = null;
  #mayBeUnseen = false;

  show(entry) {
    const [before, said] = [this.#entry, ({ item, events }) => [item.message_count, events]];
    this.#entry = entry;
    if (before && same(said(before), said(entry))) return;
    this.#draw();
    if (!before) return;
    this.#mayBeUnseen = true;
    this.#wait();
  }

  /** Throws a `Mistake` if one has only just come, or came where it could not be seen, and shows it. */
  ensureRead() {
    if (this.#mayBeUnseen && !isReadable(this.node)) this.#reveal("nearest");
    this.#mayBeUnseen = false;
    if (this.#reading) throw new Mistake("Nothing was sent: a message has just come. Read it, then answer again.");
  }

  /** Throws a `Mistake` if any was cut or left out, and shows them in full. */
  async ensureWhole() {
    if (!this.#abridged) return;
    await this.#showAll();
    throw new Mistake("Nothing was sent: the messages had not been shown in full. Read them, then answer again.");
  }

  /** The inbox adds `events`, the texts of recent webhooks, which an item from an earlier release does not count. */
  #draw() {
    const { item, events = [] } = this.#entry;
    const since = item.message_count - this.#fetched.count;
    const latest = since > 0 ? item.messages.slice(-since) : [];
    const shown = [...this.#fetched.messages, ...latest];
    const uncounted = events.filter((text) => !shown.some((each) => text.startsWith(each.text.slice(0, KEPT))));
    this.#abridged = since > latest.length || latest.some(({ text }) => text.length > KEPT);
    const showAll = action(`Show ${plural(item.message_count, "message")} in full`, () => this.#showAll());
    fill(this.node, uncounted.map((text) => told("Event", text)), shown.map(message), this.#abridged && h("div.row", showAll));
  }

  async #showAll() {
    const { task, item } = this.#entry;
    const messages = await get(taskPath(task, "items", item.id, "messages"));
    this.#fetched = { count: item.message_count, messages };
    steadily(() => this.#draw());
    this.node.focus({ preventScroll: true });
    this.#reveal(this.node.offsetHeight > innerHeight / 2 ? "start" : "nearest");
  }

  #reveal(block) {
    holdingMoved(() => this.node.scrollIntoView({ block }));
    this.#wait();
  }

  #wait() {
    clearTimeout(this.#reading);
    this.#mark(setTimeout(() => this.#mark(null), READING_MS));
  }

  #mark(timer) {
    this.#reading = timer;
    this.node.classList.toggle("fresh", Boolean(timer));
    const buttons = this.node.closest(".card, dialog").querySelectorAll(".answers button, form button:not([type])");
    for (const each of buttons) each.ariaDisabled = timer ? "true" : null;
  }
}
