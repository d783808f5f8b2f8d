import { h } from "../core/dom.js";
import { ago, cut, words } from "../core/format.js";
import { taskLink } from "../core/router.js";
import { agentChoice, filtered, paged } from "../parts/lists.js";
import { empty } from "../parts/states.js";
import { badge, code, glimpse, heading, table } from "../parts/values.js";

const TONES = { waiting: "warn", delivered: "good" };

const COLUMNS = [
  ["Event", ({ trigger, id, key, text }) => [
    h("p.dotted", h("strong", trigger), key && h("bdi", key), h("bdi.faint", cut(id, 60))),
    glimpse(text),
  ], "lead"],
  ["State", ({ state }) => badge(words(state), TONES[state])],
  ["Agent", ({ agent }) => agent],
  ["Task", ({ task }) => (task ? h("a", { href: taskLink(task) }, cut(task, 40)) : "–")],
  ["Received", (arrival) => ago(arrival.received_at), "figure"],
];

function draw(arrivals) {
  if (arrivals.length) return table("Events", COLUMNS, arrivals);
  return empty("bolt", "No events yet", "A webhook under ", code("triggers"), " in an agent’s file brings them.");
}

export function arrivalsView(place) {
  const list = (query, signal) => paged(signal, { path: "/arrivals", query, every: 5, draw });
  const { bar, results } = filtered(place, agentChoice(place.query), list);
  return [heading("Events", "What webhooks have brought, and which task got it.", bar), results];
}
