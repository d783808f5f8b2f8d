// One task: what it is for, what it waits on, and all that it has done.

import { Deck } from "../cards/deck.js";
import { ItemCard } from "../cards/item-card.js";
import { get, taskPath } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { ago, cut, money, number } from "../core/format.js";
import { link, taskLink } from "../core/router.js";
import { follow } from "../core/stream.js";
import { icon } from "../parts/icons.js";
import { live, notice, showTrouble } from "../parts/states.js";
import { badge, code, facts, glimpse, panel, prose, stateBadge, whole } from "../parts/values.js";
import { isClosed, ratingPanel, taskControls } from "./controls.js";
import { Timeline } from "./timeline.js";
import { planPanel, statePanel } from "./working-state.js";

const LONGEST_TITLE = 160;
const CHANGE_STATE = new Set(["result", "fact", "asked", "decided", "state_updated", "recalled"]);

const linkTo = (id) => id && h("a", { href: taskLink(id) }, id);

function header(task) {
  const title = cut(task.goal.trim().split("\n")[0], LONGEST_TITLE);
  return [
    h("p.crumbs.faint", h("a", { href: link("tasks") }, "Tasks"), " / ", h("bdi", task.id)),
    h("h1", { dir: "auto" }, title),
    h("div.row.apart",
      h("div.row", stateBadge(task.state),
        task.goal_met !== null && (task.goal_met ? badge("Goal met", "good") : badge("Goal not met", "bad")),
        h("p.faint.dotted", h("span", task.agent), h("span", "started ", ago(task.created_at)))),
      h("div.row", taskControls(task))),
  ];
}

function summary(task) {
  const { goal, output, reason, state } = task;
  return [
    task.origin && notice("warn",
      task.origin.kind === "fork" ? ["A fork of ", linkTo(task.origin.source), ` at step ${task.origin.at}`] : "An import",
      ". None of its writes was sent from here."),
    (goal.length > LONGEST_TITLE || goal.trim().includes("\n")) && panel("Goal", prose(goal)),
    isClosed(task) && reason && notice(state === "failed" ? "bad" : "neutral", prose(reason)),
    output !== null && panel("Output", typeof output === "string" ? prose(output) : whole(output)),
  ];
}

function details(task, subtasks) {
  const { usage, terms, temporal_url: temporal } = task;
  return panel("Details",
    facts(
      ["Agent", h("a", { href: link("tasks", { query: { agent: task.agent } }) }, task.agent)],
      ["Version", task.version && code(task.version)],
      ["User", task.user && glimpse(task.user, Infinity)],
      ["Input", terms.input && glimpse(terms.input, Infinity)],
      ["Instructions", terms.instructions],
      ["Started by", task.started_by],
      ["Parent", linkTo(task.parent)],
      ["Sub-tasks", subtasks.length > 0 && subtasks.map((id) => h("p", linkTo(id)))],
      ["Undoes", linkTo(terms.undoes)],
      ["Matter", terms.matter],
      ["Deadline", terms.deadline],
      ["Tainted by", task.taint],
      ["Steps", number(usage.steps)],
      ["Tokens", `${number(usage.input_tokens)} in, ${number(usage.output_tokens)} out`],
      ["Cost", money(usage.cost)]),
    /^https?:/.test(temporal) &&
      h("a.row", { href: temporal, target: "_blank", rel: "noreferrer" }, "Open in Temporal", icon("external")));
}

export function taskView({ id, query, signal }) {
  const [top, answered, outcome, side, trouble] = ["header.stack.tight", "div", "div.stack", "div.stack", "div"].map(
    (selector) => h(selector));
  const deck = new Deck(ItemCard, signal, { inTask: true });
  const timeline = new Timeline(id);
  const page = h("div.stack", top, h("div.task",
    h("div.stack", answered, deck.node, outcome, trouble, timeline.node),
    h("aside", { "aria-label": "About the task" }, side)));
  const subtasks = new Set();
  let [state, stateIsStale, wanted, following] = [null, true, query.item, false];

  async function load() {
    const task = await get(taskPath(id));
    if (stateIsStale) {
      stateIsStale = false;
      state = await get(taskPath(id, "state")).catch((error) => {
        stateIsStale = true;
        throw error;
      });
    }
    return { task, state, subtasks: [...subtasks] };
  }

  function onEvents(events) {
    timeline.add(events);
    for (const { item } of events) if (item?.kind === "subtask") subtasks.add(item.task);
    stateIsStale ||= events.some(({ type }) => CHANGE_STATE.has(type));
    region.refresh();
  }

  function pointOut(item) {
    const waits = deck.highlight(ItemCard.idOf({ task: id, item: { id: item } }));
    if (!waits) fill(answered, notice("neutral", "That item has been answered, or no longer waits."));
  }

  function draw({ task, state, subtasks }) {
    fill(top, header(task));
    fill(outcome, summary(task));
    fill(side, planPanel(state), details(task, subtasks), statePanel(state), ratingPanel(task));
    deck.show(task.pending.map((item) => ({ task: id, item })));
    if (wanted) queueMicrotask(pointOut.bind(null, wanted));
    if (!following) follow(id, signal, { onEvents, onTrouble });
    [wanted, following] = [null, true];
    return page;
  }

  function onTrouble(error) {
    showTrouble(trouble, error && { message: "The timeline is not live.", passing: true });
    if (error) region.refresh();
  }

  const region = live(signal, { every: 5, load, draw });
  return region.node;
}
