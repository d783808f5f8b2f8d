// The search and the filters that the inbox, tasks, writes and events share.

import { h } from "../core/dom.js";
import { onKey } from "../core/keys.js";
import { link } from "../core/router.js";
import { field } from "./forms.js";
import { agentChoice, filtered } from "./lists.js";
import { empty, notice } from "./states.js";
import { tenantChoice } from "./tenants.js";

const DATES = [["since", "From", { type: "date", max: "9999-12-31" }], ["until", "To", { type: "date", max: "9999-12-31" }]];
const NAME = { type: "search", autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
const CALLS = [
  ["tool", "Tool", { ...NAME, placeholder: "Its whole name" }],
  ["approver", "Approver", { ...NAME, placeholder: "Their whole name" }],
];

/** When a day begins here, or the day after it. The API would take a bare day to be in UTC. */
function midnight(day, later = 0) {
  const moment = new Date(`${day}T00:00`);
  moment.setDate(moment.getDate() + later);
  return moment.toJSON();
}

const inLocalTime = ({ since, until, ...rest }) =>
  ({ ...rest, ...(since && { since: midnight(since) }), ...(until && { until: midnight(until, 1) }) });

/** As `filtered`, with the list's own `controls` among the shared ones. `ofCalls`: its rows have tools and approvers. */
export function searchable(place, { hint, controls, ofCalls = true }, show) {
  const { query, signal } = place;
  const box = h("input", { ...NAME, name: "q", value: query.q, maxlength: 1000, placeholder: hint, "aria-label": "Search" });
  const more = ofCalls ? [...DATES, ...CALLS] : DATES;
  const fields = more.map(([name, label, attributes]) => field(label, h("input", { name, value: query[name], ...attributes })));
  const folded = h("details.more", { open: more.some(([name]) => query[name]) },
    h("summary", ofCalls ? "Date, tool and approver" : "Date"), h("div", fields));
  onKey((event) => {
    if (event.key !== "/") return;
    event.preventDefault();
    box.focus();
    box.select();
  }, signal);
  const results = (chosen, shown) => new Date(chosen.since) > new Date(chosen.until)
    ? notice("warn", "“From” is later than “To”, so nothing can match.")
    : show(inLocalTime(chosen), shown);
  return filtered(place, [box, tenantChoice(query), agentChoice(query), controls, folded], results);
}

/** Says how each part of `query` narrows the list. */
export function nothingFound(title, view, { q, tool, approver, since, until, ...chosen }, lookedIn) {
  const reasons = [
    q && `The search looks in ${lookedIn}.`,
    tool && `“${tool}” must be the tool’s whole name.`,
    approver && `“${approver}” must be the approver’s whole name, as their votes show it, such as ana@example.com.`,
    (since || until) && "Only the chosen days are shown.",
    Object.keys(chosen).length > 0 && `The list is filtered by ${Object.keys(chosen).join(" and ")}.`,
  ];
  return empty("search", title, reasons.filter(Boolean).join(" "), " ", h("a", { href: link(view) }, "Clear the filters"));
}
