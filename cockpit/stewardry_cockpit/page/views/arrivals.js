import { h } from "../core/dom.js";
import { ago, cut, words } from "../core/format.js";
import { taskLink } from "../core/router.js";
import { paged } from "../parts/lists.js";
import { nothingFound, searchable } from "../parts/search.js";
import { empty } from "../parts/states.js";
import { taskName } from "../parts/tenants.js";
import { badge, code, glimpse, heading, table } from "../parts/values.js";

const TONES = { waiting: "warn", delivered: "good" };

const COLUMNS = [
  ["Event", ({ number, trigger, id, key, text }) => [
    h("p.dotted", { "data-key": number }, h("strong", trigger), key && h("bdi", key)),
    glimpse(text),
    h("p.faint.small", h("bdi", cut(id, 60))),
  ], "lead"],
  ["State", ({ state }) => badge(words(state), TONES[state])],
  ["Agent", ({ agent }) => agent],
  ["Task", ({ task }) => (task ? h("a", { href: taskLink(task) }, taskName(task, null, 40)) : "–")],
  ["Received", (arrival) => ago(arrival.received_at), "figure"],
];

function list(query, signal) {
  const none = () => Object.keys(query).length
    ? nothingFound("No event matches", "events", query, "each event’s text, id, key and trigger")
    : empty("bolt", "No events yet", "A webhook under ", code("triggers"), " in an agent’s file brings them.");
  const draw = (arrivals) => (arrivals.length ? table("Events", COLUMNS, arrivals) : none());
  return paged(signal, { path: "/arrivals", query, every: 5, draw });
}

export function arrivalsView(place) {
  const { bar, results } = searchable(place, { hint: "Search by key, id or text", ofCalls: false }, list);
  return [heading("Events", "What webhooks have brought, and which task got it."), bar, results];
}
