// Right and wrong, for a call that was made in shadow.

import { post, taskPath } from "../core/api.js";
import { h } from "../core/dom.js";
import { isOperator } from "../core/session.js";
import { ask } from "../parts/dialogs.js";
import { action, button, field, textarea } from "../parts/forms.js";
import { toast } from "../parts/states.js";
import { markOutcome } from "./outcomes.js";

export const markPath = (task, { step, position }) => taskPath(task, "steps", step, "calls", position, "mark");

/** `standing` is the mark that is shown beside them, if any. Replacing it takes a dialog that shows it again. */
export function markButtons(task, call, standing = null) {
  const path = markPath(task, call);
  async function mark(right, note) {
    await post(path, { right, note, replaces: standing?.seq });
    toast(`Marked as ${right ? "right" : "wrong"}.`);
  }
  function explain(right) {
    const title = `Mark as ${right ? "right" : "wrong"}`;
    ask(title, {
      fields: [
        standing && h("div.stack.tight", h("p", "This replaces the mark that stands:"), markOutcome(standing)),
        field("Note", textarea("note"), right ? "Optional." : "Optional: what would have been right."),
      ],
      submit: title,
      draft: `${path} ${title}`,
      send: ({ note }) => mark(right, note),
    });
  }
  return isOperator() && [
    action("Right", () => (standing ? explain(true) : mark(true)), { symbol: "check" }),
    button("Wrong", () => explain(false), { symbol: "cross" }),
  ];
}
