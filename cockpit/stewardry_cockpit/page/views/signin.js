import { get, request, signIn } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { repeat } from "../core/polling.js";
import { here } from "../core/router.js";
import { button, field, form } from "../parts/forms.js";
import { brand } from "../parts/shell.js";
import { notice } from "../parts/states.js";
import { code } from "../parts/values.js";

const WANTED = "wanted";

/** Where someone was going before they were sent to the OIDC issuer. It is given once. */
export function wantedPlace() {
  try {
    const place = sessionStorage.getItem(WANTED);
    sessionStorage.removeItem(WANTED);
    return place;
  } catch {
    return null;
  }
}

function keepPlace() {
  if (!["", "signin"].includes(here().view)) sessionStorage.setItem(WANTED, location.hash);
}

export function signInView({ signal, error, done }) {
  const single = h("div.stack");
  let methods;
  repeat(signal, 3, async () => {
    if (methods) return;
    methods = await request("auth/methods").then((response) => response.json(), () => null);
    if (!methods?.oidc) return;
    fill(single, h("a.button", { href: "auth/login", onclick: keepPlace }, "Continue with single sign-on"),
      h("p.or.faint", "or"));
  });
  const token = h("input", { type: "password", name: "token", required: true, autocomplete: "off", placeholder: "stw_…" });
  return [
    brand(),
    h("div.panel",
      h("h1", "Sign in to the cockpit"),
      error && notice("bad", error),
      single,
      form({
        fields: field("Token", token, [code("stewardry token create"), " makes one."]),
        submit: "Sign in",
        send: () => signIn(token.value.trim()).then(done),
      })),
  ];
}

/** For a tab that showed `name`, once another tab has signed in as someone else. Going on is the person's choice. */
export function replacedView({ signal, name, done }) {
  const choice = h("div.stack", button("Continue", done));
  let offered;
  repeat(signal, 3, async () => {
    const now = (await get("/me").catch(() => null))?.name;
    if (now !== offered) fill(choice, button(now ? `Continue as ${now}` : "Continue", done, { tone: "primary" }));
    offered = now;
  });
  return [
    brand(),
    h("div.panel",
      h("h1", "Someone else has signed in"),
      notice("bad", "This tab was signed in as ", h("bdi", name), ", and another tab has replaced that sign-in. ",
        "Nothing has been done from here under the new name."),
      choice),
  ];
}
