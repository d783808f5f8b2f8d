// What has already been done about an item that still waits: replies to the user, and answers that no worker has taken.

import { h } from "../core/dom.js";
import { ago, plural, words } from "../core/format.js";
import { isMe } from "../core/session.js";
import { markdown } from "../parts/markdown.js";
import { notice } from "../parts/states.js";
import { byPath, code, glimpse } from "../parts/values.js";

const ANSWERS = { approve: "approval", reject: "rejection", resolve: "resolution", complete: "result" };

export function sentReplies({ replies }) {
  const since = replies.at(-1)?.messages_since;
  const reply = ({ by, at, text }) =>
    h("li", h("p.faint.small", "Sent to the user by ", h("bdi", by), ", ", ago(at)), markdown(text));
  return replies.length > 0 && h("ul.replies", { "aria-label": "Replies" }, replies.map(reply),
    since > 0 && h("li.faint.small", `${plural(since, "message")} since the last reply.`));
}

function queuedAnswer({ action, by, at, refusal }) {
  const answer = ANSWERS[action] ?? action;
  const lead = h("strong", by && isMe(by) ? `Your ${answer}` : [words(answer), by && [" by ", h("bdi", by)]]);
  if (refusal) return notice("bad", lead, ", queued ", ago(at), `, was refused: ${refusal}`);
  return notice("warn", lead, " was queued ", ago(at), ". The task takes or refuses it when a worker runs.");
}

export const queuedAnswers = ({ queued }) => queued.map(queuedAnswer);

/** Calls that have not run, under words that say what will become of them. */
export function unsent(lead, calls) {
  const line = ({ tool, arguments: given, approved_by: by }) =>
    h("div", code(tool), by && h("span.faint", " approved by ", h("bdi", by)), glimpse(given, Infinity, byPath));
  return calls.length > 0 && notice("warn", h("div.stack.tight", h("strong", lead), calls.map(line)));
}

export const approvedWrites = (writes) => unsent("Approved, and will be sent once the task goes on:", writes);

/** How many votes, replies and queued answers of whoever is signed in an entry shows. */
export function ownAnswers({ item, details }) {
  return [item.ballot?.votes ?? [], details.replies, details.queued].flat().filter(({ by }) => by && isMe(by)).length;
}
