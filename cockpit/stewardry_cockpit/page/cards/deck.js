// A list of cards that follows the server without moving one under the pointer or losing what was typed.

import { h } from "../core/dom.js";
import { Card } from "./card.js";

// Longer than a double click, whose second half would otherwise land on the card that has moved up.
const SETTLING_MS = 500;

export class Deck {
  node = h("div.deck.stack", { onpointerleave: () => this.#settle() });
  #cards = new Map();
  #entries = new Map();
  #settling;

  /** `inTask`: the page around it already says whose cards these are. */
  constructor({ inTask = false, whenEmpty = null } = {}) {
    this.inTask = inTask;
    this.whenEmpty = whenEmpty;
  }

  show(entries) {
    this.#entries = new Map(entries.map((entry) => [entry.item.id, entry]));
    for (const [id, entry] of this.#entries) {
      if (this.#cards.has(id)) continue;
      const card = new Card(entry, { inTask: this.inTask, dismiss: () => this.#remove(id) });
      this.#cards.set(id, card);
      this.node.append(card.node);
    }
    this.#settle();
    return this.node;
  }

  /** Returns whether there is such a card. */
  highlight(id) {
    const node = this.#cards.get(id)?.node;
    node?.classList.add("wanted");
    node?.focus();
    return Boolean(node);
  }

  #settle() {
    const pointedAt = this.node.matches(":hover");
    for (const [id, card] of this.#cards) {
      const entry = this.#entries.get(id);
      if (entry) {
        if (!pointedAt || card.justAnswered || card.node.matches(":hover, .gone")) card.update(entry);
      } else if (card.justAnswered || !(pointedAt || card.hasDraft)) this.#remove(id);
      else card.markGone();
    }
    this.#showIfEmpty();
  }

  #remove(id) {
    const { node } = this.#cards.get(id);
    const next = node.nextElementSibling ?? node.previousElementSibling ?? this.node.closest("main");
    if (node.contains(document.activeElement)) next.focus({ preventScroll: true });
    node.remove();
    this.#cards.delete(id);
    this.#showIfEmpty();
    this.node.classList.add("settling");
    clearTimeout(this.#settling);
    this.#settling = setTimeout(() => this.node.classList.remove("settling"), SETTLING_MS);
  }

  #showIfEmpty() {
    if (this.#cards.size) this.whenEmpty?.remove();
    else if (this.whenEmpty) this.node.append(this.whenEmpty);
  }
}

addEventListener("keydown", ({ key, target, ctrlKey, metaKey, altKey }) => {
  if (ctrlKey || metaKey || altKey || !["j", "k"].includes(key) || target.closest("form, dialog")) return;
  const card = target.closest(".deck .card");
  const next = card ? card[key === "j" ? "nextElementSibling" : "previousElementSibling"] : document.querySelector(".deck .card");
  next?.focus();
});
