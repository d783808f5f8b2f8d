// What an operator can do to a task as a whole.

import { finishForm, messageForm, resumeForm } from "../cards/choices.js";
import { describeItem } from "../cards/items.js";
import { Messages } from "../cards/messages.js";
import { QUEUED, sendAnswer } from "../cards/sending.js";
import { post, taskPath } from "../core/api.js";
import { h } from "../core/dom.js";
import { plural } from "../core/format.js";
import { same } from "../core/json.js";
import { go, taskLink } from "../core/router.js";
import { isOperator, mayAnswer } from "../core/session.js";
import { ask, inspect } from "../parts/dialogs.js";
import { Mistake, action, button, field, form, textarea } from "../parts/forms.js";
import { notice, toast } from "../parts/states.js";
import { badge, code, panel, prose, stateBadge, whole } from "../parts/values.js";

export const isClosed = ({ state }) => ["completed", "failed", "cancelled"].includes(state);

function reversal({ task, step, tool, arguments: given, compensation, obstacle, takes, asks }) {
  return h("div.stack.tight",
    h("p", code(tool), ` in step ${step} `, task && ["of the sub-task ", code(task), " "],
      compensation ? badge(`Undone by ${compensation}`, "good") : badge("Cannot be undone", "warn")),
    asks && h("p.faint", `It waits in the inbox for ${takes}.`),
    obstacle && h("div.faint", prose(obstacle)),
    h("div.arguments", whole(given)));
}

function previewUndo(id) {
  const path = taskPath(id, "undo");
  inspect("Undo this task", async (close) => {
    const { writes, refusal } = await post(path, { dry_run: true });
    if (refusal) return [notice("warn", refusal), writes.map(reversal)];
    const possible = writes.filter((write) => write.compensation).length;
    if (!possible) return [notice("neutral", "This task has no write that can be undone."), writes.map(reversal)];
    return form({
      fields: [h("p", "A new task runs these compensations, the latest write first."), writes.map(reversal)],
      submit: `Undo ${plural(possible, "write")}`,
      tone: "danger",
      cancel: close,
      async send() {
        if (!same(writes, (await post(path, { dry_run: true })).writes)) {
          throw new Mistake("Nothing was undone: what can be undone has changed. Close this, and open it again.");
        }
        const { task } = await post(path);
        close();
        if (task) go(taskLink(task));
        else toast("Nothing is left to undo.");
      },
    });
  }, "narrow");
}

/** `makeForm(send)` gives its form. It shows the item that it answers, if any, and is refused once that has closed. */
function askToAnswer(task, title, makeForm, item) {
  const [entry, messages] = [{ task: task.id, item }, new Messages()];
  const { fields, ...rest } = makeForm(async (signal, body, done) => {
    const delivery = item
      ? await sendAnswer(entry, messages, signal, body)
      : (await post(taskPath(task.id, signal), body)).delivery;
    toast(delivery === "queued" ? QUEUED : done);
  });
  if (item) messages.show(entry);
  ask(title, { fields: [item ? recap(item, messages) : h("p", stateBadge(task.state)), fields], ...rest });
}

function recap(item, messages) {
  const { kind, tone, title, body } = describeItem(item);
  return h("div.stack.tight.recap", h("p", badge(kind, tone), " ", h("strong", title)), body, messages.node);
}

export function taskControls(task) {
  if (isClosed(task)) {
    return mayAnswer() && !task.terms.undoes && button("Undo…", () => previewUndo(task.id), { symbol: "undo" });
  }
  if (!isOperator()) return null;

  const answer = (...dialog) => () => askToAnswer(task, ...dialog);
  const pausing = (send) => ({
    fields: field("Note", textarea("note"), "The task is handed over before its next step, until someone resumes it."),
    submit: "Pause task",
    send: ({ note }) => send("pause", { note }, "The task pauses before its next step."),
  });
  const cancelling = () => ({
    fields: h("p", "It ends for good, once any write under way has settled. Writes that have landed stay."),
    submit: "Cancel task",
    tone: "danger",
    cancelLabel: "Keep it",
    send: () => post(taskPath(task.id, "cancel")).then(() => toast("The task is being cancelled.")),
  });
  const handover = task.pending.find((item) => item.kind === "handover" && !item.hold && !item.stalled);
  const [question, approval] = ["question", "approval"].map((kind) => task.pending.find((item) => item.kind === kind));
  return [
    button("Message…", answer("Message the agent", (send) => messageForm(send, "Message"), question)),
    handover
      ? button("Resume…", answer("Resume this task", resumeForm, handover))
      : button("Pause…", answer("Pause this task", pausing)),
    button("Finish…", answer("Finish this task", finishForm, handover ?? question ?? approval)),
    button("Cancel…", () => ask("Cancel this task?", cancelling())),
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
    send: ({ correction }) => rate({ good: false, correction }),
  });
  return panel("Rating", h("div.row",
    action("Good", () => rate({ good: true }), { symbol: "up", "aria-pressed": String(rating === true) }),
    button("Bad", correct, { symbol: "down", "aria-pressed": String(rating === false) })));
}
