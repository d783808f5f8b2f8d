// The ledger: each attempt to send a write, and what became of it.

import { address } from "../core/api.js";
import { h } from "../core/dom.js";
import { cut, dateTime, words } from "../core/format.js";
import { here, link, taskLink } from "../core/router.js";
import { icon } from "../parts/icons.js";
import { paged } from "../parts/lists.js";
import { nothingFound, searchable } from "../parts/search.js";
import { empty } from "../parts/states.js";
import { taskName } from "../parts/tenants.js";
import { badge, byPath, code, glimpse, heading, table } from "../parts/values.js";

const OUTCOMES = {
  landed: ["Landed", "good"],
  accepted: ["Awaits its callback", "info"],
  refused: ["Refused", "neutral"],
  reported: ["Tool’s error", "warn"],
  unsent: ["Not sent", "neutral"],
  not_landed: ["Did not land", "neutral"],
  unknown: ["Unknown", "bad"],
};

const note = (...text) => h("p.faint.small", text);
const narrowing = (filter, content) =>
  h("a", { href: link("writes", { query: { ...here().query, ...filter } }), title: "Show only these" }, content);

function outcome({ outcome: name, result, attempt, undoes, undone_by: undo }) {
  const [label, tone] = OUTCOMES[name] ?? [words(name)];
  const settled = name === "unknown" && result === "ok";
  return [
    badge(label, settled || undo ? "neutral" : tone), " ", undo && h("a", { href: taskLink(undo) }, badge("Undone", "warn")),
    settled && note("Since found to have landed"),
    attempt > 1 && note(`Attempt ${attempt}`),
    undoes && note("Undoes a write"),
  ];
}

const COLUMNS = [
  ["Time", ({ at }) => h("time.faint", { datetime: at }, dateTime(at))],
  ["Task", ({ task, agent, user, attempt, idempotency_key: key }) => [
    h("a", { href: taskLink(task), "data-key": `${key} ${attempt}` }, taskName(task, null, 40)),
    h("p.faint.small.dotted", h("span", agent), user && h("bdi", `for ${cut(user, 40)}`)),
  ], "whose"],
  ["Write", (write) => [narrowing({ tool: write.tool }, code(write.tool)), glimpse(write.arguments, 400, byPath)], "lead"],
  ["Outcome", outcome],
  ["Approvers", ({ approvers }) => approvers.map((name) => h("p", narrowing({ approver: name }, h("bdi", name)))), "approvers"],
];

export function writesView(place) {
  const download = h("a.button", { download: "writes.csv" }, icon("download"), h("span", "Export CSV"));

  function list(query, signal) {
    download.href = address("/writes.csv", query);
    const none = () => Object.keys(query).length
      ? nothingFound("No write matches", "writes", query, "each write’s arguments, and in its task’s goal, id, user and matter")
      : empty("file", "No writes yet", "Each call that changes something is recorded here before it is sent.");
    const draw = (writes) => (writes.length ? table("Writes", COLUMNS, writes) : none());
    return paged(signal, { path: "/writes", query, every: 5, draw });
  }

  const { bar, results } = searchable(place, { hint: "Search by argument, task or user" }, list);
  return [heading("Writes", "Each attempt to send one, the newest first.", download), bar, results];
}
