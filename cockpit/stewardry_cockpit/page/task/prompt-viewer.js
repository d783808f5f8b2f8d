// A request as a person reads it, in any of the three APIs: chat messages, the items of a response, or Claude's blocks.

import { fill, h } from "../core/dom.js";
import { number, plural, words } from "../core/format.js";
import { asText, pretty } from "../core/json.js";
import { button } from "../parts/forms.js";
import { badge, code, facts, jsonBlock, prose } from "../parts/values.js";

const ENCODED = /^(data:[\w/]+;base64,)?[A-Za-z0-9+/=]{2000,}$/;

const block = (value) => h("pre", typeof value === "string" ? value : pretty(value));
const call = ({ name, arguments: written, input }) => block(`${name} ${asText(written ?? input)}`);

/** The value with a note in place of each file's content, which would be megabytes of base64. */
function withoutFiles(value) {
  if (typeof value === "string") return ENCODED.test(value) ? `[${number(value.length)} characters of base64]` : value;
  if (Array.isArray(value)) return value.map(withoutFiles);
  if (value?.constructor !== Object) return value;
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, withoutFiles(inner)]));
}

function part(content) {
  if (content.type === "tool_use") return call(content);
  if (content.type === "tool_result") return content.content.map(part);
  if (content.type === "thinking") return h("details", h("summary", "Thinking"), block(content.thinking || "Not shown"));
  return block(content.text ?? content);
}

function message(said) {
  const parts = [said.content ?? said.output ?? []].flat().map(part);
  const calls = said.tool_calls?.map((made) => made.function) ?? (said.type === "function_call" ? [said] : []);
  const role = said.role ?? said.type ?? "item";
  return h("div.stack.tight",
    h("p", badge(words(role), { user: "info", assistant: "accent" }[role])),
    parts,
    calls.map(call),
    !parts.length && !calls.length && jsonBlock(said));
}

function readable(request) {
  const tools = (request.tools ?? []).map((tool) => tool.function ?? tool);
  const instructions = request.instructions ?? request.system;
  return [
    [...(instructions ? [{ role: "system", content: instructions }] : []), ...(request.messages ?? request.input)].map(message),
    tools.length > 0 && h("details", h("summary", `${plural(tools.length, "tool")} offered`),
      facts(...tools.map((tool) => [code(tool.name), prose(tool.description) || "No description"]))),
  ];
}

export function promptViewer(sent) {
  const request = withoutFiles(sent);
  const content = h("div.stack");
  const views = Object.entries({ Messages: readable, "Raw JSON": jsonBlock }).map(([label, draw]) =>
    button(label, ({ currentTarget }) => {
      for (const view of views) view.ariaPressed = String(view === currentTarget);
      fill(content, draw(request));
    }));
  views[0].click();
  return [h("div.row.apart", h("div.row", views), code(request.model)), content];
}
