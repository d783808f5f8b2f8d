// Places are in the fragment: `#/VIEW?QUERY`, or `#/tasks/ID?QUERY`.

export function queryString(query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export function link(view, { id, query } = {}) {
  return `#/${view}${id ? `/${encodeURIComponent(id)}` : ""}${queryString(query)}`;
}

export const taskLink = (id, query) => link("tasks", { id, query });

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

export function here() {
  const [, view, id, query] = location.hash.match(/^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/s);
  return { view, id: view === "tasks" ? decoded(id) : "", query: Object.fromEntries(new URLSearchParams(query)) };
}

/** Changes the address without a visit, and leaves no entry in the history. */
export const replace = (place) => history.replaceState(history.state, "", place);

export const go = (place) => location.assign(place);
