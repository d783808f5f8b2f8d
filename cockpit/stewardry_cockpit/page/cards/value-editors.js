// Editors of one field each. The server validates; these only get the types right.

import { fill, h } from "../core/dom.js";
import { asText, parse, parseOr, pretty, same, typeOf } from "../core/json.js";
import { Mistake, field, select, textarea } from "../parts/forms.js";
import { hintFor, isNullable, listed } from "./schemas.js";

function choiceInput(values, value, required) {
  const offered = [...(required ? [] : [undefined]), ...values];
  if (!offered.some((each) => same(each, value))) offered.unshift(value);
  const options = offered.map((each, index) => [index, each === undefined ? "(not set)" : asText(each)]);
  const control = select({}, options, offered.findIndex((each) => same(each, value)));
  return { control, read: () => offered[control.selectedIndex] };
}

function textInput(value) {
  const text = value ?? "";
  const long = text.length > 60 || /[\r\n]/.test(text);
  const control = long ? textarea(null, { value: text, rows: 3 }) : h("input", { value: text, dir: "auto" });
  return { control, read: () => control.value };
}

/** A decimal may be a number or a string. It stays a string if it was one, as the server would round a number. */
function numberInput(name, value, types) {
  const control = h("input", { value: value == null ? "" : asText(value), autocomplete: "off" });
  const integer = !types.has("number");
  function read() {
    const text = control.value.trim();
    const number = parseOr(text);
    const valid = typeOf(number) === "number" && (!integer || /^-?\d+$/.test(text));
    const fragile = !integer && JSON.isRawJSON(number);
    if (types.has("string") && (!valid || typeof value === "string" || fragile)) return text;
    if (valid) return number;
    throw new Mistake(`${name} should be ${integer ? "a whole number" : "a number, such as 12.5"}.`);
  }
  return { control, read };
}

function jsonInput(name, value) {
  const text = pretty(value) ?? "";
  const rows = Math.min(text.split("\n").length + 1, 14);
  const control = textarea(null, { value: text, rows, class: "mono", dir: "ltr", spellcheck: "false" });
  function read() {
    try {
      return parse(control.value);
    } catch (error) {
      throw new Mistake(`${name} should be JSON: ${error.message}`);
    }
  }
  return { control, read, kind: "JSON" };
}

function inputFor(name, declared, value, required) {
  // Where the schema names no type, the value keeps the one that it has.
  const schemas = value == null ? declared : declared.map((schema) => ({ type: typeOf(value), ...schema }));
  if (schemas.every(listed)) return choiceInput(schemas.flatMap(listed), value, required);
  const types = new Set(schemas.map(({ type }) => type).filter((type) => type !== "null"));
  const only = (...allowed) => [...types].every((type) => allowed.includes(type));
  if (only("string") && typeof (value ?? "") === "string") return textInput(value);
  if (only("string", "number", "integer")) return numberInput(name, value, types);
  return jsonInput(name, value);
}

/** What `readValue` finds wrong is said beside the field, as it is typed. */
function editorOf(label, control, hint, readValue) {
  const [node, fault] = [field(label, control, hint), h("p.urgent.small", { role: "status", hidden: true })];
  control.after(fault);

  function check() {
    let found;
    try {
      found = { value: readValue() };
    } catch (error) {
      if (!(error instanceof Mistake)) throw error;
      found = { mistake: Object.assign(error, { control }) };
    }
    fill(fault, found.mistake?.message).hidden = !found.mistake;
    control.ariaInvalid = found.mistake ? "true" : null;
    return found;
  }

  function read() {
    const { value, mistake } = check();
    if (mistake) throw mistake;
    return value;
  }

  function restore(text) {
    control.value = text;
    check();
  }

  control.addEventListener("input", check);
  return { node, read, state: () => control.value, restore };
}

export function valueEditor({ label, name, value, required }, schemas) {
  const { control, read, kind } = inputFor(name, schemas, value, required);
  const untouched = control.value;
  return editorOf(label, control, hintFor(schemas, required, kind), () => {
    // A control changes line endings and the like, so an argument that nobody touched does not pass through it.
    if (control.value === untouched) return value;
    if (control.value === "" && isNullable(schemas)) return null;
    return control.value === "" && !required ? undefined : read();
  });
}

export const fixedEditor = (label, value) =>
  editorOf(label, h("input", { value: asText(value), readonly: true }), "The runtime sets this.", () => value);

export function jsonEditor(given) {
  const { control, read } = jsonInput("The arguments", given);
  return editorOf("Arguments", control, "JSON", () => {
    const edited = read();
    if (typeOf(edited) !== "object") throw new Mistake("The arguments should be a JSON object.");
    return edited;
  });
}
