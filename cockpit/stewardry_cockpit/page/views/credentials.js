import { post, remove } from "../core/api.js";
import { h } from "../core/dom.js";
import { ago } from "../core/format.js";
import { isAdmin, session } from "../core/session.js";
import { ask } from "../parts/dialogs.js";
import { button, field, textarea } from "../parts/forms.js";
import { paged } from "../parts/lists.js";
import { empty, toast } from "../parts/states.js";
import { heading, table } from "../parts/values.js";

const whose = ({ tenant, user }) => [user && `the user ${user}`, tenant && `the tenant ${tenant}`].filter(Boolean).join(" of ");

// Not a password field, which would drop a private key's line breaks and offer to save the value.
const valueField = () => field("Value", textarea("value", { required: true, autocomplete: "off", spellcheck: "false" }),
  "It cannot be shown again.");

const save = (credential) => post("/credentials", credential).then(() => toast("Saved."));

function askToSet() {
  ask("Set a credential", {
    fields: [
      field("Name", h("input", { name: "name", required: true }), "As the agent names it. One of the same name is replaced."),
      !session.me.tenant && field("Tenant", h("input", { name: "tenant" })),
      field("User", h("input", { name: "user" }), "A user's id. Without one, it is for all of the tenant's tasks."),
      valueField(),
    ],
    submit: "Save",
    send: save,
  });
}

function askToReplace({ name, tenant, user }) {
  ask(`Replace ${name}`, {
    fields: [h("p", `From now on, calls for ${whose({ tenant, user })} carry the new value.`), valueField()],
    submit: "Replace",
    send: ({ value }) => save({ name, tenant, user, value }),
  });
}

function askToDelete({ name, tenant, user }) {
  const then = user && tenant ? "use the tenant's, or are handed over if it has none" : "are handed over";
  ask(`Delete ${name}`, {
    fields: [h("p", `Tasks of ${whose({ tenant, user })} that need it ${then}.`)],
    submit: "Delete",
    tone: "danger",
    send: () => remove(`/credentials/${encodeURIComponent(name)}`, { tenant, user }).then(() => toast("Deleted.")),
  });
}

function actions(credential) {
  const key = JSON.stringify([credential.tenant, credential.user, credential.name]);
  return h("div.row",
    button("Replace…", () => askToReplace(credential), { tone: "link", "data-key": `replace ${key}` }),
    button("Delete…", () => askToDelete(credential), { tone: "link", "data-key": `delete ${key}` }));
}

const COLUMNS = [
  ["Name", ({ name }) => h("strong", name), "lead"],
  ["For", whose],
  ["Set", (credential) => ago(credential.set_at), "figure"],
  ["By", (credential) => credential.set_by],
  ["Change", actions],
];

const draw = (credentials) => (credentials.length ? table("Credentials", COLUMNS, credentials)
  : empty("key", "No credentials", "Set one for each name that an agent’s tools or model ask for."));

export function credentialsView({ signal }) {
  if (!isAdmin()) return empty("shield", "You cannot see credentials", "That takes the role admin.");
  return [
    heading("Credentials", "The keys that tools and models use for a tenant or a user.",
      button("Set a credential", askToSet, { symbol: "plus" })),
    paged(signal, { path: "/credentials", every: 15, draw }),
  ];
}
