// What an operator can do to a task as a whole.

import { approvedWrites, unsent } from "../cards/activity.js";
import { finishForm, messageForm, resumeForm } from "../cards/choices.js";
import { describeItem } from "../cards/items.js";
import { Messages } from "../cards/messages.js";
import { QUEUED, sendAnswer } from "../cards/sending.js";
import { post, taskPath } from "../core/api.js";
import { h } from "../core/dom.js";
import { isOperator, mayAnswer } from "../core/session.js";
import { ask, openDialog } from "../parts/dialogs.js";
import { action, button, field, textarea } from "../parts/forms.js";
import { toast } from "../parts/states.js";
import { badge, panel, stateBadge } from "../parts/values.js";
import { isClosed } from "./status.js";
import { previewUndo } from "./undo.js";

/** `makeForm(send)` gives its form. It shows the item that it answers, if any, and is refused once that has closed. */
function askToAnswer(task, title, makeForm, item) {
  const [entry, messages] = [{ task: task.id, item }, new Messages()];
  const { fields, ...rest } = makeForm(async (signal, body, done) => {
    const delivery = item
      ? await sendAnswer(entry, messages, signal, body)
      : (await post(taskPath(task.id, signal), body)).delivery;
    toast(delivery === "queued" ? QUEUED : done);
  });
  const draft = [task.key, item?.id, title].join(" ");
  if (item) messages.show(entry);
  ask(title, { fields: [item ? recap(item, messages) : h("p", stateBadge(task.state)), fields], draft, ...rest });
}

function recap(item, messages) {
  const { kind, tone, title, body } = describeItem(item);
  return h("div.stack.tight.recap", h("p", badge(kind, tone), " ", h("strong", title)), body, messages.node);
}

export function taskControls(task, writes) {
  if (isClosed(task)) {
    const undoable = !task.terms.undoes && writes.some((write) => write.undoable);
    return mayAnswer() && undoable && button("Undo…", () => previewUndo(task.id), { symbol: "undo" });
  }
  if (!isOperator()) return null;

  const answer = (...dialog) => () => askToAnswer(task, ...dialog);
  const pausing = (send) => ({
    fields: field("Note", textarea("note"), "The task is handed over before its next step, until someone resumes it."),
    submit: "Pause task",
    send: ({ note }) => send("pause", { note }, "The task pauses before its next step."),
  });
  const approved = writes.filter(({ status }) => status === "approved");
  const approvals = task.pending.filter(({ kind }) => kind === "approval");
  const handover = task.pending.find((item) => item.kind === "handover" && !item.hold && !item.stalled);
  const question = task.pending.find(({ kind }) => kind === "question");
  const undecided = () => unsent("These wait for approval, and will never run:", approvals);
  const finishing = (send) => {
    const { fields, ...rest } = finishForm(send);
    return { fields: [undecided(), fields], ...rest };
  };
  const finish = approved.length
    ? () => openDialog("This task cannot be finished yet", [approvedWrites(approved), h("p", "To drop that, cancel the task.")])
    : answer("Finish this task", finishing, handover ?? question ?? approvals[0]);
  const resuming = (send) => {
    const held = task.pending.some((item) => ["handover", "unknown_outcome"].includes(item.kind) && item !== handover);
    const { fields, ...rest } =
      resumeForm((signal, body, done) => send(signal, body, held ? "Resumed, but something else still holds it." : done));
    return { fields: [approvedWrites(approved), fields], ...rest };
  };
  const cancelling = () => ({
    fields: [
      h("p", "It ends for good, once any write under way has settled. Writes that have landed stay."),
      unsent("These are approved, and will never be sent:", approved),
      undecided(),
    ],
    submit: "Cancel task",
    tone: "danger",
    cancelLabel: "Keep it",
    send: () => post(taskPath(task.id, "cancel")).then(() => toast("The task is being cancelled.")),
  });
  const ending = { disabled: task.requested?.action === "cancel" };
  return [
    !task.terms.session && button("Message…", answer("Message the agent", (send) => messageForm(send, "Message"), question), ending),
    handover
      ? button("Resume…", answer("Resume this task", resuming, handover), ending)
      : button("Pause…", answer("Pause this task", pausing), { disabled: Boolean(task.requested) }),
    button("Finish…", finish, ending),
    button("Cancel…", () => ask("Cancel this task?", cancelling()), ending),
  ];
}

export function ratingPanel({ id, rating }) {
  if (!isOperator()) {
    return rating !== null && panel("Rating", h("p", rating ? badge("Good", "good") : badge("Bad", "bad")));
  }
  const rate = (body) => post(taskPath(id, "rate"), body).then(() => toast("Your rating is recorded."));
  const correct = () => ask("What went wrong?", {
    fields: field("Correction", textarea("correction", { rows: 3 }), "What the agent should have done or said."),
    submit: "Rate as bad",
    draft: `${id} correction`,
    send: ({ correction }) => rate({ good: false, correction }),
  });
  return panel("Rating", h("div.row",
    action("Good", () => rate({ good: true }), { symbol: "up", "aria-pressed": String(rating === true) }),
    button("Bad", correct, { symbol: "down", "aria-pressed": String(rating === false) })));
}
