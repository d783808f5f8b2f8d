import { Deck } from "../cards/deck.js";
import { ItemCard } from "../cards/item-card.js";
import { CompactCard } from "../cards/lines.js";
import { h } from "../core/dom.js";
import { choice, paged } from "../parts/lists.js";
import { nothingFound, searchable } from "../parts/search.js";
import { empty } from "../parts/states.js";
import { heading } from "../parts/values.js";

const KINDS = [
  ["", "All kinds"],
  ["approval", "Approvals"],
  ["question", "Questions"],
  ["consent", "Consents"],
  ["unknown_outcome", "Unknown outcomes"],
  ["handover", "Handovers"],
];
const KEYS = [["J", "next"], ["K", "previous"], ["A", "approve"], ["E", "edit"], ["R", "reject"], ["/", "search"]];

/** The layout that was last chosen here. Given one, it stores that. */
function usualLayout(chosen) {
  try {
    if (chosen !== undefined) localStorage.setItem("layout", chosen);
    return localStorage.getItem("layout");
  } catch {
    return null; // Without storage, only the address has it.
  }
}

function compactSwitch({ layout = usualLayout() }) {
  const onchange = ({ target }) => usualLayout(target.checked ? target.value : "");
  const box = h("input", { type: "checkbox", name: "layout", value: "compact", checked: layout === "compact", onchange });
  return h("label.switch", box, "Compact");
}

function cards({ layout, ...query }, signal) {
  const whenEmpty = Object.keys(query).length
    ? nothingFound("Nothing like that is waiting", "inbox", query, "each task’s goal, id, user and matter, and in its writes")
    : empty("check", "Nothing is waiting for you", "Approvals, questions and handovers appear here as they come.");
  const deck = new Deck(layout ? CompactCard : ItemCard, signal, { whenEmpty });
  return paged(signal, { path: "/inbox", query, every: 3, draw: (entries) => deck.show(entries) });
}

export function inboxView(place) {
  const controls = [choice("kind", "Kind", KINDS, place.query), compactSwitch(place.query)];
  const { bar, results } = searchable(place, { hint: "Search by order, goal, user or id", controls }, cards);
  const keys = h("p.keys.faint.small", KEYS.map(([key, does]) => h("span", h("kbd", key), ` ${does}`)));
  return [heading("Inbox", "What waits for a person, the oldest first.", keys), bar, results];
}
