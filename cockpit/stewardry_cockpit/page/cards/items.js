// What each kind of item says. Arguments are never cut here.

import { h } from "../core/dom.js";
import { dateTime, money, number, plural, words } from "../core/format.js";
import { taskLink } from "../core/router.js";
import { markdown } from "../parts/markdown.js";
import { notice } from "../parts/states.js";
import { badge, code, facts, prose, whole } from "../parts/values.js";
import { differenceList } from "./differences.js";
import { signed, voter } from "./outcomes.js";

const awaitsUser = ({ needs, votes }) => needs.confirm && !votes.some((vote) => vote.confirms);

const argumentsOf = (item) => Object.keys(item.arguments).length > 0 && h("div.arguments", whole(item.arguments));

function defaultsOf({ defaults = {} }) {
  return Object.keys(defaults).length > 0 &&
    h("div.arguments.defaults", h("h3", "Not given, so the tool uses its defaults"), whole(defaults));
}

function originsOf({ origins = [] }) {
  const line = ({ argument, kind, words: said }) =>
    h("li", code(argument), " ", kind === "untrusted" && [badge("Untrusted", "bad"), " "], h("bdi", said));
  return origins.length > 0 && h("ul.origins", origins.map(line));
}

function edited({ arguments: now, edit: { by, note, before, voided } }) {
  return notice("warn", h("div.stack.tight",
    h("p", h("strong", "Edited by ", h("bdi", by)), note && [": ", h("bdi", note)]),
    differenceList(before, now),
    voided.length > 0 && h("p", "Votes that no longer count: ", h("bdi", voided.map(voter).join(", ")))));
}

function votes({ votes: cast }) {
  const line = (vote) => signed(vote.confirms ? "Confirmed" : "Approved", "good", voter(vote), vote.note);
  return cast.length > 0 && cast.map(line);
}

function overdue({ ballot, reminders }) {
  return [ballot.escalated.length && "Escalated", reminders && plural(reminders, "reminder")].filter(Boolean).join(", ");
}

const HOLDS = {
  stalled: "Stalled",
  halt: "Held by the emergency stop",
  daily_cost: "Held by the daily budget",
  parent: "Held by the pause of a task above it",
};

const amount = ({ cause }, budget) => (cause.endsWith("tokens") ? `${number(budget)} tokens` : money(budget));

const outlasted = ({ outage, reason }, others) => ({
  kind: "Outage",
  tone: "accent",
  title: others ? `${plural(others + 1, "task")} wait for ${outage}` : `Still waiting for ${outage}`,
  lead: prose(reason),
});

const KINDS = {
  approval: (item) => ({
    kind: awaitsUser(item.ballot) ? "Confirmation" : "Approval",
    tone: "warn",
    title: code(item.tool),
    lead: [item.edit && edited(item), argumentsOf(item), defaultsOf(item)],
    rows: [
      ["Came from", originsOf(item)],
      ["Impact", item.impact && h("strong", prose(item.impact))],
      [item.edit ? "Agent’s reason, before the edit" : "Agent’s reason", prose(item.reason)],
      ["Asked because", prose(item.rule)],
      ["Votes", votes(item.ballot)],
      ["Awaits", item.awaits],
      ["Overdue", overdue(item)],
    ],
  }),
  question: ({ call, text }) => ({
    tone: "info",
    title: call ? "A tool asks" : "The agent asks",
    lead: call ? prose(text) : markdown(text),
  }),
  consent: (item) => ({
    tone: "info",
    title: [h("bdi", item.user), " is asked to connect ", h("bdi", item.service)],
    rows: [["Scopes", item.scopes.join(" ")], ["Their link", code(item.link)]],
  }),
  unknown_outcome: (item) => ({
    kind: item.discrepancy ? "Discrepancy" : "Unknown outcome",
    tone: "bad",
    title: item.discrepancy ? ["Check what ", code(item.tool), " did"] : ["Did ", code(item.tool), " land?"],
    lead: argumentsOf(item),
    rows: [["What happened", prose(item.reason)], ["Idempotency key", code(item.idempotency_key)]],
  }),
  outage: (item) => ({
    tone: "info",
    title: `Waiting for ${item.subject}`,
    lead: prose(item.error),
    rows: [["Since", dateTime(item.since)], ["People are asked", `${dateTime(item.asks_at)}, if it lasts`]],
  }),
  handover: (item, others) => item.outage ? outlasted(item, others) : ({
    tone: "accent",
    title: HOLDS[item.stalled ? "stalled" : item.hold] ?? (item.limit ? "A limit is reached" : "The task needs a person"),
    lead: prose(item.reason),
    rows: [
      ["Budget", item.budget != null && amount(item, item.budget)],
      ["Its share", item.account && `${amount(item, item.account.budget)}. Other tasks that this share holds get no card.`],
    ],
  }),
  callback: (item) => ({
    title: [code(item.tool), item.poll ? " is at work" : " will call back"],
    rows: [["Note", prose(item.note)], ["Idempotency key", code(item.id)]],
  }),
  subtask: (item) => ({
    kind: "Sub-task",
    title: `${item.agent} is at work`,
    rows: [["Task", h("a", { href: taskLink(item.task) }, item.task)], ["Goal", prose(item.goal)]],
  }),
  sleep: (item) => ({ title: `Until ${dateTime(item.expires_at)}, or an event`, lead: prose(item.note) }),
};

/** `others`: how many more tasks the item stands for. */
export function describeItem(item, others = 0) {
  const unknown = () => ({ title: "The task waits", lead: whole(item) });
  const { kind = words(item.kind), tone, title, lead, rows = [] } = (KINDS[item.kind] ?? unknown)(item, others);
  return { kind, tone, title, body: [lead, facts(...rows)] };
}
