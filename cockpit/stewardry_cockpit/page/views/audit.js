// The audit log: who allowed and did what, and how far its checkpoints reach.

import { address, get } from "../core/api.js";
import { h } from "../core/dom.js";
import { ago, clock, cut, date, words } from "../core/format.js";
import { here, link, taskLink } from "../core/router.js";
import { isAdmin, session } from "../core/session.js";
import { icon } from "../parts/icons.js";
import { choice, paged } from "../parts/lists.js";
import { nothingFound, searchable } from "../parts/search.js";
import { empty, live, notice } from "../parts/states.js";
import { badge, code, glimpse, heading, table } from "../parts/values.js";

const OVERDUE_MS = 5 * 60_000;
const OF_ACCESS = `token_created token_changed token_revoked signed_in signed_out account_linked account_unlinked
  credential_set credential_deleted credential_reencrypted consent_given consent_revoked consent_lapsed`.split(/\s+/);
const OTHERS = `voted approved edited rejected expired withdrawn resolved called_back granted paused resumed handover_closed
  finished cancelled undo_started upgraded write_claimed write_settled halted halt_lifted budget_set deployed pruned erased
  task_pruned task_deleted details_erased tampering_found damage_accepted`.split(/\s+/);
const SIGN_INS = { token: "Token", oidc: "Single sign-on", database: "A role of Postgres" };
const ALARMING = ["tampering_found", "damage_accepted", "unreadable"];

const note = (...text) => h("p.faint.small", text);
const narrowing = (filter, content) =>
  h("a", { href: link("audit", { query: { ...here().query, ...filter } }), title: "Show only these" }, content);
const person = (name) => narrowing({ q: name }, h("bdi", cut(name, 60)));
const isGiven = (value) => value !== null && JSON.stringify(value).length > 2;

function what({ action, tool, outcome, problem, about, erased, backfilled }) {
  const { item, votes, daily_limits: limits, ...rest } = about;
  const told = Object.entries({ ...rest, ...limits }).filter(([, value]) => typeof value === "number" || isGiven(value));
  const { arguments: given = {}, ...others } = Object.fromEntries(told);
  return [
    h("p",
      ALARMING.includes(action) ? badge(words(action), "bad") : h("strong", words(action)), " ", tool && code(tool), " ",
      outcome && !["approved", "resumed", action].includes(outcome) && badge(words(outcome), outcome === "unknown" ? "bad" : "neutral")),
    glimpse(given),
    glimpse(others),
    problem && h("p", problem),
    erased.includes("detail") && note("Its details were erased."),
    backfilled && note("From before the log began."),
  ];
}

function who({ via, who: actor, erased }) {
  if (via === "runtime") return h("span.faint", "Stewardry");
  const maker = actor?.token_made_by;
  return [
    h("p", actor ? person(actor.name) : h("span.faint", erased.includes("who") ? "Erased" : "Nobody named"), " ",
      via === "claimed" && badge("Only claimed", "warn")),
    via !== "claimed" && note(SIGN_INS[via] ?? words(via), actor?.token && [" ", h("span.mono", actor.token)]),
    maker && note("Made by ", person(maker.name)),
  ];
}

function where({ task, agent, tenant, user }) {
  const names = [!session.me.tenant && tenant, agent === "*" ? "All agents" : agent, user && `for ${cut(user, 40)}`];
  return names.some(Boolean) && [
    task && h("a", { href: taskLink(task) }, h("bdi", cut(task, 40))),
    h("p.faint.small.dotted", names.filter(Boolean).map((name) => h("bdi", name))),
  ];
}

const COLUMNS = [
  ["Entry", ({ number, at }) => [h("span", String(number)), " ", at && note(h("time", { datetime: at }, date(at), ", ", clock(at)))], "numbered"],
  ["What", what, "lead"],
  ["Who", who, "actor"],
  ["Where", where, "whose scene"],
];

function lastVerification(verified) {
  const command = code("stewardry audit verify");
  if (!verified) return h("p", "A checkpoint does not show that the log is intact. Only ", command, " checks that.");
  return h("p", "When ", command, " last ran, ", ago(verified.at), verified.problems ? ", it failed." : ", it found nothing wrong.");
}

function drawCheckpoint({ entries, checkpoint, uncovered_since: since, verified }) {
  if (!entries && !verified?.problems) return null;
  const overdue = since && Date.now() - new Date(since) > OVERDUE_MS;
  const reach = checkpoint
    ? ["The last checkpoint was taken ", ago(checkpoint.at), `, and covers ${checkpoint.number} of ${entries} entries. `]
    : "No checkpoint has been taken yet. ";
  const signature = checkpoint?.key
    ? ["It is signed by the key ", h("code", { title: checkpoint.key }, cut(checkpoint.key, 12))]
    : checkpoint && ["It is not signed: set ", code("STEWARDRY_AUDIT_KEYS"), "."];
  const tone = overdue || verified?.problems ? "bad" : checkpoint?.key ? "good" : "warn";
  return notice(tone, reach, signature, lastVerification(verified),
    overdue && h("p", "The next is overdue: run ", code("stewardry audit verify"), "."));
}

export function auditView(place) {
  const actions = [...OTHERS, ...(isAdmin() ? OF_ACCESS : [])].sort().map((action) => [action, words(action)]);
  const task = { type: "search", name: "task", value: place.query.task, placeholder: "Task’s id", "aria-label": "Task" };
  const controls = [choice("action", "Action", [["", "All actions"], ...actions], place.query), h("input", task)];
  const download = h("a.button", { href: address("/audit/export"), download: "audit.jsonl", hidden: true },
    icon("download"), h("span", "Export"));
  const status = live(place.signal, {
    every: 5,
    load: () => get("/audit/status"),
    draw(found) {
      download.hidden = !(isAdmin() && found.checkpoint);
      return drawCheckpoint(found);
    },
  });

  function list(chosen, signal) {
    const { q, ...query } = chosen;
    const none = () => Object.keys(chosen).length
      ? nothingFound("No entry matches", "audit", chosen, "the whole name of whoever acted, or made their token")
      : empty("shield", "No entries yet", "Votes, writes, halts and tokens are recorded here.");
    const draw = (entries) => (entries.length ? table("Audit log", COLUMNS, entries) : none());
    return paged(signal, { path: "/audit", query: { ...query, ...(q && { by: q }) }, every: 5, draw });
  }

  const { bar, results } = searchable(place, { hint: "Person’s name", controls, ofCalls: false }, list);
  return [heading("Audit log", "Who allowed and did what, the newest first.", download), status.node, bar, results];
}
