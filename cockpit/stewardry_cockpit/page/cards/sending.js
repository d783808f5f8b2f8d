// Sending an answer, with what its sender was shown, so that the task can refuse it if that is out of date.

import { post, taskPath } from "../core/api.js";

export const QUEUED = "No worker is running, so this is queued. The task takes or refuses it when one starts.";

// In these, `id` is the answer's own, or there is none.
const NAME_AS_ITEM = ["finish", "message", "reply"];
// These let the task act or end, so they say how many of the item's messages were seen.
const COUNT_MESSAGES = ["approve", "resolve", "resume", "finish"];

/** `messages` is the `Messages` that shows the item's. Returns "taken" or "queued". */
export async function sendAnswer({ task, item }, messages, signal, body) {
  const counts = COUNT_MESSAGES.includes(signal);
  messages.ensureRead();
  if (counts) await messages.ensureWhole();
  const shown = { [NAME_AS_ITEM.includes(signal) ? "item" : "id"]: item.id, seen: counts ? item.message_count : undefined };
  return (await post(taskPath(task, signal), { ...body, ...shown })).delivery;
}
