// The compact inbox, in which a card is one line until it is opened. A line shows too little, so it has no answers.

import { fill, h } from "../core/dom.js";
import { ago, cut, plural, timeLeft } from "../core/format.js";
import { isMe } from "../core/session.js";
import { holdingMoved } from "../core/steady.js";
import { icon } from "../parts/icons.js";
import { tenantBadge } from "../parts/tenants.js";
import { badge, glimpse } from "../parts/values.js";
import { ItemCard } from "./item-card.js";
import { describeItem } from "./items.js";

/** Opens a card or folds it, if it has a line. */
export function setOpen(card, open) {
  holdingMoved(() => card.querySelector(":scope > .line")?.setAttribute("aria-expanded", open));
}

/** What has been done about an entry, and whether it is for this person, as badges. */
function standing(entry) {
  const { item, details: { queued, replies, approved, refusals } } = entry;
  const votes = item.kind === "approval" ? item.ballot.votes.filter(({ confirms }) => !confirms) : [];
  const voted = votes.some(({ by }) => isMe(by));
  const barred = refusals.any || refusals.approve;
  return [
    queued.some(({ refusal }) => !refusal) && badge("Answer queued", "info"),
    queued.some(({ refusal }) => refusal) && badge("Answer refused", "bad"),
    votes.length > 0 && badge(`${plural(votes.length, "vote")}${voted ? ", with yours" : ""}`, "good"),
    barred && !voted && badge("Not yours"),
    approved.length > 0 && badge(`${plural(approved.length, "write")} to send`, "warn"),
    replies.length > 0 && badge("Replied"),
    item.message_count > 0 && badge(plural(item.message_count, "message"), "warn"),
  ];
}

export class CompactCard extends ItemCard {
  #line = h("button.line", {
    type: "button",
    "aria-expanded": "false",
    onclick: () => setOpen(this.node, this.#line.ariaExpanded === "false"),
  });

  constructor(...given) {
    super(...given);
    this.node.prepend(this.#line);
    this.node.addEventListener("focus", () => setOpen(this.node, true));
  }

  update(entry) {
    super.update(entry);
    const { item, tenant, goal, others, opened_at: openedAt } = entry;
    const { kind, tone, title } = describeItem(item, others);
    fill(this.#line,
      h("span.kind", badge(kind, tone)),
      h("strong", title),
      h("span.about", glimpse(item.arguments ?? item.text ?? item.reason ?? "", 160)),
      h("bdi.goal.faint", standing(entry), tenantBadge(tenant), cut(goal, 160)),
      h("span.age.faint", item.expires_at ? timeLeft(item.expires_at) : ago(openedAt)),
      icon("chevron"));
  }
}
