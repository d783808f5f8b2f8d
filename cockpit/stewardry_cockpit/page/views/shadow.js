// Calls that were made in shadow, to be marked; and how far the marks have taken each tool.

import { Deck } from "../cards/deck.js";
import { ProposalCard } from "../cards/proposal-card.js";
import { get } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { number, percent, plural, words } from "../core/format.js";
import { agentChoice, filtered } from "../parts/lists.js";
import { empty, live } from "../parts/states.js";
import { tenantChoice } from "../parts/tenants.js";
import { badge, code, heading, table } from "../parts/values.js";

const SHOWN = 50;

const stillNeeded = ({ mode, missing }) =>
  (missing ? plural(missing, mode === "guarded" ? "more approval" : "more right mark") : "–");

const COLUMNS = [
  ["Tool", ({ tool, agent }) => [code(tool), h("span.faint", ` of ${agent}`)], "lead"],
  ["Mode", ({ mode, promote_to: next }) => [mode ? words(mode) : "Removed", " ", next && badge(`Ready for ${next}`, "good")]],
  ["Agreed", ({ agreed, judged }) => `${number(agreed)} of ${number(judged)}`, "figure"],
  ["Lower bound", (tool) => percent(tool.lower_bound), "figure"],
  ["Needs", stillNeeded, "figure"],
  ["Unmarked", (tool) => number(tool.unmarked), "figure"],
];

function summary(agreement, proposals) {
  const unmarked = agreement.reduce((sum, tool) => sum + tool.unmarked, 0);
  return agreement.length > 0 && [
    h("div", h("h2", "Agreement over 30 days"),
      h("p.faint", "By marks and approvals. A tool is ready for more once its lower bound is over 95%.")),
    table("Agreement", COLUMNS, agreement),
    h("div", h("h2", proposals.length === SHOWN ? `The oldest ${SHOWN} to be marked` : "To be marked"),
      unmarked > 0 && h("p.faint", `${plural(unmarked, "mark")} missing from the last 30 days.`)),
  ];
}

function cards(query, signal) {
  const whenEmpty =
    empty("eye", "Nothing to mark", "With ", code("mode: shadow"), " an agent’s writes are recorded, and not sent.");
  const deck = new Deck(ProposalCard, signal, { whenEmpty });
  const top = h("div.stack");
  const page = h("div.stack", top, deck.node);
  const load = () => Promise.all([get("/agreement", query), get("/proposals", { ...query, limit: SHOWN })]);
  function draw([agreement, proposals]) {
    fill(top, summary(agreement, proposals));
    deck.show(proposals);
    return page;
  }
  return live(signal, { every: 10, load, draw }).node;
}

export function shadowView(place) {
  const { bar, results } = filtered(place, [tenantChoice(place.query), agentChoice(place.query)], cards);
  return [heading("Shadow", "Writes that were proposed and not sent. Would each have been right?", bar), results];
}
