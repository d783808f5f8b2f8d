// An undo: its preview, its output, and what the task that it undoes says of it.

import { post, taskPath } from "../core/api.js";
import { h } from "../core/dom.js";
import { plural } from "../core/format.js";
import { same } from "../core/json.js";
import { go, taskLink } from "../core/router.js";
import { inspect } from "../parts/dialogs.js";
import { Mistake, form } from "../parts/forms.js";
import { notice, toast } from "../parts/states.js";
import { badge, code, panel, prose, whole } from "../parts/values.js";
import { by, isClosed, linkTo } from "./status.js";

const argumentsOf = (given) => Object.keys(given).length > 0 && h("div.arguments", whole(given));
const sentence = (text) => prose(text.charAt(0).toUpperCase() + text.slice(1).replace(/\.?$/, "."));

function reversal({ task, step, tool, arguments: given }, ...fate) {
  return h("div.stack.tight.reversal",
    h("p", h("strong", code(tool)), ` in step ${step}`, task && [" of the sub-task ", code(task)]),
    argumentsOf(given),
    fate);
}

function planned(write) {
  const { compensation, compensation_arguments: given, obstacle, warning, takes, asks, because, may_ask: mayAsk } = write;
  if (!compensation) return reversal(write, h("p", badge("Cannot be undone", "warn")), h("div.faint", sentence(obstacle)));
  return reversal(write,
    h("p", "To be undone by ", h("strong", code(compensation))),
    given && argumentsOf(given),
    warning && notice("warn", sentence(warning)),
    asks && h("p.faint", `It will wait in the inbox for ${takes}${because ? `, since ${because}` : ""}.`),
    mayAsk && h("p.faint", "It may wait for approval, under a rule that can be judged only when it runs."));
}

export function previewUndo(id) {
  const path = taskPath(id, "undo");
  inspect("Undo this task", async (close) => {
    const { writes, refusal } = await post(path, { dry_run: true });
    if (refusal) return [notice("warn", refusal), writes.map(planned)];
    const possible = writes.filter((write) => write.compensation).length;
    if (!possible) return [notice("neutral", "This task has no write that can be undone."), writes.map(planned)];
    return form({
      fields: [
        h("p", "Nothing has run yet. A new task makes these calls in this order, and asks where the policy says so."),
        writes.map(planned),
      ],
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

/** An undo that someone has finished has their output instead. */
export const hasUndoOutput = ({ terms, reason, output }) => Boolean(terms.undoes && !reason && output);

export function undoOutput({ output: { undone, not_undone: left, cut }, terms }) {
  return panel("Output",
    h("p", `${cut ? "At least " : ""}${plural(undone.length, "write")} of `, linkTo(terms.undoes), " undone",
      left.length ? `, and ${left.length} not.` : "."),
    undone.map((write) => reversal(write, h("p", badge("Undone", "good"), " by ", code(write.by)))),
    left.map((write) => reversal(write, h("p", badge("Not undone", "warn")), h("div.faint", sentence(write.why)))));
}

export function undoNotices({ undos = [] }) {
  return undos.map((undo) => {
    const count = undo.undone ? plural(undo.undone, "write") : "nothing";
    const ending = { failed: " and then failed", cancelled: " and was cancelled" }[undo.state] ?? "";
    return notice(undo.undone || !isClosed(undo) ? "warn" : "neutral", linkTo(undo.task), undo.by && [", started", by(undo.by), ","],
      isClosed(undo) ? ` undid ${count}${ending}.` : ` is under way, and has undone ${count} so far.`);
  });
}

/** For a write that a compensation has been sent for. */
export const undoneBy = ({ status, undo }) =>
  undo && [badge(status === "undone" ? "Undone" : "May be undone", "warn"), " by ", linkTo(undo)];
