// The API's errors, in words for a person. Those that it words for a program keep its text as their `detail`.

import { words } from "./format.js";

const BY_CODE = {
  already_marked: "Not marked: a colleague has marked it since.",
  unknown_token: "That token has already been revoked, or has expired.",
};
const BY_STATUS = {
  0: "The cockpit cannot be reached.",
  413: "That is too large to send. Shorten it, and try again.",
  500: "Something went wrong in the cockpit.",
  503: "The cockpit cannot reach a server that it needs.",
};

export class ApiError extends Error {
  /** The request was to change something, and nobody can say from this error whether it did. */
  unconfirmed = false;

  constructor(status, message, { code, detail, fields } = {}) {
    super(message);
    Object.assign(this, { status, code, detail, fields });
    this.passing = status === 0 || status === 429 || status >= 500;
  }
}

/** A sentence for each field that is wrong. `nameOf(key)` is what the person knows it as. */
export const complaints = (fields, nameOf = words) =>
  Object.entries(fields).map(([key, fault]) => `${key ? `${nameOf(key)} ${fault}` : words(fault)}`.replace(/[^.?]$/, "$&."))
    .join("\n");

/** `problem` is the response's JSON. Without one, it is a proxy that has answered. */
export function errorFor(status, { detail, code, fields } = {}) {
  if (fields) return new ApiError(status, complaints(fields), { code, fields });
  if (Object.hasOwn(BY_CODE, code)) return new ApiError(status, BY_CODE[code], { code });
  if (typeof detail !== "string") {
    const message = [413, 500].includes(status) ? BY_STATUS[status] : BY_STATUS[0];
    return new ApiError(status, message, { detail: status ? `HTTP status ${status}` : null });
  }
  return new ApiError(status, BY_STATUS[status] ?? detail, { code, detail: BY_STATUS[status] && detail });
}

/** For the error of a change. Only a refusal proves that nothing was done. */
export function withDoubt(error) {
  if (error.status !== 0 && !(error.status >= 500)) return error;
  return Object.assign(error, { unconfirmed: true, message: `${error.message} This may or may not have been done.` });
}

/** For a 401 to someone who was signed in. The sign-in page shows it. `unsent`: the request was to change something. */
export function sessionEnded(unsent) {
  const message = unsent
    ? "Your session had ended, so your last answer or change was not sent. Sign in, and send it again."
    : "Your session has ended. Sign in to go on.";
  return Object.assign(new ApiError(401, message, { code: "session_ended" }), { unsent });
}
