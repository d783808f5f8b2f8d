// JSON whose numbers keep every digit. An account number may well be beyond 2^53.

export const exactNumbers = typeof JSON.rawJSON === "function";

const digits = (number) => number.replace(/e.*|\D/gi, "").replace(/^0+|0+$/g, "");

function keepDigits(key, value, { source }) {
  if (typeof value !== "number") return value;
  const exact = /^-?\d+$/.test(source) ? Number.isSafeInteger(value) : digits(source) === digits(String(value));
  return exact ? value : JSON.rawJSON(source);
}

export const parse = (text) => JSON.parse(text, keepDigits);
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
