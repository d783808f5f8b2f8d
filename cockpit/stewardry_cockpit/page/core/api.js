// Calls to the cockpit's API. Paths are relative, so a proxy may serve the page under a prefix.

import { discardAllDrafts } from "./drafts.js";
import { ApiError, errorFor, sessionEnded, withDoubt } from "./errors.js";
import { parseOr, parseResponse } from "./json.js";
import { queryString } from "./router.js";
import { session } from "./session.js";

const PATIENCE_MS = 45_000;
const UPLOAD_PATIENCE_MS = 300_000;

/**
 * `changed`: this page has changed something. `unknown`: the server no longer knows who we are, and `detail` is the
 * error. `replaced`: someone else has signed in, in another tab.
 */
export const news = new EventTarget();

export { ApiError };

const unreachable = () => Promise.reject(errorFor(0));

export async function request(url, { method = "GET", body, headers, signal = AbortSignal.timeout(PATIENCE_MS) } = {}) {
  const { me } = session;
  const response = await fetch(url, {
    method,
    signal,
    body: body instanceof Blob ? body : body && JSON.stringify(body),
    headers: {
      "X-Stewardry-Page": "1",
      // All tabs share one cookie, so the server is told whose name this one shows.
      ...(me && { "Stewardry-As": encodeURIComponent(me.name), "Stewardry-As-Tenant": me.tenant ?? "" }),
      ...(body && { "Content-Type": body instanceof Blob ? "application/octet-stream" : "application/json" }),
      ...headers,
    },
  }).catch(unreachable);
  if (response.ok) return response;
  const error = errorFor(response.status, parseOr(await response.text().catch(unreachable)) ?? {});
  if (error.code === "signed_in_as_other" && me === session.me) news.dispatchEvent(new Event("replaced"));
  if (response.status !== 401 || !url.startsWith("api/") || !me) throw error;
  const ended = sessionEnded(method !== "GET");
  news.dispatchEvent(new CustomEvent("unknown", { detail: ended }));
  throw ended;
}

export async function signIn(token) {
  if (!/^[!-~]+$/.test(token)) throw new ApiError(401, "That is not a token. A token starts with stw_.");
  const response = await request("auth/session", { method: "POST", headers: { Authorization: `Bearer ${token}` } });
  session.me = await response.json();
}

export const signOut = () => request("auth/session", { method: "DELETE" }).then(discardAllDrafts);

export const address = (path, query) => `api/v1${path}${queryString(query)}`;
export const taskPath = (id, ...rest) => ["/tasks", ...[id, ...rest].map(encodeURIComponent)].join("/");

const read = async (response) => parseResponse(await response.text().catch(unreachable));

export const get = async (path, query) => read(await request(address(path, query)));

async function change(method, path, body) {
  try {
    return await read(await request(address(path), { method, body }));
  } catch (error) {
    throw body?.dry_run ? error : withDoubt(error);
  } finally {
    // A refusal is news too: it often means that what is on screen is out of date.
    setTimeout(() => news.dispatchEvent(new Event("changed")));
  }
}

export const post = (path, body = {}) => change("POST", path, body);
export const remove = (path, query) => change("DELETE", path + queryString(query));

export async function upload(file) {
  const signal = AbortSignal.timeout(UPLOAD_PATIENCE_MS);
  return read(await request(address("/attachments", { name: file.name }), { method: "POST", body: file, signal }));
}

/** The first `count` pages of a list, as one. */
export async function getPages(path, query, count) {
  const items = [];
  let cursor;
  do {
    const page = await get(path, { ...query, cursor });
    items.push(...page.items);
    cursor = page.next;
  } while (cursor && --count > 0);
  return { items, more: Boolean(cursor) };
}
