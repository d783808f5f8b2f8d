// Who is signed in, and which controls that earns them. It is the server that enforces this.

import { adoptDrafts } from "./drafts.js";

let me = null;

export const session = {
  get me() {
    return me;
  },
  set me(caller) {
    me = caller;
    if (caller) adoptDrafts(JSON.stringify([caller.tenant, caller.name]));
  },
};

const holds = (role) => role !== "viewer" && Boolean(session.me?.roles.includes(role));

export const isAdmin = () => holds("admin");
export const isPlatform = () => !session.me?.tenant;
export const isOperator = () => holds("operator") || isAdmin();
export const readsAll = () => isOperator() || Boolean(session.me?.roles.includes("viewer"));
/** An operator, or the holder of a role that a policy may name. */
export const mayAnswer = () => Boolean(session.me?.roles.some(holds));
export const isMe = (name) => name.trim().toLowerCase() === session.me?.name.trim().toLowerCase();
