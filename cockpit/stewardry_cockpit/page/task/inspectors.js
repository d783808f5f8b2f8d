// The dialogs that show all of something: a prompt, a result, the state after a step.

import { get, taskPath } from "../core/api.js";
import { h } from "../core/dom.js";
import { dateTime, words } from "../core/format.js";
import { pretty } from "../core/json.js";
import { attachmentList } from "../parts/attachments.js";
import { inspect, openDialog } from "../parts/dialogs.js";
import { facts, prose } from "../parts/values.js";
import { promptViewer } from "./prompt-viewer.js";
import { planPanel, stateParts } from "./working-state.js";

const block = (value) => h("pre", typeof value === "string" ? value : pretty(value));

export const showPrompt = (task, step) =>
  inspect(`Prompt of step ${step}`, () => get(taskPath(task, "steps", step, "prompt")).then(promptViewer));

export const showAside = (task, id) =>
  inspect(`Prompt of ${id}`, () => get(taskPath(task, "asides", id)).then(promptViewer));

export const showState = (task, step) =>
  inspect(`Working state after step ${step}`, async () => {
    const state = await get(taskPath(task, "state"), { step });
    return [planPanel(state), stateParts(state)];
  }, "narrow");

export const showValue = (title, value) => openDialog(title, block(value), "wide");

export const showResult = (task, { step, position, tool }) =>
  inspect(`Result of ${tool}`, async () => {
    const result = await get(taskPath(task, "steps", step, "calls", position), { contents: "false" });
    return [
      facts(
        ["Status", words(result.code ?? result.status) + (result.cached ? ", from the cache" : "")],
        ["Message", prose(result.message)],
        ["Suggestion", prose(result.suggestion)],
        ["Fetched", result.fetched_at && dateTime(result.fetched_at)],
        ["True as of", result.as_of && dateTime(result.as_of)],
        ["Attachments", attachmentList(task, result.attachments)]),
      result.data !== null && block(result.data),
    ];
  });
