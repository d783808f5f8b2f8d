// Where a task stands: its state, a pause or a cancel that is on its way, and whether it has been undone.

import { h } from "../core/dom.js";
import { plural } from "../core/format.js";
import { taskLink } from "../core/router.js";
import { notice } from "../parts/states.js";
import { badge, stateBadge } from "../parts/values.js";

const REQUESTS = {
  pause: ["Pause requested", "The task stops once the step under way is over."],
  cancel: ["Cancel requested", "The task ends once any write under way has settled."],
};

export const isClosed = ({ state }) => ["completed", "failed", "cancelled"].includes(state);
export const linkTo = (id) => id && h("a", { href: taskLink(id) }, id);
export const by = (name) => name && [" by ", h("bdi", name)];

function undoBadge(undos) {
  const undone = undos.reduce((sum, undo) => sum + undo.undone, 0);
  if (!undos.every(isClosed)) return badge("Being undone", "warn");
  return undone > 0 && badge(`${plural(undone, "write")} undone`, "warn");
}

export const statusBadges = ({ state, requested, undos = [] }) =>
  [stateBadge(state), " ", requested && badge(REQUESTS[requested.action][0], "warn"), undoBadge(undos)];

export function requestNotice({ requested }) {
  if (!requested) return null;
  const [what, effect] = REQUESTS[requested.action];
  return notice("warn", h("p", h("strong", what), by(requested.by), requested.note && [": ", h("bdi", requested.note)]),
    h("p", effect));
}
