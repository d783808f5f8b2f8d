// Who decided what: the words for a decision and for a mark, on a closed card and in the timeline.

import { h } from "../core/dom.js";
import { words } from "../core/format.js";
import { badge, prose, stateBadge } from "../parts/values.js";
import { differenceList } from "./differences.js";

const OUTCOMES = {
  approved: ["Approved", "good"],
  edited: ["Edited", "warn"],
  rejected: ["Rejected", "bad"],
  given: ["Consent given", "good"],
  declined: ["Declined", "bad"],
  expired: ["Expired", "bad"],
  landed: ["Recorded as landed", "good"],
  not_landed: ["Recorded as not landed", "warn"],
  acknowledged: ["Acknowledged", "good"],
  lifted: ["Hold lifted", "neutral"],
  completed: ["Completed", "good"],
  failed: ["Recorded as failed", "bad"],
};

export const voter = ({ by, roles }) => (roles.length ? `${by} (${roles.join(", ")})` : by);

/** Its label, its tone, and who made it. `item` is what it closed, if that is known. */
export function describeDecision({ outcome, by, ballot }, item) {
  const [label, tone] = OUTCOMES[item?.discrepancy ? "acknowledged" : item?.hold ? "lifted" : outcome] ?? [words(outcome), "neutral"];
  return { label, tone, who: ballot?.votes.length ? ballot.votes.map(voter).join(", ") : by };
}

/** A line such as "Approved by ana: her note". */
export const signed = (label, tone, who, note) =>
  h("p.signed", badge(label, tone), who && [" by ", h("bdi", who)], note && [": ", h("bdi", note)]);

export function decisionOutcome(decision, item) {
  const { label, tone, who } = describeDecision(decision, item);
  return [
    signed(label, tone, who, decision.note),
    decision.arguments && differenceList(item.arguments, decision.arguments),
    decision.outcome === "edited" && h("p.hint", "The edited call has a card of its own, further down."),
  ];
}

/** For an item that was closed with no decision. */
export const movedOn = ({ state, reason }) => [h("p", "The task has moved on: ", stateBadge(state)), prose(reason)];

export const markOutcome = ({ right, by, note }) =>
  signed(right ? "Marked right" : "Marked wrong", right ? "good" : "bad", by, note);
