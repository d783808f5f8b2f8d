import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { compact, knownCost, number, percent, plural, utcDay } from "../core/format.js";
import { chart, legend } from "../parts/charts.js";
import { agentChoice, choice, filtered } from "../parts/lists.js";
import { empty, live } from "../parts/states.js";
import { tenantChoice } from "../parts/tenants.js";
import { code, heading, table } from "../parts/values.js";
import { spendingPanel } from "./spending.js";

const DAY_MS = 86_400_000;
const PERIODS = [["7d", "Last 7 days"], ["30d", "Last 30 days"], ["90d", "Last 90 days"]];
const RATE = { format: percent, shape: "lines", least: 0.1 };
const COUNT = { format: number, shape: "bars", least: 2 };

const MEASURES = [
  { name: "Completion rate", key: "completion_rate", ...RATE, least: 1,
    about: (all) => `${number(all.succeeded)} of ${number(all.ended)} that ended` },
  { name: "Steps", key: "mean_steps", ...COUNT, shape: "lines", about: () => "on average, per ended task" },
  { name: "Takeover rate", key: "takeover_rate", ...RATE,
    about: (all) => `${plural(all.taken_over, "task")} needed a person` },
  { name: "Tool failures", key: "tool_failure_rate", ...RATE,
    about: (all) => `${number(all.tool_failures)} of ${plural(all.tool_calls, "call")}` },
  { name: "Retries", key: "retries", ...COUNT, about: () => "of models, tools and writes" },
  { name: "Safety trips", key: "trips", ...COUNT, about: () => "by policy, limits or people" },
];
const OUTCOMES = [
  { name: "Succeeded", tone: "accent", value: (day) => day.succeeded ?? 0 },
  { name: "Did not succeed", tone: "bad", value: (day) => (day.ended ?? 0) - (day.succeeded ?? 0) },
  { name: "Open", tone: "neutral", value: (day) => (day.tasks ?? 0) - (day.ended ?? 0) },
];
const COLUMNS = [
  ["Tasks", (row) => number(row.tasks), "figure"],
  ...MEASURES.map(({ name, key, format }) => [name, (row) => format(row[key]), "figure"]),
  ["Misuse", (row) => percent(row.misuse_rate), "figure"],
  ["Cost", (row) => knownCost(row), "figure"],
];

/** The API leaves out the days without tasks, and an axis needs them. */
function everyDay(known, since) {
  const byDay = new Map(known.map((figures) => [figures.day, figures]));
  const back = Number.parseInt(since, 10);
  return Array.from({ length: back + 1 }, (_, index) => {
    const day = new Date(Date.now() - (back - index) * DAY_MS).toISOString().slice(0, 10);
    return byDay.get(day) ?? { day };
  });
}

function tile(name, figure, about, ...content) {
  return h("section.panel.tile", { "aria-label": name },
    h("header", h("h2", name), h("p", h("strong", figure), " ", h("span.faint", about))), content);
}

function measureTile({ name, key, about, ...how }, total, days) {
  const series = [{ name, tone: "accent", value: (day) => day[key] }];
  return tile(name, how.format(total[key]), about(total), chart({ label: name, days, series, ...how }));
}

function byVersion({ agents, versions }) {
  const rows = agents.flatMap((agent) => {
    const own = versions.filter((version) => version.agent === agent.agent);
    return own.length === 1 ? own : [agent, ...own.map((version) => ({ ...version, part: true }))];
  });
  const name = ({ agent, version, part }) =>
    [part ? h("span.faint", agent) : h("strong", agent), " ", version && h("span.faint", code(version))];
  return table("By agent and version", [["Agent and version", name, "lead"], ...COLUMNS], rows);
}

function figures(overview, since) {
  const { total } = overview;
  if (!total.tasks) return empty("chart", "No tasks in this period", "Charts appear once a task has been started.");
  const days = everyDay(overview.days, since);
  return [
    tile("Tasks", number(total.tasks), `${compact(total.tokens)} tokens, cost ${knownCost(total)}`,
      chart({ label: "Tasks", days, series: OUTCOMES, ...COUNT }), legend(OUTCOMES)),
    h("div.tiles", MEASURES.map((measure) => measureTile(measure, total, days))),
    byVersion(overview),
  ];
}

function report(query, signal) {
  const { node } = live(signal, {
    every: 30,
    load: () => get("/overview", query),
    draw(overview) {
      const columns = [["Day", (row) => utcDay(row.day), "lead"], ...COLUMNS];
      const daily = h("details", h("summary", "Figures by day"), table("Figures by day", columns, overview.days.toReversed()));
      return [figures(overview, query.since), overview.total.tasks > 0 && daily];
    },
  });
  return [spendingPanel(query, signal), node];
}

export function overviewView(place) {
  const period = choice("since", "Period", PERIODS, { since: "30d", ...place.query });
  const { bar, results } = filtered(place, [tenantChoice(place.query), agentChoice(place.query), period], report);
  return [heading("Overview", "How agents are doing, by the UTC day on which each task started.", bar), results];
}
