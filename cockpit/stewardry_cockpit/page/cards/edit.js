// Approving a call with other arguments. What would change is on screen before it can be sent.

import { get, taskPath } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { Mistake, field, textarea } from "../parts/forms.js";
import { differenceList, differences } from "./differences.js";
import { argumentsEditor } from "./schema-form.js";

async function toolOf(task, name) {
  try {
    return await get(taskPath(task, "tools", name));
  } catch (error) {
    if (error.status === 404) return null;
    throw error;
  }
}

export async function editForm(task, item, approve) {
  const editor = argumentsEditor(await toolOf(task, item.tool), item.arguments);
  const changes = h("div.changes", { role: "status", "aria-label": "Changes" });

  function preview() {
    try {
      fill(changes, differenceList(item.arguments, editor.read()) ?? h("p.faint", "Nothing is changed yet."));
    } catch (error) {
      if (!(error instanceof Mistake)) throw error;
      fill(changes, h("p.faint", "The changes show here once every field is valid."));
    }
  }

  preview();
  return {
    fields: [h("div", { oninput: preview }, editor.node), changes, field("Note", textarea("note", { rows: 1 }))],
    submit: "Approve with changes",
    editor: {
      state: editor.state,
      restore(state) {
        editor.restore(state);
        preview();
      },
    },
    send({ note }) {
      const edited = editor.read();
      return approve({ note, arguments: differences(item.arguments, edited).length ? edited : undefined });
    },
  };
}
