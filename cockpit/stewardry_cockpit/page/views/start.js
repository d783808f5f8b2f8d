import { get, post } from "../core/api.js";
import { h } from "../core/dom.js";
import { parseOr, typeOf } from "../core/json.js";
import { go, taskLink } from "../core/router.js";
import { isOperator } from "../core/session.js";
import { attachmentField } from "../parts/attachments.js";
import { Mistake, field, form, select, textarea } from "../parts/forms.js";
import { empty, live } from "../parts/states.js";
import { tenantField } from "../parts/tenants.js";
import { code, heading } from "../parts/values.js";

function userOf(text) {
  if (!text.startsWith("{")) return { id: text };
  const user = parseOr(text);
  if (typeOf(user) !== "object") throw new Mistake("The user should be an id, or a JSON object.");
  return user;
}

function inputOf(text) {
  const input = parseOr(text);
  if (typeOf(input) !== "object") throw new Mistake("The input should be a JSON object.");
  return input;
}

/** The same id again is the same task, so neither a double click nor a retry starts two. */
async function start({ user, input, ...given }, once, files) {
  const parsed = { user: user && userOf(user.trim()), input: input && inputOf(input) };
  const { id } = await post("/tasks", { id: `task-${once}`, ...given, ...parsed, attachments: await files.upload() });
  go(taskLink(id));
}

function startForm(agents, chosen) {
  const optional = (name, label, hint) => field(label, h("input", { name, autocomplete: "off" }), hint);
  const files = attachmentField();
  return h("div.panel.column", form({
    fields: [
      field("Agent", select({ name: "agent" }, agents.map(({ name }) => [name, name]), chosen)),
      tenantField("Whose task it is. The default is the platform’s."),
      field("Goal", textarea("goal", { required: true, rows: 5, placeholder: "What should the agent get done?" })),
      files.node,
      h("details", h("summary", "More options"), h("div.editor",
        optional("user", "User", "Whom it is for: an id, or a JSON object."),
        optional("input", "Input", "A JSON object, for the model, rules and tools."),
        optional("instructions", "Instructions", "Added to the agent’s, for this task alone."),
        optional("id", "Task id", "The same id again is the same task."),
        optional("deadline", "Deadline", "Such as 4h, or 2030-01-31T17:00:00Z."),
        optional("matter", "Matter", "The task gets the events that have this key."))),
    ],
    submit: "Start task",
    draft: "start",
    send: (values, once) => start(values, once, files),
  }));
}

export function startView({ query, signal }) {
  if (!isOperator()) return empty("shield", "You cannot start tasks", "That takes the role operator.");
  let agents = [];
  const { node } = live(signal, {
    every: 3,
    // Once there is a form, it is never drawn again over what has been typed.
    load: async () => (agents = agents.length ? agents : (await get("/agents")).filter(({ gateway }) => !gateway)),
    draw: () => agents.length
      ? startForm(agents, query.agent)
      : empty("spark", "No agents yet", "An agent appears here once ", code("stewardry worker"), " has served it."),
  });
  return [heading("New task", "The agent works within its policy, and asks when that says so."), node];
}
