import { h } from "../core/dom.js";
import { ago, cut, money, number } from "../core/format.js";
import { link, taskLink } from "../core/router.js";
import { isOperator } from "../core/session.js";
import { agentChoice, choice, filtered, paged } from "../parts/lists.js";
import { empty } from "../parts/states.js";
import { badge, heading, stateBadge, stateNames, table, userName } from "../parts/values.js";

const RATINGS = [["", "Any rating"], ["true", "Rated good"], ["false", "Rated bad"]];

const COLUMNS = [
  ["Task", ({ id, goal, user }) => [
    h("a", { href: taskLink(id), dir: "auto" }, cut(goal, 140)),
    h("p.faint.small.dotted", h("bdi", cut(id, 60)), user && h("bdi", `for ${cut(userName(user), 60)}`)),
  ], "lead"],
  ["State", ({ state, rating, pending }) => [
    stateBadge(state), " ", rating === false && badge("Rated bad", "bad"),
    pending.filter(({ kind }) => kind === "outage").slice(0, 1).map(({ subject }) => h("p.faint.small", `Waits for ${subject}`)),
  ]],
  ["Agent", (task) => task.agent],
  ["Steps", (task) => number(task.usage.steps), "figure"],
  ["Cost", (task) => money(task.usage.cost), "figure"],
  ["Started", (task) => ago(task.created_at), "figure"],
];

function list(query, signal) {
  const none = () => Object.keys(query).length
    ? empty("search", "No task matches", "The search looks in each task’s goal, id and user.")
    : empty("list", "No tasks yet", isOperator() && h("a", { href: link("start") }, "Start the first one"));
  const draw = (tasks) => (tasks.length ? table("Tasks", COLUMNS, tasks) : none());
  return paged(signal, { path: "/tasks", query, every: 5, draw });
}

export function tasksView(place) {
  const { query } = place;
  const search = { type: "search", name: "q", value: query.q, maxlength: 200, placeholder: "Search by goal, id or user" };
  const { bar, results } = filtered(place, [
    h("input", { ...search, "aria-label": "Search" }),
    choice("state", "State", [["", "Any state"], ...stateNames], query),
    agentChoice(query),
    choice("rating", "Rating", RATINGS, query),
  ], list);
  return [heading("Tasks", "Every task, the newest first."), bar, results];
}
