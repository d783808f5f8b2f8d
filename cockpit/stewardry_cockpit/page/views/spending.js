// Today's spending against each agent's budget.

import { get, post } from "../core/api.js";
import { h } from "../core/dom.js";
import { knownCost, money, number, plural } from "../core/format.js";
import { isAdmin } from "../core/session.js";
import { ask } from "../parts/dialogs.js";
import { button, field } from "../parts/forms.js";
import { live, toast } from "../parts/states.js";
import { panel } from "../parts/values.js";

const NEARLY_SPENT = 0.8;

function askForBudget({ agent, tenant, budget, token_budget: tokenBudget }) {
  const amount = h("input", { type: "number", min: 0, step: "any", required: budget !== null, value: budget });
  const tokens = h("input", { type: "number", min: 0, step: 1, required: tokenBudget !== null, value: tokenBudget });
  // One that is left alone goes on following the deploy.
  const changed = ({ value, valueAsNumber }, before) => (value === "" || valueAsNumber === before ? null : valueAsNumber);
  ask(`Today’s budget of ${agent}${tenant ? ` for ${tenant}` : ""}`, {
    fields: [
      field("Budget", amount, "It holds until the day turns, in UTC."),
      field("Unpriced tokens", tokens, "The same, for models whose price is not known."),
    ],
    submit: "Set budget",
    async send() {
      const budgets = { today: changed(amount, budget), today_tokens: changed(tokens, tokenBudget) };
      if (budgets.today === null && budgets.today_tokens === null) return;
      const { resumed } = await post(`/agents/${encodeURIComponent(agent)}/budget`, { ...budgets, tenant });
      toast(`The budget is set. ${plural(resumed.length, "task")} resumed.`);
    },
  });
}

function bar(label, used, budget) {
  const share = budget ? used / budget : Number(budget === 0);
  const tone = share >= 1 ? "bad" : share >= NEARLY_SPENT ? "warn" : "accent";
  return h(`progress.${tone}`, { value: Math.min(share, 1), "aria-label": label });
}

function outOf(budget, reserved, format) {
  return h("span.faint", budget === null ? ", with no budget" : ` of ${format(budget)}`,
    reserved > 0 && `, and ${format(reserved)} reserved`);
}

function gauge(spending) {
  const { agent, spent, reserved, budget } = spending;
  const { unpriced_tokens: tokens, reserved_tokens: reservedTokens, token_budget: tokenBudget } = spending;
  const label = { "aria-label": `Change the budget of ${agent}`, "data-key": agent };
  return h("div.stack.tight",
    h("div.row.apart", h("strong", agent),
      isAdmin() && button("Change", () => askForBudget(spending), { tone: "link", ...label })),
    spent === null ? h("p", "Cost unknown") : [
      bar(`Budget of ${agent} used`, spent + reserved, budget),
      h("p", knownCost({ cost: spent, unpriced_requests: tokens }), outOf(budget, reserved, money)),
    ],
    tokens + reservedTokens > 0 && [
      bar(`Unpriced tokens of ${agent} used`, tokens + reservedTokens, tokenBudget),
      h("p", plural(tokens, "unpriced token"), outOf(tokenBudget, reservedTokens, number)),
    ]);
}

export function spendingPanel({ agent, tenant }, signal) {
  const draw = (agents) => agents.length > 0 && panel("Spending today", h("div.gauges", agents.map(gauge)));
  return live(signal, { every: 3, load: () => get("/spending", { agent, tenant }), draw }).node;
}
