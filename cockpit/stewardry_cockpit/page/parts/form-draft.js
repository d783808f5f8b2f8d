// Keeps what is typed in a form as a draft, and puts it back when the same form is made again.

import { discardDraft, loadDraft, saveDraft } from "../core/drafts.js";

const NO_EDITOR = { state() {}, restore() {} };

export class FormDraft {
  #form;
  #key;
  #editor;
  #blank;

  /** `editor` has the `state()` of any fields without names, and can `restore` it. */
  constructor(form, key, editor = NO_EDITOR) {
    [this.#form, this.#key, this.#editor] = [form, key, editor];
    this.#blank = this.#read();
  }

  /** `id` is what the form would be sent under. Kept with it, it makes sending it again after a reload harmless. */
  save(id) {
    const hadFiles = [...this.#form.elements].some(({ files }) => files?.length);
    saveDraft(this.#key, { ...this.#read(), id, hadFiles });
  }

  /** Returns the `id` and `hadFiles` of the draft, or null if there is none. */
  restore() {
    const draft = loadDraft(this.#key);
    if (draft) this.#write(draft);
    return draft;
  }

  discard() {
    discardDraft(this.#key);
  }

  /** Also takes the form back to how it was made. */
  reset() {
    this.discard();
    this.#write(this.#blank);
  }

  #read() {
    return { values: Object.fromEntries(new FormData(this.#form)), editor: this.#editor.state() };
  }

  #write({ values, editor }) {
    for (const control of this.#form.querySelectorAll("[name]")) {
      const value = values[control.name];
      if (value === undefined || value === control.value) continue;
      control.value = value;
      control.closest("details")?.setAttribute("open", "");
    }
    this.#editor.restore(editor);
  }
}
