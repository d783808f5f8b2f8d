// Fields, buttons and forms. Whatever they send is sent once at a time, and a refusal leaves what was typed.

import { ApiError } from "../core/api.js";
import { fill, h, randomId, spelt } from "../core/dom.js";
import { isReadable, steadily } from "../core/steady.js";
import { icon } from "./icons.js";
import { notice, toast } from "./states.js";

/** What was typed cannot be sent. */
export class Mistake extends Error {}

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
    if (slot?.isConnected) steadily(() => fill(slot, notice("bad", error.message)));
    if (!slot || !isReadable(slot)) toast(error.message);
  } finally {
    control.ariaBusy = null;
  }
}

export const action = (label, work, options) => button(label, (event) => attempt(event.currentTarget, work), options);

/** `send` gets the named fields that are filled in, and an id that stays the same until something else is typed. */
export function form({ fields, submit, tone = "primary", send, cancel, cancelLabel = "Cancel" }) {
  let once = randomId();
  const refusal = h("div");
  const node = h("form.stack", { tabindex: -1, oninput: () => (once = randomId()), onsubmit, onkeydown },
    fields, refusal,
    h("div.row", h(`button.button.${tone}`, submit), cancel && button(cancelLabel, cancel, { tone: "quiet" })));

  function onsubmit(event) {
    event.preventDefault();
    const values = Object.fromEntries([...new FormData(node)].filter(([, value]) => value.trim()));
    attempt(node, () => send(values, once), refusal);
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
