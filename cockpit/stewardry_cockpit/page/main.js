// Which view is on screen: it follows from the address, and from who is signed in.

import "./cards/keys.js";
import { get, news, signIn } from "./core/api.js";
import { h, mount } from "./core/dom.js";
import { keepTimesFresh } from "./core/format.js";
import { exactNumbers } from "./core/json.js";
import { repeat } from "./core/polling.js";
import { here, link, replace } from "./core/router.js";
import { session } from "./core/session.js";
import { shell } from "./parts/shell.js";
import { empty, errorNotice, loading, notice } from "./parts/states.js";
import { taskView } from "./task/view.js";
import { arrivalsView } from "./views/arrivals.js";
import { auditView } from "./views/audit.js";
import { consentsView } from "./views/consents.js";
import { credentialsView } from "./views/credentials.js";
import { inboxView } from "./views/inbox.js";
import { overviewView } from "./views/overview.js";
import { shadowView } from "./views/shadow.js";
import { replacedView, signInView, wantedPlace } from "./views/signin.js";
import { startView } from "./views/start.js";
import { tasksView } from "./views/tasks.js";
import { tokensView } from "./views/tokens.js";
import { writesView } from "./views/writes.js";

const VIEWS = new Map([
  ["inbox", ["Inbox", inboxView]],
  ["tasks", ["Tasks", tasksView]],
  ["writes", ["Writes", writesView]],
  ["start", ["New task", startView]],
  ["overview", ["Overview", overviewView]],
  ["shadow", ["Shadow", shadowView]],
  ["events", ["Events", arrivalsView]],
  ["audit", ["Audit log", auditView]],
  ["consents", ["Consents", consentsView]],
  ["tokens", ["Tokens", tokensView]],
  ["credentials", ["Credentials", credentialsView]],
]);

const app = document.getElementById("app");
let frame = null;
let visit = new AbortController();

function leave() {
  visit.abort();
  visit = new AbortController();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  return visit.signal;
}

function withoutShell(content) {
  frame?.close();
  frame = null;
  mount(app, h("main.doorway", content));
}

function askToSignIn(error) {
  session.me = null;
  document.title = "Sign in · Stewardry";
  const signal = leave();
  withoutShell(signInView({ signal, error, done: arrive }));
  app.querySelector("input").focus();
}

function sayReplaced() {
  const { name } = session.me;
  session.me = null;
  document.title = "Signed out · Stewardry";
  withoutShell(replacedView({ signal: leave(), name, done: arrive }));
}

function show(signal) {
  if (["", "signin"].includes(here().view)) replace(wantedPlace() ?? link("inbox"));
  const place = here();
  const lost = () => empty("search", "There is no such page", h("a", { href: link("inbox") }, "Go to the inbox"));
  const [title, view] = place.id ? [place.id, taskView] : (VIEWS.get(place.view) ?? ["Not found", lost]);
  frame ??= shell(app, () => askToSignIn());
  frame.show(place.view, title, view({ ...place, signal }), signal);
}

async function arrive() {
  const signal = leave();
  const { view, id, query } = here();
  const { token, ...rest } = query;
  if (token !== undefined) replace(link(view, { id, query: rest }));
  else if (session.me) return show(signal);
  session.me = null;
  withoutShell(loading());

  repeat(signal, 3, async () => {
    try {
      if (token) await signIn(token);
      else session.me = await get("/me");
    } catch (error) {
      if (signal.aborted) return;
      if (error.passing) withoutShell(errorNotice(error, true));
      else askToSignIn(token || error.status !== 401 ? error.message : query.error);
      return;
    }
    if (signal.aborted) return;
    show(leave());
  });
}

if (exactNumbers) {
  news.addEventListener("unknown", ({ detail }) => (session.me || detail.unsent) && askToSignIn(detail.message));
  news.addEventListener("replaced", sayReplaced);
  addEventListener("hashchange", arrive);
  keepTimesFresh();
  arrive();
} else {
  withoutShell(notice("bad", "This browser would round large numbers in what you approve. Please update it."));
}
