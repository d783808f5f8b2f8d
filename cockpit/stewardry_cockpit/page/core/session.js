// Who is signed in, and which controls that earns them. It is the server that enforces this.

import { ApiError, request } from "./api.js";

export const session = { me: null };

export async function signIn(token) {
  if (!/^[!-~]+$/.test(token)) throw new ApiError(401, "That is not a token. A token starts with stw_.");
  const response = await request("auth/session", { method: "POST", headers: { Authorization: `Bearer ${token}` } });
  session.me = await response.json();
}

export const signOut = () => request("auth/session", { method: "DELETE" });

const holds = (role) => role !== "viewer" && Boolean(session.me?.roles.includes(role));

export const isAdmin = () => holds("admin");
export const isOperator = () => holds("operator") || isAdmin();
export const isMe = (name) => name.trim().toLowerCase() === session.me?.name.trim().toLowerCase();

export function isNamedBy(ballot) {
  return (ballot?.needs.demands ?? []).some((demand) => [...demand.roles, ...demand.escalate_to].some(holds));
}

export function hasVoteIn({ needs: { demands }, escalated }) {
  const counts = ({ roles, escalate_to }) =>
    !roles.length || roles.some(holds) || (escalated.length > 0 && escalate_to.some(holds));
  return !demands.length || demands.some(counts);
}
