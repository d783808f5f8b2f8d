// The consents of whoever is signed in, and the requests for one. An issuer's response is taken here too.

import { ApiError, get, post } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { ago, timeLeft } from "../core/format.js";
import { link, replace } from "../core/router.js";
import { ask } from "../parts/dialogs.js";
import { action, button } from "../parts/forms.js";
import { empty, errorNotice, live, notice, toast } from "../parts/states.js";
import { heading, table } from "../parts/values.js";

const requestPath = (id, verb) => `/consent-requests/${encodeURIComponent(id)}/${verb}`;

export const connect = async (id) => location.assign((await post(requestPath(id, "start"))).url);
export const decline = (id) => post(requestPath(id, "decline")).then(() => toast("Declined."));

function askToRevoke({ id, service }) {
  ask("Revoke", {
    fields: h("p", "No task can then act as you at ", h("bdi", service), ", until you consent again."),
    submit: "Revoke",
    tone: "danger",
    async send() {
      const { at_issuer: atIssuer } = await post(`/consents/${encodeURIComponent(id)}/revoke`);
      toast(atIssuer ? "Revoked." : `Revoked here. Remove it in your account at ${service} too.`);
    },
  });
}

const SERVICE = ["Service", ({ service }) => h("strong", h("bdi", service)), "lead"];
const SCOPES = ["Scopes", ({ scopes }) => scopes.join(" ")];
const REQUESTS = [
  SERVICE,
  SCOPES,
  ["Expires", (request) => timeLeft(request.expires_at), "figure"],
  ["Answer", ({ id }) => h("div.row", { "data-key": id },
    action("Connect", () => connect(id), { tone: "primary" }), action("Decline", () => decline(id))), "figure"],
];
const GIVEN = [
  SERVICE,
  SCOPES,
  ["Given", (consent) => ago(consent.given_at), "figure"],
  ["Access", (consent) => button("Revoke…", () => askToRevoke(consent), { tone: "link", "data-key": consent.id }), "figure"],
];

async function finish(response, slot) {
  try {
    const { outcome, service } = await post("/consents", { response });
    const said = outcome === "given" ? `You have connected ${service}. Your tasks go on.` : `You have declined ${service}.`;
    fill(slot, notice(outcome === "given" ? "good" : "warn", said));
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    fill(slot, errorNotice(error));
  }
}

export function consentsView({ signal, query }) {
  const outcome = h("div", { role: "status" });
  if (query.consent_response) {
    replace(link("consents"));
    finish(query.consent_response, outcome);
  }
  const lists = live(signal, {
    every: 5,
    load: () => Promise.all([get("/consent-requests"), get("/consents")]),
    draw: ([requests, given]) => [
      requests.length > 0 && [h("h2", "Tasks wait for you"), table("Requests", REQUESTS, requests)],
      given.length > 0 && [h("h2", "Given"), table("Consents", GIVEN, given)],
      !requests.length && !given.length && empty("shield", "No consents", "No task waits for one of yours."),
    ],
  });
  return [heading("Consents", "The services at which tasks may act as you."), outcome, lists.node];
}
