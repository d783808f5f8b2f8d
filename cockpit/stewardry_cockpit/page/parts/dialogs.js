import { fill, h, randomId } from "../core/dom.js";
import { hold } from "../core/steady.js";
import { attempt, button, form } from "./forms.js";
import { loading } from "./states.js";

export function openDialog(title, content, size = "narrow") {
  const id = `dialog-${randomId()}`;
  const body = h("div.stack", content);
  const close = () => node.close();
  const node = h(`dialog.${size}`, { "aria-labelledby": id, onclose: () => node.remove() },
    h("header", h("h2", { id }, title), button("Close", close, { tone: "bare", symbol: "cross" })), body);
  document.body.append(node);
  node.showModal();
  body.querySelector("textarea, input, select")?.focus();
  // It opens under the finger that asked for it.
  body.querySelectorAll("form button").forEach(hold);
  return { body, close };
}

/** A form in a dialog, which closes once it has been sent. */
export function ask(title, { send, ...rest }) {
  const dialog = openDialog(title, form({
    ...rest,
    cancel: () => dialog.close(),
    async send(...given) {
      await send(...given);
      dialog.close();
    },
  }));
}

/** A dialog whose content has to be fetched. */
export function inspect(title, load, size = "wide") {
  const { body, close } = openDialog(title, null, size);
  attempt(body, async () => {
    fill(body, loading());
    fill(body, await load(close));
    body.querySelectorAll("form button").forEach(hold);
  }, body);
}
