// What the platform's staff see of tenants. A tenant's own people, and a cockpit with no tenants, get none of it.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { cut } from "../core/format.js";
import { isPlatform } from "../core/session.js";
import { field, option, select } from "./forms.js";
import { badge } from "./values.js";

const PREFIX = /^tenant~([^~]+)~/;

/** Unhides `node` if there are tenants. If they cannot be read, the view around it says what is wrong. */
function onceThereAreTenants(node, withNames = () => {}) {
  get("/tenants").then((names) => {
    withNames(names);
    if (names.length) node.hidden = false;
  }, () => {});
  return node;
}

export function tenantChoice({ tenant }) {
  if (!isPlatform()) return null;
  const options = [["", "All tenants"], ...(tenant ? [[tenant, tenant]] : [])];
  const node = select({ name: "tenant", "aria-label": "Tenant", hidden: !tenant }, options, tenant);
  const offer = (names) => node.append(...names.filter((name) => name !== tenant).map((name) => option(name, name)));
  return onceThereAreTenants(node, offer);
}

export function tenantField(hint) {
  const input = h("input", { name: "tenant", autocomplete: "off", autocapitalize: "off" });
  return isPlatform() && onceThereAreTenants(h("div", { hidden: true }, field("Tenant", input, hint)));
}

export const tenantBadge = (tenant) => isPlatform() && tenant && h("span", { title: "Tenant" }, badge(tenant, "info"), " ");

/** A task's id as its tenant chose it, after that tenant. */
export function taskName(id, tenant, longest = Infinity) {
  const [prefix = "", named] = id.match(PREFIX) ?? [];
  return h("span", tenantBadge(tenant ?? named), h("bdi", { title: prefix && id }, cut(id.slice(prefix.length), longest)));
}
