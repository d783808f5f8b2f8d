// Who is signed in, and which controls that earns them. It is the server that enforces this.

export const session = { me: null };

const holds = (role) => role !== "viewer" && Boolean(session.me?.roles.includes(role));

export const isAdmin = () => holds("admin");
export const isOperator = () => holds("operator") || isAdmin();
/** An operator, or the holder of a role that a policy may name. */
export const mayAnswer = () => Boolean(session.me?.roles.some(holds));
export const isMe = (name) => name.trim().toLowerCase() === session.me?.name.trim().toLowerCase();

export function isNamedBy(ballot) {
  return (ballot?.needs.demands ?? []).some((demand) => [...demand.roles, ...demand.escalate_to].some(holds));
}

export function hasVoteIn({ needs: { demands }, escalated }) {
  const counts = ({ roles, escalate_to }) =>
    !roles.length || roles.some(holds) || (escalated.length > 0 && escalate_to.some(holds));
  return !demands.length || demands.some(counts);
}
