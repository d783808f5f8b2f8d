// What is around every view: the navigation, the inbox's count, the emergency stop and the account.

import { get, signOut } from "../core/api.js";
import { h, mount, spelt } from "../core/dom.js";
import { keepPlace } from "../core/place.js";
import { repeat } from "../core/polling.js";
import { link } from "../core/router.js";
import { isAdmin, isOperator, readsAll, session } from "../core/session.js";
import { action, button } from "./forms.js";
import { icon } from "./icons.js";
import { toast } from "./states.js";
import { haltBanner, stopButton } from "./stop.js";

const MOST_COUNTED = 99;
const NEXT_THEME = { system: "dark", dark: "light", light: "system" };

export const brand = () => h("span.brand", h("img", { src: "page/icon.svg", alt: "" }), h("span", "Stewardry"));

function switchTheme() {
  const { dataset } = document.documentElement;
  dataset.theme = NEXT_THEME[dataset.theme] ?? "system";
  toast(dataset.theme === "system" ? "The theme follows your system." : `The theme is ${dataset.theme}.`);
  try {
    localStorage.setItem("theme", dataset.theme);
  } catch {
    // Without storage, the choice lasts until the page is closed.
  }
}

function account(signedOut) {
  const { name, roles, tenant } = session.me;
  return h("div.account",
    h("div.who", h("strong", { title: name }, name), h("span.faint", roles.join(", "), tenant && ` in ${tenant}`)),
    button("Switch theme", switchTheme, { tone: "bare", symbol: "theme", title: "Switch theme" }),
    action("Sign out", () => signOut().then(signedOut), { tone: "bare", symbol: "leave", title: "Sign out" }));
}

export function shell(app, signedOut) {
  const open = new AbortController();
  const count = h("span.count");
  const main = h("main.stack", { tabindex: -1 });
  const entry = (view, name, symbol, extra) => h("a", { href: link(view) }, icon(symbol), h("span", name), extra);
  const nav = h("nav", { "aria-label": "Main" },
    entry("inbox", "Inbox", "inbox", count),
    entry("tasks", "Tasks", "list"),
    entry("writes", "Writes", "file"),
    entry("overview", "Overview", "chart"),
    entry("shadow", "Shadow", "eye"),
    entry("events", "Events", "bolt"),
    readsAll() && entry("audit", "Audit", "check"),
    entry("consents", "Consents", "person"),
    isAdmin() && entry("tokens", "Tokens", "key"),
    isAdmin() && entry("credentials", "Credentials", "shield"));
  let title = "";

  function retitle() {
    document.title = `${count.textContent && `(${count.textContent}) `}${spelt(title)} · Stewardry`;
  }

  repeat(open.signal, 5, async () => {
    const page = await get("/inbox", { limit: MOST_COUNTED }).catch(() => null);
    if (!page || open.signal.aborted) return;
    count.textContent = page.next ? `${MOST_COUNTED}+` : page.items.length || "";
    retitle();
  }, { whileHidden: true });

  mount(app, h("div.shell",
    button("Skip to content", () => main.focus(), { tone: "skip" }),
    h("header.sidebar",
      brand(),
      isOperator() && h("a.button.new", { href: link("start") }, icon("plus"), h("span", "New task")),
      nav,
      isOperator() && stopButton(),
      account(signedOut)),
    h("div.stage", haltBanner(open.signal), main)));

  return {
    close: () => open.abort(),
    show(view, name, content, signal) {
      for (const each of nav.children) each.ariaCurrent = each.hash === link(view) ? "page" : null;
      const current = nav.querySelector("[aria-current]");
      if (current) nav.scrollLeft = current.offsetLeft - (nav.clientWidth - current.offsetWidth) / 2;
      mount(main, content);
      keepPlace(main, signal);
      if (title) (main.querySelector("[autofocus]") ?? main).focus({ preventScroll: true });
      title = name;
      retitle();
    },
  };
}
