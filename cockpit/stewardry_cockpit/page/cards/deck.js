// A list of cards that follows the server. New ones go at the end, and a closed one leaves only when that is safe.

import { h } from "../core/dom.js";
import { onScreen, steadily } from "../core/steady.js";

const SWEEP_MS = 500;
// How long a closed card stays at the least: one's own answer is known, and a colleague's has yet to be read.
const OWN_STAYS_MS = 2000;
const STAYS_MS = 60_000;
// How long after a touch, a key or a scroll the page is at rest, and the person has gone.
const AT_REST_MS = 2000;
const GONE_MS = 5 * 60_000;

let touchedAt = performance.now();
for (const type of ["pointerdown", "keydown", "scroll", "visibilitychange"]) {
  document.addEventListener(type, () => (touchedAt = performance.now()), { passive: true });
}

export class Deck {
  node = h("div.deck.stack");
  #cards = new Map();
  #listed = new Set();

  /** `kind` is a class of `Card`, with a static `idOf(entry)`. Each card is given the other options. */
  constructor(kind, signal, { whenEmpty = null, ...options } = {}) {
    Object.assign(this, { kind, whenEmpty, options });
    const sweeping = setInterval(() => this.#sweep(), SWEEP_MS);
    signal.addEventListener("abort", () => clearInterval(sweeping));
  }

  show(entries) {
    const listed = new Map(entries.map((entry) => [this.kind.idOf(entry), entry]));
    for (const [id, entry] of listed) {
      if (!this.#listed.has(id)) this.#add(id);
      const card = this.#cards.get(id);
      if (card?.closedAt === null) card.update(entry);
    }
    for (const [id, card] of this.#cards) if (!listed.has(id)) card.leave();
    this.#listed = new Set(listed.keys());
    if (listed.size) this.whenEmpty?.remove();
    else if (this.whenEmpty) this.node.append(this.whenEmpty);
    return this.node;
  }

  /** Returns whether there is such a card. */
  highlight(id) {
    const node = this.#cards.get(id)?.node;
    node?.classList.add("wanted");
    node?.focus();
    return Boolean(node);
  }

  /** One that had left the list and is back takes its old place. */
  #add(id) {
    const card = new this.kind(() => this.#remove(id), this.options);
    card.node.dataset.key = id;
    if (this.#cards.has(id)) this.#cards.get(id).node.replaceWith(card.node);
    else this.node.append(card.node);
    this.#cards.set(id, card);
  }

  #sweep() {
    const now = performance.now();
    if (document.hidden || now - touchedAt < AT_REST_MS) return;
    let [waits, attended] = [false, false];
    for (const [id, card] of [...this.#cards].reverse()) {
      attended ||= card.node.matches(":hover, :focus-within");
      waits ||= card.closedAt === null;
      if (card.closedAt === null || card.hasDraft || now - card.closedAt < (card.own ? OWN_STAYS_MS : STAYS_MS)) continue;
      // On screen, a card that waits below it would take its place.
      if (!waits || !onScreen(card.node) || (!attended && now - touchedAt > GONE_MS)) this.#remove(id);
    }
  }

  #remove(id) {
    const { node } = this.#cards.get(id);
    const next = [node.nextElementSibling, node.previousElementSibling].find((each) => each?.matches(".card"));
    this.#cards.delete(id);
    steadily(() => {
      if (node.contains(document.activeElement)) (next ?? node.closest("main")).focus({ preventScroll: true });
      node.remove();
    });
  }
}
