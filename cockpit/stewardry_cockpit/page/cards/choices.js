// How each kind of item can be answered, by whoever is signed in. A choice either sends at once or opens a form.
// Its `action`, if it has one, is the name under which the server may say why it would be refused.

import { post } from "../core/api.js";
import { h } from "../core/dom.js";
import { plural } from "../core/format.js";
import { parseOr } from "../core/json.js";
import { here, queryString } from "../core/router.js";
import { attachmentField } from "../parts/attachments.js";
import { field, textarea } from "../parts/forms.js";
import { toast } from "../parts/states.js";
import { connect, decline } from "../views/consents.js";
import { editForm } from "./edit.js";

const GOES_ON = "No answer is needed once it is back: tasks keep trying, and go on by themselves.";
const STAYS_OPEN = { closes: false };

const jsonOrText = (text) => text && parseOr(text, text);

function approval({ task, item }, send) {
  const approve = (body) =>
    send("approve", body, body?.arguments ? "Your edit is recorded." : `You approved ${item.tool}.`, STAYS_OPEN);
  const withNote = () => ({
    fields: field("Note", textarea("note"), "It is recorded with your approval. The agent does not read it."),
    submit: "Approve with note",
    send: ({ note }) => approve({ note }),
  });
  const rejection = () => ({
    fields: field("Why not?", textarea("note"), "The agent reads this note."),
    submit: "Reject call",
    tone: "danger",
    send: ({ note }) => send("reject", { note }, `You rejected ${item.tool}.`),
  });
  return {
    choices: [
      { label: "Approve", action: "approve", tone: "primary", symbol: "check", send: approve },
      { label: "Add note", action: "approve", symbol: "message", form: withNote },
      { label: "Edit", action: "edit", symbol: "edit", form: () => editForm(task, item, approve) },
      { label: "Reject", action: "reject", symbol: "cross", form: rejection },
    ],
  };
}

function unknownOutcome({ item: { tool, discrepancy } }, send) {
  if (discrepancy) {
    return {
      choices: [{ label: "Acknowledge", symbol: "check", send: () => send("resolve", { landed: true }, "Acknowledged.") }],
      hint: "This sends and undoes nothing. Check the other system first.",
    };
  }
  const landed = () => ({
    fields: field("What it returned", textarea("result"), "Optional, as JSON or text. The agent reads it."),
    submit: "Record as landed",
    send: ({ result }) => send("resolve", { landed: true, result: jsonOrText(result) }, "Recorded as landed."),
  });
  const lost = () => ({
    fields: h("p", `Unless the task has ended, ${tool} is sent again. If it did land, it may then happen twice.`),
    submit: "Send again",
    tone: "danger",
    send: () => send("resolve", { landed: false }, "Recorded as not landed."),
  });
  const failed = () => ({
    fields: h("p", `${tool} did not land, and is not sent again. The agent is told that it failed.`),
    submit: "Record as failed",
    send: () => send("resolve", { landed: false, resend: false }, "Recorded as failed."),
  });
  return {
    choices: [
      { label: "It landed", form: landed },
      { label: "It did not land", action: "resend", form: lost },
      { label: "It failed: do not resend", action: "give_up", form: failed },
    ],
    hint: "Look in the other system first.",
  };
}

export const finishForm = (send) => ({
  fields: field("Output", textarea("output"), "Optional, as JSON or text. The default is the agent’s latest reply."),
  submit: "Finish task",
  send: ({ output }) => send("finish", { output: jsonOrText(output) }, "The task is finished."),
});

export function messageForm(send, label) {
  const files = attachmentField();
  return {
    fields: [field(label, textarea("text", { required: true, rows: 3 }), "The agent reads it at its next step."), files.node],
    submit: "Send",
    send: async ({ text }, id) => send("message", { text, id, attachments: await files.upload() }, "Sent."),
  };
}

export const resumeForm = (send) => ({
  fields: field("Note for the agent", textarea("note"), "Optional: what you have done, or what it should do."),
  submit: "Resume task",
  send: ({ note }) => send("resume", { note }, "The task goes on."),
});

function question(entry, send) {
  return {
    choices: [
      { label: "Answer", tone: "primary", symbol: "message", form: () => messageForm(send, "Your answer") },
      { label: "Finish", action: "finish", form: () => finishForm(send) },
    ],
  };
}

function outage({ agent, item }) {
  const resumeAll = () => ({
    fields: h("p", "Each tries at once. If a tool is still failing, its agent is told to go on without it."),
    submit: "Resume all",
    async send() {
      const within = queryString({ tenant: here().query.tenant }); // The card counts only that tenant's.
      const { resumed } = await post(`/agents/${encodeURIComponent(agent)}/resume${within}`, { outage: item.outage });
      toast(`${plural(resumed.length, "task")} resumed.`);
    },
  });
  return { choices: [{ label: "Resume all", symbol: "play", form: resumeAll }], hint: GOES_ON };
}

function handover(entry, send) {
  const { item } = entry;
  if (entry.others) return outage(entry);
  const replyForm = () => ({
    fields: field("Your reply", textarea("text", { required: true, rows: 3 }), "The task stays handed over."),
    submit: "Send reply",
    send: ({ text }, id) => send("reply", { text, id }, "Your reply is sent.", STAYS_OPEN),
  });
  const reply = entry.session ? [] : [{ label: "Reply to user", symbol: "message", form: replyForm }];
  if (item.stalled) return { hint: "This closes by itself once the task moves." };
  if (item.hold) return { choices: reply, hint: "It goes on by itself once the hold is gone." };
  return {
    choices: [
      { label: "Resume", tone: "primary", symbol: "play", form: () => resumeForm(send) },
      ...reply,
      { label: "Finish", action: "finish", form: () => finishForm(send) },
    ],
    hint: item.outage && GOES_ON,
  };
}

function callback(entry, send) {
  const telling = (name, label, read) => () => ({
    fields: field(label, textarea(name, { required: true })),
    submit: "Complete call",
    send: (values) => send("complete", { [name]: read(values[name]) }, "The call is completed."),
  });
  return {
    choices: [
      { label: "Give its result", form: telling("result", "Result, as JSON or text", jsonOrText) },
      { label: "It failed", form: telling("error", "Why it failed, having changed nothing", (text) => text) },
    ],
  };
}

function consent({ item: { id } }) {
  return {
    choices: [
      { label: "Connect", tone: "primary", symbol: "external", send: () => connect(id) },
      { label: "Decline", symbol: "cross", send: () => decline(id) },
    ],
  };
}

const KINDS = { approval, consent, unknown_outcome: unknownOutcome, question, handover, callback };

/** `send(signal, body, done, options)` answers the item, and says `done` once the task has taken the answer. */
export function choicesFor(entry, send) {
  const { refusals } = entry.details;
  const { choices = [], hint } = KINDS[entry.item.kind]?.(entry, send) ?? {};
  const refusal = choices.map(({ action }) => refusals.any ?? refusals[action]).find(Boolean);
  const offered = choices.map((choice) => ({ ...choice, disabled: Boolean(refusals.any ?? refusals[choice.action]) }));
  if (offered.every(({ disabled }) => disabled)) return { choices: [], hint: refusal ?? hint };
  return { choices: offered, hint: [hint, refusal].filter(Boolean).join(" ") };
}
