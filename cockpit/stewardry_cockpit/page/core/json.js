// JSON whose numbers keep every digit. An account number may well be beyond 2^53.

export const exactNumbers = typeof JSON.rawJSON === "function";

// Under these keys the API gives a tool's or a person's own JSON. Its other numbers are figures, to reckon with.
const VERBATIM = new Set(["arguments", "defaults", "before", "result", "output", "data", "value", "user"]);

function keepDigits(key, value, { source }) {
  return typeof value === "number" && source !== String(value) ? JSON.rawJSON(source) : value;
}

function withFigures(value) {
  if (JSON.isRawJSON(value)) return isExact(value.rawJSON) ? Number(value.rawJSON) : value;
  if (value && typeof value === "object") {
    for (const key of Object.keys(value)) if (!VERBATIM.has(key)) value[key] = withFigures(value[key]);
  }
  return value;
}

function isExact(source) {
  const digits = (number) => number.replace(/e.*|\D/gi, "").replace(/^0+|0+$/g, "");
  return /^-?\d+$/.test(source) ? Number.isSafeInteger(Number(source)) : digits(source) === digits(String(Number(source)));
}

/** Each number is written back as it was read: 80.10 stays 80.10. */
export const parse = (text) => JSON.parse(text, keepDigits);
export const parseResponse = (text) => withFigures(parse(text));
export const pretty = (value) => JSON.stringify(value, null, 2);
export const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);
export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

export function typeOf(value) {
  if (value === null) return "null";
  if (JSON.isRawJSON(value)) return "number";
  return Array.isArray(value) ? "array" : typeof value;
}

/** The value that the text spells, or `otherwise`. */
export function parseOr(text, otherwise) {
  try {
    return parse(text);
  } catch {
    return otherwise;
  }
}
