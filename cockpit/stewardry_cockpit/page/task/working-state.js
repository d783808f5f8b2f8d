// The plan, and what else the task knows.

import { h } from "../core/dom.js";
import { icon } from "../parts/icons.js";
import { badge, code, glimpse, panel, prose } from "../parts/values.js";
import { isClosed, linkTo } from "./status.js";
import { undoneBy } from "./undo.js";

const WRITES_SHOWN = 20;

export function planPanel({ plan, replan }) {
  const step = ({ text, done }) =>
    h("li", { class: done && "done" }, h("span.tick", done && icon("check")), h("bdi", text),
      done && h("span.unspoken", " (done)"));
  return plan.length > 0 && panel("Plan", replan && h("p", badge("Out of date", "warn")), h("ol.plan", plan.map(step)));
}

function attempt(entry) {
  if (typeof entry === "string") return prose(entry);
  return [code(entry.tool), h("span.faint", ` step ${entry.step}`, entry.outcome && `, ${entry.outcome}`),
    glimpse(entry.arguments, Infinity)];
}

function fact([name, { value, by, tool }]) {
  return [code(name), h("span.faint", by === "rule" ? ` from ${tool ?? "a rule"}` : " says the model"),
    glimpse(value, Infinity)];
}

/** The ledger also knows of sub-tasks' writes, and of what has happened to a write since the task ended. */
function writeParts(task, writes) {
  const show = (write) =>
    [attempt(write), write.task !== task.id && h("p.faint", "in ", linkTo(write.task)), write.undo && h("p", undoneBy(write))];
  return Object.entries({
    approved: isClosed(task) ? "Approved, and never sent" : "Approved, and not yet sent",
    unknown: "Sent, with no known outcome",
    landed: "Writes that landed",
    undone: "Writes that were undone",
  }).map(([status, title]) => {
    const all = writes.filter((write) => write.status === status);
    const some = all.length > WRITES_SHOWN ? ` (${WRITES_SHOWN} of ${all.length})` : "";
    return [title + some, all.slice(-WRITES_SHOWN), show];
  });
}

export function stateParts(state, writes = [["Writes that landed", state.actions, attempt]]) {
  const parts = [
    ["Phase", state.phase ? [state.phase] : [], code],
    ["Facts", Object.entries(state.facts), fact],
    ["Notes", state.notes, prose],
    ["Awaiting a person", Object.values(state.confirmations), attempt],
    ...writes,
    ["Failed", state.failed, attempt],
    ["Tools found", state.tools, code],
    ["Recalled", state.recalled, ({ text }) => prose(text)],
  ].filter(([, entries]) => entries.length);
  if (!parts.length) return h("p.faint", "No facts, notes or writes so far.");
  return parts.map(([title, entries, show]) =>
    h("div.stack.tight", h("h3", title), entries.map((entry) => h("div", show(entry)))));
}

/** A fork or an import has no ledger. */
export const statePanel = (state, task, writes) =>
  panel("Working state", task.origin ? stateParts(state) : stateParts(state, writeParts(task, writes)));
