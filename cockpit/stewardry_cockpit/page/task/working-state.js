// The plan, and what else the task knows.

import { h } from "../core/dom.js";
import { icon } from "../parts/icons.js";
import { badge, code, glimpse, panel, prose } from "../parts/values.js";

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

export function stateParts(state) {
  const parts = [
    ["Phase", state.phase ? [state.phase] : [], code],
    ["Facts", Object.entries(state.facts), fact],
    ["Notes", state.notes, prose],
    ["Awaiting a person", Object.values(state.confirmations), attempt],
    ["Writes that landed", state.actions, attempt],
    ["Failed", state.failed, attempt],
    ["Tools found", state.tools, code],
    ["Recalled", state.recalled, ({ text }) => prose(text)],
  ].filter(([, entries]) => entries.length);
  if (!parts.length) return h("p.faint", "No facts, notes or writes so far.");
  return parts.map(([title, entries, show]) =>
    h("div.stack.tight", h("h3", title), entries.map((entry) => h("div", show(entry)))));
}

export const statePanel = (state) => panel("Working state", stateParts(state));
