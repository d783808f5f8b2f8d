// A task's files, as tiles. Each has its size before it loads, so no button moves when a picture arrives.

import { address, taskPath, upload } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { dotted, number, plural } from "../core/format.js";
import { same } from "../core/json.js";
import { openDialog } from "./dialogs.js";
import { Mistake, field } from "./forms.js";
import { icon } from "./icons.js";

const MAX_BYTES = 16_000_000;
const MAX_FILES = 20;
const ACCEPTED = "image/png,image/jpeg,image/gif,image/webp,application/pdf";

const size = (bytes) => (bytes < 1e6 ? `${Math.ceil(bytes / 1e3)} kB` : `${number(bytes / 1e6)} MB`);
const nameOf = (file) => file.name ?? (file.width ? "Picture" : file.pages ? "PDF" : file.media_type);
const about = (file) => dotted(file.pages && plural(file.pages, "page"), size(file.size));
const source = (task, file, query) => address(taskPath(task, "attachments", file.id), query);

const picture = (task, file, attributes) =>
  h("img", { src: source(task, file, { for_model: true }), width: file.width, height: file.height, ...attributes });

function showPicture(task, file) {
  openDialog(h("bdi", nameOf(file)), [
    picture(task, file, { class: "enlarged", alt: nameOf(file) }),
    h("a.row", { href: source(task, file), target: "_blank", rel: "noreferrer" },
      `Open the original (${size(file.size)})`, icon("external")),
  ], "wide");
}

/** A result of format 1 holds its file. It is saved as bytes with no type, so that the browser never renders it. */
function saveInline({ id, base64 }) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  h("a", { href, download: id }).click();
  URL.revokeObjectURL(href);
}

function tile(task, file) {
  const parts = [
    h("span.preview", file.width ? picture(task, file, { alt: "", loading: "lazy" }) : icon("file")),
    h("span.caption", h("bdi", nameOf(file)), h("span.faint", file.unseen ? "Not seen by the model" : about(file))),
  ];
  if (!file.width && !file.base64) return h("a.attachment", { href: source(task, file), download: true }, parts);
  const onclick = () => (file.width ? showPicture(task, file) : saveInline(file));
  return h("button.attachment", { type: "button", onclick }, parts);
}

export const attachmentList = (task, files) =>
  files?.length > 0 && h("ul.attachments", { "aria-label": "Attachments" }, files.map((file) => h("li", tile(task, file))));

/** A list that is drawn again only when it changes, so that its pictures are not fetched again. */
export class Attachments {
  node = h("div", { hidden: true });
  #files = [];

  show(task, files = []) {
    if (same(files, this.#files)) return;
    this.#files = files;
    fill(this.node, attachmentList(task, files)).hidden = !files.length;
  }
}

/** A form's field for files. `upload()` gives their ids, which are the same each time for the same files. */
export function attachmentField() {
  const input = h("input", { type: "file", multiple: true, accept: ACCEPTED });
  return {
    node: field("Attachments", input, `Optional: pictures or PDFs, of up to ${size(MAX_BYTES)} each.`),
    async upload() {
      const [files, ids] = [[...input.files], []];
      const tooLarge = files.find((file) => file.size > MAX_BYTES);
      if (tooLarge) throw new Mistake(`${tooLarge.name} is over the limit of ${size(MAX_BYTES)}.`);
      if (files.length > MAX_FILES) throw new Mistake(`The limit is ${MAX_FILES} files.`);
      for (const file of files) ids.push((await upload(file)).id);
      return ids.length ? ids : undefined;
    },
  };
}
