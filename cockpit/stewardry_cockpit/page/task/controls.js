// What an operator can do to a task as a whole.

import { QUEUED } from "../cards/card.js";
import { finishForm, messageForm, resumeForm } from "../cards/choices.js";
import { post, taskPath } from "../core/api.js";
import { h } from "../core/dom.js";
import { plural } from "../core/format.js";
import { go, taskLink } from "../core/router.js";
import { isOperator } from "../core/session.js";
import { ask, inspect } from "../parts/dialogs.js";
import { action, button, field, form, textarea } from "../parts/forms.js";
import { notice, toast } from "../parts/states.js";
import { badge, code, panel, prose, whole } from "../parts/values.js";

export const isClosed = ({ state }) => ["completed", "failed", "cancelled"].includes(state);

function reversal({ step, tool, arguments: given, compensation, obstacle }) {
  return h("div.stack.tight",
    h("p", code(tool), ` in step ${step} `,
      compensation ? badge(`Undone by ${compensation}`, "good") : badge("Cannot be undone", "warn")),
    obstacle && h("div.faint", prose(obstacle)),
    h("div.arguments", whole(given)));
}

function previewUndo(id) {
  const path = taskPath(id, "undo");
  inspect("Undo this task", async (close) => {
    const { writes } = await post(path, { dry_run: true });
    const possible = writes.filter((write) => write.compensation).length;
    if (!possible) return [notice("neutral", "This task has no write that can be undone."), writes.map(reversal)];
    return form({
      fields: [h("p", "A new task runs these compensations, the latest write first."), writes.map(reversal)],
      submit: `Undo ${plural(possible, "write")}`,
      tone: "danger",
      cancel: close,
      async send() {
        const { task } = await post(path);
        close();
        if (task) go(taskLink(task));
        else toast("Nothing is left to undo.");
      },
    });
  }, "narrow");
}

export function taskControls(task) {
  if (isClosed(task)) return !task.terms.undoes && button("Undo…", () => previewUndo(task.id), { symbol: "undo" });

  async function send(signal, body, done) {
    const { delivery } = await post(taskPath(task.id, signal), body);
    toast(delivery === "queued" ? QUEUED : done);
  }

  const pausing = () => ({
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
  const handedOver = task.pending.some((item) => item.kind === "handover" && !item.hold);
  return [
    button("Message…", () => ask("Message the agent", messageForm(send, "Message"))),
    handedOver
      ? button("Resume…", () => ask("Resume this task", resumeForm(send)))
      : button("Pause…", () => ask("Pause this task", pausing())),
    button("Finish…", () => ask("Finish this task", finishForm(send))),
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

/** Right and wrong, for a call that was made in shadow. */
export function markButtons(task, { step, position }) {
  const path = taskPath(task, "steps", step, "calls", position, "mark");
  const mark = (body) => post(path, body).then(() => toast(`Marked as ${body.right ? "right" : "wrong"}.`));
  const explain = () => ask("Mark as wrong", {
    fields: field("Note", textarea("note"), "Optional: what would have been right."),
    submit: "Mark as wrong",
    send: ({ note }) => mark({ right: false, note }),
  });
  const key = (name) => ({ "data-key": `${name} ${path}` });
  return isOperator() && h("div.row",
    action("Right", () => mark({ right: true }), { symbol: "check", ...key("right") }),
    button("Wrong", explain, { symbol: "cross", ...key("wrong") }));
}
