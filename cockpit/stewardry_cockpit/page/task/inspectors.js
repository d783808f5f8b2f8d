// The dialogs that show all of something: a prompt, a result, the state after a step.

import { get, taskPath } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { dateTime, plural, words } from "../core/format.js";
import { asText, pretty } from "../core/json.js";
import { inspect, openDialog } from "../parts/dialogs.js";
import { button } from "../parts/forms.js";
import { badge, code, facts, jsonBlock, prose } from "../parts/values.js";
import { planPanel, stateParts } from "./working-state.js";

const block = (value) => h("pre", typeof value === "string" ? value : pretty(value));

/** Both of OpenAI's formats: chat messages, and the items of a response. */
function message(said) {
  const parts = [said.content ?? said.output ?? []].flat().map((part) => block(part.text ?? part));
  const calls = said.tool_calls?.map((call) => call.function) ?? (said.type === "function_call" ? [said] : []);
  const role = said.role ?? said.type ?? "item";
  return h("div.stack.tight",
    h("p", badge(words(role), { user: "info", assistant: "accent" }[role])),
    parts,
    calls.map((call) => block(`${call.name} ${asText(call.arguments)}`)),
    !parts.length && !calls.length && jsonBlock(said));
}

function readable(request) {
  const tools = (request.tools ?? []).map((tool) => tool.function ?? tool);
  const instructions = request.instructions ? [{ role: "system", content: request.instructions }] : [];
  return [
    [...instructions, ...(request.messages ?? request.input ?? [])].map(message),
    tools.length > 0 && h("details", h("summary", `${plural(tools.length, "tool")} offered`),
      facts(...tools.map((tool) => [code(tool.name), prose(tool.description) || "No description"]))),
  ];
}

function requestViewer(request) {
  const content = h("div.stack");
  const views = Object.entries({ Messages: readable, "Raw JSON": jsonBlock }).map(([label, draw]) =>
    button(label, ({ currentTarget }) => {
      for (const view of views) view.ariaPressed = String(view === currentTarget);
      fill(content, draw(request));
    }));
  views[0].click();
  return [h("div.row.apart", h("div.row", views), code(request.model)), content];
}

export const showPrompt = (task, step) =>
  inspect(`Prompt of step ${step}`, () => get(taskPath(task, "steps", step, "prompt")).then(requestViewer));

export const showAside = (task, id) =>
  inspect(`Prompt of ${id}`, () => get(taskPath(task, "asides", id)).then(requestViewer));

export const showState = (task, step) =>
  inspect(`Working state after step ${step}`, async () => {
    const state = await get(taskPath(task, "state"), { step });
    return [planPanel(state), stateParts(state)];
  }, "narrow");

export const showValue = (title, value) => openDialog(title, block(value), "wide");

/** As bytes with no type, so that the browser never renders what a tool has sent. */
function download({ id, base64 }) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  h("a", { href, download: id }).click();
  URL.revokeObjectURL(href);
}

export const showResult = (task, { step, position, tool }) =>
  inspect(`Result of ${tool}`, async () => {
    const result = await get(taskPath(task, "steps", step, "calls", position));
    const files = result.attachments.map((file) => button(`${file.id} (${file.media_type})`, () => download(file)));
    return [
      facts(
        ["Status", words(result.code ?? result.status) + (result.cached ? ", from the cache" : "")],
        ["Message", prose(result.message)],
        ["Suggestion", prose(result.suggestion)],
        ["Fetched", result.fetched_at && dateTime(result.fetched_at)],
        ["True as of", result.as_of && dateTime(result.as_of)],
        ["Attachments", files.length > 0 && h("div.row", files)]),
      result.data !== null && block(result.data),
    ];
  });
