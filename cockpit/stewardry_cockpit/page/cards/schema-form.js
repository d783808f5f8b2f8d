// Fields for a tool's arguments, from its JSON schema. The server validates; this only gets the types right.

import { h } from "../core/dom.js";
import { asText, parse, parseOr, pretty, same, typeOf } from "../core/json.js";
import { Mistake, field, select, textarea } from "../parts/forms.js";

const MOST_REFERENCES = 8;
const BOUNDS = { minimum: "at least", exclusiveMinimum: "over", maximum: "at most", exclusiveMaximum: "under" };

/** The plain schemas that one stands for, with references followed and unions spread out. */
function alternatives(schema, root, depth = 0) {
  if (typeOf(schema) !== "object" || depth > MOST_REFERENCES) return [{}];
  const { $ref, anyOf, oneOf, allOf, ...own } = schema;
  const target = $ref?.split("/").slice(1).reduce((node, name) => node?.[name], root);
  const parts = $ref ? [target] : (anyOf ?? oneOf ?? (allOf?.length === 1 ? allOf : null));
  if (parts) return parts.flatMap((part) => alternatives(part, root, depth + 1)).map((each) => ({ ...each, ...own }));
  return Array.isArray(own.type) ? own.type.map((type) => ({ ...own, type })) : [own];
}

function listed(schema) {
  if ("const" in schema) return [schema.const];
  return schema.enum ?? { boolean: [true, false], null: [null] }[schema.type];
}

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

function inputFor(name, schemas, value, required) {
  if (schemas.every(listed)) return choiceInput(schemas.flatMap(listed), value, required);
  const types = new Set(schemas.map(({ type }) => type).filter((type) => type !== "null"));
  const only = (...allowed) => [...types].every((type) => allowed.includes(type));
  if (only("string") && typeof (value ?? "") === "string") return textInput(value);
  if (only("string", "number", "integer")) return numberInput(name, value, types);
  return jsonInput(name, value);
}

function hintFor(schemas, required, kind) {
  const bounds = Object.entries(BOUNDS).flatMap(([key, words]) =>
    schemas.filter((schema) => key in schema).map((schema) => `${words} ${asText(schema[key])}`));
  const defaulted = schemas.find((schema) => schema.default != null);
  const terms = [!required && "optional", defaulted && `${asText(defaulted.default)} if not set`, kind, ...bounds];
  const description = schemas.find((schema) => schema.description)?.description;
  return [description, terms.filter(Boolean).join(", ")].filter(Boolean).join(" · ");
}

function argumentField(name, schemas, value, required) {
  const { control, read, kind } = inputFor(name, schemas, value, required);
  const nullable = schemas.some(({ type }) => type === "null");
  const untouched = control.value;
  return {
    node: field(name, control, hintFor(schemas, required, kind)),
    read() {
      // A control changes line endings and the like, so an argument that nobody touched does not pass through it.
      if (control.value === untouched) return value;
      if (control.value === "" && nullable) return null;
      return control.value === "" && !required ? undefined : read();
    },
  };
}

function fixedField(name, value) {
  const control = h("input", { value: asText(value), readonly: true });
  return { node: field(name, control, "The runtime sets this."), read: () => value };
}

function wholeEditor(given) {
  const { control, read } = jsonInput("The arguments", given);
  return {
    fields: field("Arguments", control, "JSON"),
    read() {
      const edited = read();
      if (typeOf(edited) !== "object") throw new Mistake("The arguments should be a JSON object.");
      return edited;
    },
  };
}

/** `read` gives all of the arguments, or throws a `Mistake`. Without a tool's properties, they are edited as JSON. */
export function argumentsEditor(tool, given) {
  const [schema, ...others] = alternatives(tool?.parameters, tool?.parameters);
  const properties = new Map(Object.entries(schema.properties ?? {}));
  if (others.length || !properties.size) return wholeEditor(given);

  const values = new Map(Object.entries(given));
  const names = new Set([...[...properties.keys()].filter((name) => !tool.fixed.includes(name)), ...values.keys()]);
  const fields = [...names].map((name) => {
    if (tool.fixed.includes(name)) return [name, fixedField(name, values.get(name))];
    const schemas = alternatives(properties.get(name), tool.parameters);
    return [name, argumentField(name, schemas, values.get(name), schema.required?.includes(name))];
  });
  return {
    fields: fields.map(([, { node }]) => node),
    read: () =>
      Object.fromEntries(fields.map(([name, { read }]) => [name, read()]).filter(([, value]) => value !== undefined)),
  };
}
