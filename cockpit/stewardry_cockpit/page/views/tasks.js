import { h } from "../core/dom.js";
import { ago, cut, knownCost, number } from "../core/format.js";
import { link, taskLink } from "../core/router.js";
import { isOperator } from "../core/session.js";
import { choice, paged } from "../parts/lists.js";
import { nothingFound, searchable } from "../parts/search.js";
import { empty } from "../parts/states.js";
import { taskName } from "../parts/tenants.js";
import { badge, heading, stateNames, table, userName } from "../parts/values.js";
import { statusBadges } from "../task/status.js";

const RATINGS = [["", "Any rating"], ["true", "Rated good"], ["false", "Rated bad"]];

const COLUMNS = [
  ["Task", ({ id, tenant, goal, user, parent, terms }) => [
    h("a", { href: taskLink(id), dir: "auto" }, cut(goal, 140)),
    h("p.faint.small.dotted", taskName(id, tenant, 60), terms.matter && h("bdi", cut(terms.matter, 60)),
      user && h("bdi", `for ${cut(userName(user), 60)}`),
      parent && h("span", "sub-task of ", h("a", { href: taskLink(parent) }, h("bdi", cut(parent, 60))))),
  ], "lead"],
  ["State", ({ rating, pending, ...task }) => [
    statusBadges(task), " ", rating === false && badge("Rated bad", "bad"),
    pending.filter(({ kind }) => kind === "outage").slice(0, 1).map(({ subject }) => h("p.faint.small", `Waits for ${subject}`)),
  ]],
  ["Agent", (task) => task.agent],
  ["Steps", (task) => number(task.usage.steps), "figure"],
  ["Cost", (task) => knownCost(task.usage), "figure"],
  ["Started", (task) => ago(task.created_at), "figure"],
];

function list(query, signal) {
  const none = () => Object.keys(query).length
    ? nothingFound("No task matches", "tasks", query, "each task’s goal, id, user and matter, and in its writes")
    : empty("list", "No tasks yet", isOperator() && h("a", { href: link("start") }, "Start the first one"));
  const draw = (tasks) => (tasks.length ? table("Tasks", COLUMNS, tasks) : none());
  return paged(signal, { path: "/tasks", query, every: 5, draw });
}

export function tasksView(place) {
  const { query } = place;
  const controls = [choice("state", "State", [["", "Any state"], ...stateNames], query), choice("rating", "Rating", RATINGS, query)];
  const { bar, results } = searchable(place, { hint: "Search by order, goal, user or id", controls }, list);
  return [heading("Tasks", "Every task, the newest first."), bar, results];
}
