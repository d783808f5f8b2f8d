// Sending an answer, with what its sender was shown, so that the task can refuse it if that is out of date.

import { get, post, taskPath } from "../core/api.js";
import { Mistake } from "../parts/forms.js";
import { describeDecision } from "./outcomes.js";

export const QUEUED = "No worker is running, so this is queued. The task takes or refuses it when one starts.";

// In these, `id` is the answer's own, or there is none.
const NAME_AS_ITEM = ["finish", "message", "reply"];
// These let the task act or end, so they say how many of the item's messages were seen.
const COUNT_MESSAGES = ["approve", "resolve", "resume", "finish"];

/** Why an item can no longer be answered, or null if it can. The task's own refusal speaks of ids. */
async function whyTooLate(task, item) {
  const decision = await get(taskPath(task, "items", item.id, "decision"));
  if (decision) {
    const { label, who } = describeDecision(decision, item);
    return `this was already ${label.toLowerCase()}${who ? ` by ${who}` : ""}`;
  }
  const { pending } = await get(taskPath(task));
  return pending.some(({ id }) => id === item.id) ? null : "the task has moved on, and needs no answer to this";
}

/** `messages` is the `Messages` that shows the item's. Returns "taken" or "queued". */
export async function sendAnswer({ task, item }, messages, signal, body) {
  const counts = COUNT_MESSAGES.includes(signal);
  messages.ensureRead();
  if (counts) await messages.ensureWhole();
  const shown = { [NAME_AS_ITEM.includes(signal) ? "item" : "id"]: item.id, seen: counts ? item.message_count : undefined };
  try {
    return (await post(taskPath(task, signal), { ...body, ...shown })).delivery;
  } catch (error) {
    const why = error.status === 409 && !error.code && await whyTooLate(task, item).catch(() => null);
    throw why ? new Mistake(`Nothing was done: ${why}.`) : error;
  }
}
