// Fields, buttons and forms. Whatever they send is sent once at a time, and a refusal leaves what was typed.

import { ApiError } from "../core/api.js";
import { fill, h, randomId, spelt } from "../core/dom.js";
import { complaints } from "../core/errors.js";
import { words } from "../core/format.js";
import { isReadable, steadily } from "../core/steady.js";
import { FormDraft } from "./form-draft.js";
import { icon } from "./icons.js";
import { errorNotice, toast } from "./states.js";

/** What was typed cannot be sent. With a `control`, that is already said beside it. */
export class Mistake extends Error {
  control = null;
}

export function field(label, control, hint) {
  control.id = `field-${randomId()}`;
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  return h("div.field", h("label", { for: control.id }, label), control,
    hint && h("p.hint", { id: `${control.id}-hint` }, hint));
}

export const textarea = (name, attributes) => h("textarea", { name, rows: 2, dir: "auto", ...attributes });

export const option = (value, label, selected) => h("option", { value, selected }, spelt(label));

export const select = (attributes, options, chosen) =>
  h("select", attributes, options.map(([value, label]) => option(value, label, value === chosen)));

export function button(label, onclick, { tone = "plain", symbol, ...attributes } = {}) {
  return h(`button.button.${tone}`, { type: "button", onclick, ...attributes }, symbol && icon(symbol),
    h("span", label));
}

/** A disabled control would lose the focus, so a busy one is only marked. */
export async function attempt(control, work, slot) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  if (slot?.hasChildNodes()) steadily(() => fill(slot));
  try {
    await work();
  } catch (error) {
    if (!(error instanceof ApiError || error instanceof Mistake)) throw error;
    if (error.code === "session_ended") return;
    if (error.control) return error.control.focus();
    if (slot?.isConnected) steadily(() => fill(slot, errorNotice(error)));
    if (!slot || !isReadable(slot)) toast(error.message);
  } finally {
    control.ariaBusy = null;
  }
}

export const action = (label, work, options) => button(label, (event) => attempt(event.currentTarget, work), options);

/** Marks the fields that the server found wrong, and returns a `Mistake` that calls them by their labels. */
function pointOut(node, fields) {
  const controlOf = (key) => node.elements.namedItem(key.split(/[.[]/)[0]);
  const wrong = Object.keys(fields).map(controlOf).filter(Boolean);
  for (const control of wrong) {
    control.ariaInvalid = "true";
    control.closest("details")?.setAttribute("open", "");
  }
  wrong[0]?.focus();
  return new Mistake(complaints(fields, (key) => `“${controlOf(key)?.labels[0]?.textContent ?? words(key)}”`));
}

/**
 * `send` gets the named fields that are filled in, and an id that stays the same until something else is typed. With
 * `draft`, a key, what is typed is kept until it is sent or discarded; `editor` is as for `FormDraft`.
 */
export function form({ fields, submit, tone = "primary", send, cancel, cancelLabel = "Cancel", draft, editor }) {
  const refusal = h("div");
  const node = h("form.stack", { tabindex: -1, oninput, onsubmit, onkeydown },
    fields, refusal,
    h("div.row", h(`button.button.${tone}`, submit), cancel && button(cancelLabel, cancel, { tone: "quiet" })));
  const kept = draft ? new FormDraft(node, draft, editor) : null;
  const restored = kept?.restore();
  let once = restored?.id ?? randomId();
  if (restored) offerToDiscard();

  function offerToDiscard() {
    const said = `Your draft is restored${restored.hadFiles ? ", without its files. Choose them again" : ""}.`;
    const row = h("div.row.restored", h("p.hint", said), button("Discard draft", () => steadily(() => {
      kept.reset();
      once = randomId();
      delete node.dataset.touched;
      node.focus({ preventScroll: true });
      row.remove();
    }), { tone: "link" }));
    node.dataset.touched = "yes";
    node.prepend(row);
  }

  function oninput({ target }) {
    once = randomId();
    node.dataset.touched = "yes";
    if (target.name) target.ariaInvalid = null; // An editor's fields have no names, and check themselves.
    kept?.save(once);
  }

  function onsubmit(event) {
    event.preventDefault();
    const values = Object.fromEntries([...new FormData(node)].filter(([, value]) => value.trim()));
    attempt(node, async () => {
      try {
        await send(values, once);
      } catch (error) {
        throw error.fields ? pointOut(node, error.fields) : error;
      }
      kept?.discard();
      delete node.dataset.touched;
    }, refusal);
  }

  function onkeydown(event) {
    if (event.isComposing) return;
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) node.requestSubmit();
    else if (event.key === "Escape" && cancel) cancel();
    else return;
    event.preventDefault();
  }

  return node;
}
