// What each type of event says. `routine` ones are shown only on request.

import { describeItem } from "../cards/items.js";
import { describeDecision, voter } from "../cards/outcomes.js";
import { h } from "../core/dom.js";
import { cut, dateTime, number, plural, words } from "../core/format.js";
import { asText } from "../core/json.js";
import { taskLink } from "../core/router.js";
import { attachmentList } from "../parts/attachments.js";
import { openDialog } from "../parts/dialogs.js";
import { button } from "../parts/forms.js";
import { markdown } from "../parts/markdown.js";
import { badge, code, describeState, facts, glimpse, prose, whole } from "../parts/values.js";
import { showAside, showResult, showValue } from "./inspectors.js";
import { by } from "./status.js";

const LONGEST_TEXT = 1200;
const LONGEST_VALUE = 280;
const VERDICTS = {
  allow: ["Allowed", "neutral"],
  confirm: ["Needs confirmation", "warn"],
  ask: ["Needs approval", "warn"],
  shadow: ["Shadow", "accent"],
  deny: ["Denied", "bad"],
  handover: ["Handed over", "bad"],
};
const RESENT = { key: " again, under its key", check: " again, on a check’s word", person: " again, on a person’s word" };
const OUTCOMES = { landed: "good", rejected: "bad", failed: "bad" };

const more = (label, onclick) => button(label, onclick, { tone: "link" });
const aside = (words) => words && h("div.faint", text(words));
const traceback = (e) => e.traceback && h("details", h("summary", "Traceback"), h("pre", e.traceback));

function text(all) {
  if (!all) return null;
  return [prose(cut(all, LONGEST_TEXT)), all.length > LONGEST_TEXT && more("Read all", () => showValue("Text", all))];
}

/** What the model or staff say to people, which is Markdown. */
function answer(all) {
  if (!all) return null;
  const readAll = () => openDialog("Text", markdown(all), "wide");
  return [markdown(cut(all, LONGEST_TEXT)), all.length > LONGEST_TEXT && more("Read all", readAll)];
}

function value(all, title = "Value") {
  if (all == null) return null;
  const long = asText(all).length > LONGEST_VALUE;
  return [glimpse(all, LONGEST_VALUE), long && more("Show all", () => showValue(title, all))];
}

function judged(event, lead) {
  const { action, rule, hint } = event.verdict;
  const [label, tone] = VERDICTS[action] ?? [words(action), "neutral"];
  return {
    symbol: "tool",
    tone,
    title: [lead, code(event.tool), " ", h(`span.badge.${tone}`, { title: rule }, label)],
    body: [
      // It is marked from here, so none of it is cut.
      action === "shadow" && event.arguments ? h("div.arguments", whole(event.arguments)) : value(event.arguments, "Arguments"),
      text(event.thought),
      action !== "allow" && [aside(rule), aside(hint)],
    ],
  };
}

function observed(event, task) {
  const { status, code: why, message, data, cached } = event.result;
  const [symbol, tone, verb] = {
    ok: ["check", "good", cached ? "returned, from the cache" : "returned"],
    error: ["cross", "bad", "failed"],
    pending: ["clock", "neutral", "is pending"],
  }[status] ?? ["cross", "neutral", "was not run"];
  return {
    symbol,
    tone,
    title: [code(event.tool), ` ${verb} `, why && [badge(words(why), tone), " "],
      status !== "pending" && more("Full result", () => showResult(task, event))],
    body: [text(message), data !== null && glimpse(data, LONGEST_VALUE), attachmentList(task, event.result.attachments),
      event.sealed && aside(`Sealed from the model: ${event.sealed.join(", ")}.`)],
  };
}

function asked({ item }) {
  const { kind, tone, title } = describeItem(item);
  const subtask = item.kind === "subtask" && h("p", h("a", { href: taskLink(item.task) }, item.task));
  const said = item.kind === "approval" ? item.impact : (item.text ?? item.reason ?? item.goal ?? item.note);
  const shown = item.kind === "question" && !item.call ? answer(said) : text(said);
  return { symbol: "clock", tone, title: [`${kind}: `, title], body: [subtask, shown] };
}

/** The timeline adds `item`. */
function decided({ decision, item }) {
  const { note, arguments: edited, result } = decision;
  const { label, tone, who } = describeDecision(decision, item);
  return {
    symbol: who ? "person" : "dot",
    tone,
    title: [label, by(who), edited && ", with these arguments"],
    body: [value(edited, "Arguments"), value(result, "Result"), text(note)],
  };
}

function stateUpdated({ phase, plan, done, facts: cited, notes, failed, forget, tools }) {
  const lines = (entries) => entries?.length > 0 && entries.map(text);
  return {
    symbol: "list",
    title: plan ? "Made a plan" : "Updated its working state",
    body: facts(
      ["Phase", phase],
      ["Plan", lines(plan?.map((step, index) => `${index + 1}. ${step}`))],
      ["Steps done", done.join(", ")],
      ["Facts", lines(cited.map((fact) => `${fact.name} = ${asText(fact.value)}`))],
      ["Notes", lines(notes)],
      ["Failed", lines(failed)],
      ["Forgot", lines(forget)],
      ["Tools", tools.join(", ")]),
  };
}

const memories = (title) => ({ memories: found, error }) => ({
  symbol: "search",
  title: found.length ? title : `${title} nothing`,
  body: [aside(error && `By words alone. ${error}`), found.map((m) => text(`${m.kind} from ${m.source}: ${m.text}`))],
  routine: !found.length && !error,
});

const warning = (title, said, tone = "warn") => ({ symbol: "alert", tone, title, body: text(said) });
const check = (held, title, said) => ({ symbol: "shield", tone: held ? "good" : "bad", title, body: text(said) });
const human = (title, said, tone = "info", symbol = "person") => ({ symbol, tone, title, body: text(said) });

const TYPES = {
  state({ state, reason }) {
    const [title, tone] = describeState(state);
    const symbol = { completed: "check", failed: "cross", cancelled: "cross" }[state];
    return { symbol, tone, title, body: aside(reason), routine: !symbol };
  },
  planned: (e) => ({
    symbol: "spark",
    tone: "accent",
    title: e.model,
    body: [...new Set([e.thought, e.text, e.reply])].map(answer),
  }),
  model_failed: (e) => warning(`${e.model} failed`, e.error, "bad"),
  charged: (e) => warning(`Charged for ${e.model}`, e.why),
  call: (e) => judged(e, "Calls "),
  verdict: (e) => judged(e, "A new verdict on "),
  prechecked: (e) => check(e.held, [code(e.check), e.held ? " held" : " did not hold", " before ", code(e.tool)], e.detail),
  fact: (e) => ({
    tone: e.error ? "warn" : "neutral",
    title: ["Fact ", code(e.key === null ? e.name : `${e.name}[${e.key}]`), e.error && " is not known"],
    body: e.error ? text(e.error) : value(e.value),
  }),
  tainted: (e) => warning([code(e.tool), " brought untrusted text"], "From here on, writes and sends ask a person, unless they were intended."),
  filtered: (e) => warning(`A filter matched: ${e.action}`, e.rule),
  state_updated: stateUpdated,
  compacted: (e) => ({
    title: `The prompt was shrunk to about ${number(e.prompt_tokens)} tokens`,
    body: e.archived > 0 && aside(`Steps 1 to ${e.archived} are archived.`),
  }),
  consulted: (e, task) => ({
    symbol: "spark",
    title: [`Asked ${e.model} for ${e.id} `, more("Prompt", () => showAside(task, e.id))],
    body: text(e.text),
  }),
  reflected(e) {
    const [no, yes] = e.on === "goal" ? ["The goal is not met", "The goal is met"] : ["No progress", "Progress"];
    return check(e.met, e.met ? yes : no, e.why);
  },
  embedded: (e) => ({ title: `${e.model} embedded ${plural(e.texts, "text")}`, routine: true }),
  recalled: memories("Recalled"),
  remembered: memories("Learnt"),
  alert: (e) => warning(`Alert: ${e.about}`, e.text, "bad"),
  write_claimed: (e) => ({
    title: ["Sending ", code(e.tool), RESENT[e.basis]],
    body: [value(e.arguments, "Arguments"), aside(`Idempotency key ${e.idempotency_key}`)],
    routine: e.basis === "first",
  }),
  write_settled: (e) => ({
    tone: OUTCOMES[e.outcome] ?? "warn",
    title: ["The outcome of ", code(e.tool), `: ${e.outcome}`],
    body: [text(e.detail), traceback(e)],
    routine: e.outcome === "landed",
  }),
  write_checked(e) {
    const answer = e.landed === null ? "no answer" : `it ${e.landed ? "landed" : "did not land"}`;
    return check(e.landed, [code(e.check), " about ", code(e.tool), `: ${answer}`], e.detail);
  },
  tool_failed: (e) => ({
    ...warning(["An attempt at ", code(e.tool), " failed"], null, "bad"),
    body: [text(e.error), traceback(e)],
  }),
  result: observed,
  asked,
  voted: ({ vote, awaits }) => ({
    ...human([vote.confirms ? "Confirmed" : "A vote", by(voter(vote))], null, "good"),
    body: [text(vote.note), aside(`It awaits ${awaits}.`)],
  }),
  reminded: (e) => ({ symbol: "clock", title: "A reminder was sent", body: aside(`It awaits ${e.awaits}.`) }),
  escalated: (e) => warning("Escalated", `It awaits ${e.awaits}.`),
  granted: (e) => human([code(e.tool), " is granted", by(e.by), ` until ${dateTime(e.until)}`], e.note),
  decided,
  message: (e, task) => ({
    ...human(["Message", e.by && [" from ", h("bdi", e.by)]], null, "info", "message"),
    body: [text(e.text), attachmentList(task, e.attachments)],
  }),
  goal_attachments: (e, task) => ({
    ...human("Attached to the goal", null, "info", "file"),
    body: attachmentList(task, e.attachments),
  }),
  replied: (e) => ({ ...human(["Reply to the user", by(e.by)], null, "info", "message"), body: answer(e.text) }),
  triggered: (e) => human(["Event from ", code(e.trigger), e.key && ` about ${e.key}`], e.text, "info", "bolt"),
  marked: (e) => human([code(e.tool), ` marked ${e.right ? "right" : "wrong"}`, by(e.by)], e.note),
  rated: (e) => human([`Rated ${e.good ? "good" : "bad"}`, by(e.by)], e.correction, "info", e.good ? "up" : "down"),
  requested: (e) => human([`${words(e.action)} requested`, by(e.by)], e.note),
  upgraded: (e) => human(["Upgraded from ", code(e.before), " to ", code(e.version)], null, "info", "spark"),
  refused: (e) => warning(["Refused: ", code(e.signal)], e.reason, "bad"),
  unreadable: (e) => ({ title: "An event from a later release", body: value(e.body, "Event") }),
};

export function describeEvent(event, task) {
  return TYPES[event.type]?.(event, task) ?? { title: words(event.type), body: value(event, "Event") };
}
