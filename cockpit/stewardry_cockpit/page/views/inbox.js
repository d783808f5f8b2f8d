import { Deck } from "../cards/deck.js";
import { ItemCard } from "../cards/item-card.js";
import { agentChoice, choice, filtered, paged } from "../parts/lists.js";
import { empty } from "../parts/states.js";
import { heading } from "../parts/values.js";

const KINDS = [
  ["", "All kinds"],
  ["approval", "Approvals"],
  ["question", "Questions"],
  ["unknown_outcome", "Unknown outcomes"],
  ["handover", "Handovers"],
];

function cards(query, signal) {
  const whenEmpty = Object.keys(query).length
    ? empty("search", "Nothing like that is waiting", "Change the filters to see the rest of the inbox.")
    : empty("check", "Nothing is waiting for you", "Approvals, questions and handovers appear here as they come.");
  const deck = new Deck(ItemCard, signal, { whenEmpty });
  return paged(signal, { path: "/inbox", query, every: 3, draw: (entries) => deck.show(entries) });
}

export function inboxView(place) {
  const { bar, results } = filtered(place, [agentChoice(place.query), choice("kind", "Kind", KINDS, place.query)], cards);
  return [heading("Inbox", "What waits for a person, the oldest first.", bar), results];
}
