// Keys that act on the page. None does while someone is typing, or a dialog is open.

const TAKES_TEXT = 'dialog, .card form, textarea, select, input:not([type="checkbox"])';

export function onKey(handle, signal) {
  addEventListener("keydown", (event) => {
    const { target, ctrlKey, metaKey, altKey, isComposing } = event;
    if (!ctrlKey && !metaKey && !altKey && !isComposing && !target.closest(TAKES_TEXT)) handle(event);
  }, { signal });
}
