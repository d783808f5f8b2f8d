// One call that was made in shadow, to be marked.

import { get } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { isMe } from "../core/session.js";
import { badge, code, whole } from "../parts/values.js";
import { Card, origin } from "./card.js";
import { markButtons, markPath } from "./marks.js";
import { markOutcome } from "./outcomes.js";

export class ProposalCard extends Card {
  #call;

  static idOf = (call) => markPath(call.task, call);

  update(call) {
    if (this.#call) return;
    this.#call = call;
    const buttons = markButtons(call.task, call);
    this.node.ariaLabel = `Proposal in ${call.task}`;
    fill(this.header, badge("Shadow", "accent"), h("h2", code(call.tool)), this.when);
    fill(this.body, origin(call, {}, `step ${call.step}`), h("div.arguments", whole(call.arguments)));
    fill(this.buttons, buttons);
    this.footer.hidden = !buttons;
  }

  async outcome() {
    const mark = await get(markPath(this.#call.task, this.#call));
    return mark ? { said: markOutcome(mark), own: isMe(mark.by) } : { said: h("p.faint", "No longer in this list") };
  }
}
