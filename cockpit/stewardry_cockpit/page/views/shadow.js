// Calls that were made in shadow, to be marked; and how far the marks have taken each tool.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { cut, number, percent, words } from "../core/format.js";
import { taskLink } from "../core/router.js";
import { agentChoice, filtered } from "../parts/lists.js";
import { empty, live } from "../parts/states.js";
import { badge, code, heading, table, whole } from "../parts/values.js";
import { markButtons } from "../task/controls.js";

const SHOWN = 50;

const COLUMNS = [
  ["Tool", ({ tool, agent }) => [code(tool), h("span.faint", ` of ${agent}`)], "lead"],
  ["Mode", ({ mode, promote_to: next }) => [mode ? words(mode) : "Removed", " ", next && badge(`Ready for ${next}`, "good")]],
  ["Agreed", ({ agreed, judged }) => `${number(agreed)} of ${number(judged)}`, "figure"],
  ["Lower bound", (tool) => percent(tool.lower_bound), "figure"],
  ["Unmarked", (tool) => number(tool.unmarked), "figure"],
];

function proposal(call) {
  const buttons = markButtons(call.task, call);
  return h("article.card", { "aria-label": `Proposal in ${call.task}` },
    h("header", badge("Shadow", "accent"), h("h2", code(call.tool))),
    h("div.stack",
      h("div.origin", h("a", { href: taskLink(call.task), dir: "auto" }, cut(call.goal, 200)),
        h("p.faint.dotted", h("span", call.agent), h("span", `step ${call.step}`), h("bdi", call.task))),
      h("div.arguments", whole(call.arguments))),
    buttons && h("footer", buttons));
}

function draw([agreement, proposals]) {
  return [
    agreement.length > 0 && [
      h("div", h("h2", "Agreement over 30 days"),
        h("p.faint", "By marks and approvals. A tool is ready for more once its lower bound is over 95%.")),
      table("Agreement", COLUMNS, agreement),
      h("h2", proposals.length === SHOWN ? `The oldest ${SHOWN} to be marked` : "To be marked"),
    ],
    proposals.length
      ? h("div.stack.arriving", proposals.map(proposal))
      : empty("eye", "Nothing to mark", "With ", code("mode: shadow"), " an agent’s writes are recorded, and not sent."),
  ];
}

export function shadowView(place) {
  const { bar, results } = filtered(place, agentChoice(place.query), (query, signal) => {
    const load = () => Promise.all([get("/agreement", query), get("/proposals", { ...query, limit: SHOWN })]);
    // Seldom, so that a card does not move while it is read. A mark refreshes it at once.
    return live(signal, { every: 30, load, draw }).node;
  });
  return [heading("Shadow", "Writes that were proposed and not sent. Would each have been right?", bar), results];
}
