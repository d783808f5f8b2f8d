// What a tool's JSON schema says of one value.

import { asText, same, typeOf } from "../core/json.js";

const MOST_REFERENCES = 8;
const BOUNDS = { minimum: "at least", exclusiveMinimum: "over", maximum: "at most", exclusiveMaximum: "under" };

/** The plain schemas that one stands for, with references followed and unions spread out. */
export function alternatives(schema, root, depth = 0) {
  if (typeOf(schema) !== "object" || depth > MOST_REFERENCES) return [{}];
  const { $ref, anyOf, oneOf, allOf, ...own } = schema;
  const target = $ref?.split("/").slice(1).reduce((node, name) => node?.[name], root);
  const parts = $ref ? [target] : (anyOf ?? oneOf ?? (allOf?.length === 1 ? allOf : null));
  if (parts) return parts.flatMap((part) => alternatives(part, root, depth + 1)).map((each) => ({ ...each, ...own }));
  return Array.isArray(own.type) ? own.type.map((type) => ({ ...own, type })) : [own];
}

/** All the values that a schema allows, if it lists them. */
export function listed(schema) {
  if ("const" in schema) return [schema.const];
  return schema.enum ?? { boolean: [true, false], null: [null] }[schema.type];
}

export const isNullable = (schemas) => schemas.some(({ type }) => type === "null");

const declaredType = ({ type, properties, items }) => type ?? (properties ? "object" : items && "array");

/** Whether an object has the keys that one choice of a union requires, and any tag that it sets. */
function fits({ properties = {}, required = [] }, value, root) {
  const allows = ([name, schema]) => !Object.hasOwn(value, name) ||
    alternatives(schema, root).some((each) => listed(each)?.some((one) => same(one, value[name])) ?? true);
  return required.every((name) => Object.hasOwn(value, name)) && Object.entries(properties).every(allows);
}

/** The one schema by which an object or a list can be edited part by part. Null for any other value. */
export function shapeOf(schemas, value, root) {
  const open = schemas.filter((schema) => !listed(schema));
  const type = value == null ? open.length === 1 && declaredType(open[0]) : typeOf(value);
  if (!open.length || !["object", "array"].includes(type)) return null;
  let choices = open.filter((schema) => declaredType(schema) === type);
  if (choices.length > 1) choices = choices.filter((schema) => fits(schema, value, root));
  const shape = { ...(choices.length === 1 && choices[0]), type };
  return type === "array" || Object.keys({ ...shape.properties, ...value }).length ? shape : null;
}

export function hintFor(schemas, required, kind) {
  const bounds = Object.entries(BOUNDS).flatMap(([key, words]) =>
    schemas.filter((schema) => key in schema).map((schema) => `${words} ${asText(schema[key])}`));
  const defaulted = schemas.find((schema) => schema.default != null);
  const terms = [!required && "optional", defaulted && `${asText(defaulted.default)} if not set`, kind, ...bounds];
  const description = schemas.find((schema) => schema.description)?.description;
  return [description, terms.filter(Boolean).join(", ")].filter(Boolean).join(" · ");
}
