// Calls to the cockpit's API. Paths are relative, so a proxy may serve the page under a prefix.

import { parse, parseOr } from "./json.js";
import { queryString } from "./router.js";

const PATIENCE_MS = 45_000;

/** `changed`: this page has changed something. `unknown`: the server no longer knows who we are. */
export const news = new EventTarget();

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
    this.passing = status === 0 || status === 429 || status >= 500;
  }
}

const unreachable = () => Promise.reject(new ApiError(0, "The cockpit cannot be reached."));

export async function request(url, { method = "GET", body, headers, signal = AbortSignal.timeout(PATIENCE_MS) } = {}) {
  const response = await fetch(url, {
    method,
    signal,
    body: body && JSON.stringify(body),
    headers: { "X-Stewardry-Page": "1", ...(body && { "Content-Type": "application/json" }), ...headers },
  }).catch(unreachable);
  if (response.ok) return response;
  const detail = parseOr(await response.text().catch(unreachable))?.detail;
  if (response.status === 401 && url.startsWith("api/")) news.dispatchEvent(new Event("unknown"));
  throw new ApiError(response.status, detail ?? `The cockpit answered with status ${response.status}.`);
}

export const address = (path, query) => `api/v1${path}${queryString(query)}`;
export const taskPath = (id, ...rest) => ["/tasks", ...[id, ...rest].map(encodeURIComponent)].join("/");

const read = async (response) => parse(await response.text().catch(unreachable));

export const get = async (path, query) => read(await request(address(path, query)));

async function change(method, path, body) {
  try {
    return await read(await request(address(path), { method, body }));
  } finally {
    // A refusal is news too: it often means that what is on screen is out of date.
    setTimeout(() => news.dispatchEvent(new Event("changed")));
  }
}

export const post = (path, body = {}) => change("POST", path, body);
export const remove = (path) => change("DELETE", path);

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
