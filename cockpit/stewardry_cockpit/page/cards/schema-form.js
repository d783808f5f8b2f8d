// A form for a tool's arguments, nested as they are.
//
// An editor has a `node`; `read()`, which gives its value, `undefined` if that is left out, or throws a `Mistake`; and
// `state()`, which `restore` takes. A place is what it edits: the `value`, its `schema`, whether it is `required`, its
// `label`, its full `name`, its `depth`, and the `root` schema.

import { fill, h, mount } from "../core/dom.js";
import { parse, pretty } from "../core/json.js";
import { holdingMoved } from "../core/steady.js";
import { Mistake, action } from "../parts/forms.js";
import { alternatives, hintFor, isNullable, shapeOf } from "./schemas.js";
import { fixedEditor, jsonEditor, valueEditor } from "./value-editors.js";

// Past either of these, a value is edited as JSON.
const DEEPEST = 6;
const LONGEST_LIST = 100;

/** A button that changes which fields there are. The form hears of that as it does of typing. */
function reshaping(label, within, change) {
  return action(label, () => holdingMoved(() => {
    change();
    within.dispatchEvent(new Event("input", { bubbles: true }));
  }), { tone: "link", "data-key": "reshape" });
}

function inside({ name, depth, root }, key, rest) {
  return { label: key, name: depth ? `${name}.${key}` : key, depth: depth + 1, root, ...rest };
}

function editorFor(place) {
  const schemas = alternatives(place.schema, place.root);
  const tooLarge = place.depth > DEEPEST || (Array.isArray(place.value) && place.value.length > LONGEST_LIST);
  const shape = !tooLarge && shapeOf(schemas, place.value, place.root);
  return shape ? groupEditor(place, schemas, shape) : valueEditor(place, schemas);
}

function objectEditor(place, shape, fixed = []) {
  const [described, values] = [shape.properties, place.value].map((each) => new Map(Object.entries(each ?? {})));
  const keys = new Set([...[...described.keys()].filter((key) => !fixed.includes(key)), ...values.keys()]);
  const parts = new Map([...keys].map((key) => {
    const [value, schema] = [values.get(key), described.get(key) ?? shape.additionalProperties];
    const required = shape.required?.includes(key);
    return [key, fixed.includes(key) ? fixedEditor(key, value) : editorFor(inside(place, key, { value, schema, required }))];
  }));
  const editors = [...parts.values()];
  const inGivenOrder = [...new Set([...values.keys(), ...keys])];
  return {
    node: h("div.editor", editors.map(({ node }) => node)),
    read: () =>
      Object.fromEntries(inGivenOrder.map((key) => [key, parts.get(key).read()]).filter(([, each]) => each !== undefined)),
    state: () => editors.map((editor) => editor.state()),
    restore: (states) => editors.forEach((editor, index) => editor.restore(states[index])),
  };
}

/** A row keeps the number that it had in the call, so removing one renames no other. */
function listEditor(place, shape) {
  const given = place.value ?? [];
  const rows = new Map();
  const list = h("div.stack");
  const node = h("div.stack", list);

  function add(index) {
    const schema = shape.prefixItems?.[index] ?? shape.items;
    const { name, ...rest } = inside(place, index, { value: given[index], schema, required: true });
    const editor = editorFor({ ...rest, name, label: name });
    const row = h("div.entry", editor.node, h("div.row", reshaping(`Remove ${name}`, node, () => {
      rows.delete(index);
      row.remove();
      node.closest("form").focus({ preventScroll: true });
    })));
    rows.set(index, editor);
    list.append(row);
    return editor;
  }

  function read([index, editor]) {
    const value = editor.read();
    if (value === undefined) throw new Mistake(`${place.name}.${index} is empty. Fill it in, or remove it.`);
    return value;
  }

  const addNew = () => add(Math.max(given.length - 1, ...rows.keys()) + 1).node.querySelector("[id^=field]")?.focus();
  node.append(h("div.row", reshaping(`Add to ${place.name}`, node, addNew)));
  given.forEach((_, index) => add(index));
  return {
    node,
    read: () => [...rows].map(read),
    state: () => [...rows].map(([index, editor]) => [index, editor.state()]),
    restore(states) {
      rows.clear();
      list.replaceChildren();
      for (const [index, state] of states) add(index).restore(state);
    },
  };
}

/** An object or a list. One that the call leaves out has no fields, and stays out, until it is asked for. */
function groupEditor(place, schemas, shape) {
  const { label, name, value, required } = place;
  const nullable = isNullable(schemas);
  const [content, controls, hint] = [h("div"), h("div.row"), hintFor(schemas, required)];
  const node = h("fieldset.group", h("legend", label), hint && h("p.hint", hint), content);
  const optional = nullable || !required;
  let [inner, present] = [null, false];

  function show(wanted) {
    present = wanted;
    if (present) inner ??= (shape.type === "array" ? listEditor : objectEditor)(place, shape);
    mount(content, present && inner.node);
    const away = nullable && value !== undefined ? `Set ${name} to null` : `Leave out ${name}`;
    fill(controls, reshaping(present ? away : `Fill in ${name}`, node, () => show(!present)));
  }

  show(value != null || !optional);
  if (optional) node.append(controls);
  return {
    node,
    read: () => (present ? inner.read() : nullable && value !== undefined ? null : undefined),
    state: () => (present ? inner.state() : null),
    restore(state) {
      show(state !== null);
      if (present) inner.restore(state);
    },
  };
}

/** The editor of all the arguments. It can change to JSON and back, for what fields cannot say, such as a new key. */
export function argumentsEditor(tool, given) {
  const root = tool?.parameters;
  const [content, controls] = [h("div"), h("div.row")];
  const node = h("div.stack.tight", content, controls);
  let shown;

  function show(value, asJson) {
    const shape = shapeOf(alternatives(root, root), value, root);
    const editor = shape && !asJson ? objectEditor({ value, root, depth: 0 }, shape, tool?.fixed) : jsonEditor(value);
    shown = { value, asJson, editor };
    mount(content, editor.node);
    fill(controls, shape && reshaping(asJson ? "Edit as fields" : "Edit as JSON", node, () => show(editor.read(), !asJson)));
  }

  show(given, false);
  const basis = JSON.stringify([tool, given]);
  return {
    node,
    read: () => shown.editor.read(),
    state: () => ({ basis, value: pretty(shown.value), asJson: shown.asJson, inner: shown.editor.state() }),
    restore(state) {
      if (state.basis !== basis) return; // It was typed over other arguments, or under another schema.
      show(parse(state.value), state.asJson);
      shown.editor.restore(state.inner);
    },
  };
}
