// Today's spending against each agent's budget.

import { get, post } from "../core/api.js";
import { h } from "../core/dom.js";
import { money, plural } from "../core/format.js";
import { isAdmin } from "../core/session.js";
import { ask } from "../parts/dialogs.js";
import { button, field } from "../parts/forms.js";
import { live, toast } from "../parts/states.js";
import { panel } from "../parts/values.js";

const NEARLY_SPENT = 0.8;

function askForBudget({ agent, budget }) {
  const amount = h("input", { type: "number", min: 0, step: "any", required: true, value: budget });
  ask(`Today’s budget of ${agent}`, {
    fields: field("Budget", amount, "It holds until the day turns, in UTC."),
    submit: "Set budget",
    async send() {
      const { resumed } = await post(`/agents/${encodeURIComponent(agent)}/budget`, { today: amount.valueAsNumber });
      toast(`The budget is set. ${plural(resumed.length, "task")} resumed.`);
    },
  });
}

function gauge(spending) {
  const { agent, spent, reserved, budget } = spending;
  const share = budget ? (spent + reserved) / budget : Number(budget === 0);
  const tone = share >= 1 ? "bad" : share >= NEARLY_SPENT ? "warn" : "accent";
  const label = { "aria-label": `Change the budget of ${agent}`, "data-key": agent };
  return h("div.stack.tight",
    h("div.row.apart", h("strong", agent),
      isAdmin() && button("Change", () => askForBudget(spending), { tone: "link", ...label })),
    h(`progress.${tone}`, { value: Math.min(share, 1), "aria-label": `Budget of ${agent} used` }),
    h("p", money(spent), h("span.faint", budget === null ? ", with no budget" : ` of ${money(budget)}`,
      reserved > 0 && `, and ${money(reserved)} reserved`)));
}

export function spendingPanel(agent, signal) {
  const draw = (agents) => agents.length > 0 && panel("Spending today", h("div.gauges", agents.map(gauge)));
  return live(signal, { every: 3, load: () => get("/spending", { agent }), draw }).node;
}
