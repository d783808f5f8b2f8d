import { post, remove } from "../core/api.js";
import { h } from "../core/dom.js";
import { ago, timeLeft } from "../core/format.js";
import { isAdmin, isMe, session } from "../core/session.js";
import { ask, openDialog } from "../parts/dialogs.js";
import { button, field } from "../parts/forms.js";
import { paged } from "../parts/lists.js";
import { empty, notice, toast } from "../parts/states.js";
import { tenantBadge, tenantField } from "../parts/tenants.js";
import { code, heading, table } from "../parts/values.js";

function askToCreate() {
  ask("New token", {
    fields: [
      field("Name", h("input", { name: "name", required: true }), "Whom its answers are recorded as."),
      field("Roles", h("input", { name: "roles", required: true, value: "viewer" }),
        "With commas: viewer, operator, admin, requester, or any role that approvals name."),
      tenantField("Its holder reaches nothing outside this tenant. Without one, they reach every tenant."),
      field("Expires after", h("input", { name: "expires" }), "Such as 30d. The default is never."),
    ],
    submit: "Create token",
    async send({ roles = "", ...rest }) {
      const { token } = await post("/tokens", { ...rest, roles: roles.split(",").map((r) => r.trim()).filter(Boolean) });
      const secret = h("input.mono", { value: token, readonly: true, onfocus: () => secret.select() });
      openDialog("Your new token", [notice("warn", "Copy it now. It cannot be shown again."), field("Token", secret)]);
    },
  });
}

const revoke = ({ id }, query) => remove(`/tokens/${encodeURIComponent(id)}`, query).then(() => toast("Revoked."));

function warnOfLastAdmin(token) {
  ask("This is the last admin’s token", {
    fields: [
      notice("bad", "Nothing is revoked yet. Without this token, nobody can make tokens or set budgets here, ",
        "unless single sign-on makes them an admin."),
      h("p", "Make another first. Otherwise it takes ", code("stewardry token create"), ", with access to the database."),
    ],
    submit: "Revoke anyway",
    tone: "danger",
    cancelLabel: "Keep it",
    send: () => revoke(token, { force: true }),
  });
}

function askToRevoke(token) {
  ask("Revoke", {
    fields: [
      h("p", `This token of ${token.name}${token.tenant ? ` in ${token.tenant}` : ""} ends, with its sessions.`),
      isMe(token.name) && token.tenant === session.me.tenant && notice("warn", "It is your own. If you signed in with it, you are signed out."),
    ],
    submit: "Revoke",
    tone: "danger",
    send: () => revoke(token).catch((error) => {
      if (error.code !== "last_admin") throw error;
      warnOfLastAdmin(token);
    }),
  });
}

const COLUMNS = [
  ["Name", ({ name, tenant }) => [h("strong", name), " ", tenantBadge(tenant)], "lead"],
  ["Roles", ({ roles }) => roles.join(", ")],
  ["Created", (token) => ago(token.created_at), "figure"],
  ["Expires", (token) => (token.expires_at ? timeLeft(token.expires_at) : "Never"), "figure"],
  ["Access", (token) => button("Revoke…", () => askToRevoke(token), { tone: "link", "data-key": token.id }), "figure"],
];

export function tokensView({ signal }) {
  if (!isAdmin()) return empty("shield", "You cannot see tokens", "That takes the role admin.");
  return [
    heading("Tokens", "Who can use the cockpit and its API.", button("New token", askToCreate, { symbol: "plus" })),
    paged(signal, { path: "/tokens", every: 15, draw: (tokens) => table("Tokens", COLUMNS, tokens) }),
  ];
}
