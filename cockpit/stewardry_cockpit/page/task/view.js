// One task: what it is for, what it waits on, and all that it has done.

import { Deck } from "../cards/deck.js";
import { ItemCard } from "../cards/item-card.js";
import { get, taskPath } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { ago, cut, knownCost, number } from "../core/format.js";
import { link } from "../core/router.js";
import { follow } from "../core/stream.js";
import { icon } from "../parts/icons.js";
import { markdown } from "../parts/markdown.js";
import { live, notice, showTrouble } from "../parts/states.js";
import { taskName } from "../parts/tenants.js";
import { badge, code, facts, glimpse, panel, prose, whole } from "../parts/values.js";
import { ratingPanel, taskControls } from "./controls.js";
import { by, isClosed, linkTo, requestNotice, statusBadges } from "./status.js";
import { Timeline } from "./timeline.js";
import { hasUndoOutput, undoNotices, undoOutput } from "./undo.js";
import { planPanel, statePanel } from "./working-state.js";

const LONGEST_TITLE = 160;
const CHANGE_STATE = new Set(["result", "fact", "asked", "decided", "state_updated", "recalled", "state"]);

function header(task, writes) {
  const title = cut(task.goal.trim().split("\n")[0], LONGEST_TITLE);
  return [
    h("p.crumbs.faint", h("a", { href: link("tasks") }, "Tasks"), " / ", taskName(task.id, task.tenant)),
    h("h1", { dir: "auto" }, title),
    h("div.row.apart",
      h("div.row", statusBadges(task),
        task.goal_met !== null && (task.goal_met ? badge("Goal met", "good") : badge("Goal not met", "bad")),
        h("p.faint.dotted.byline", h("span", task.agent), h("span", "started ", ago(task.created_at), by(task.started_by)))),
      h("div.row", taskControls(task, writes))),
  ];
}

function summary(task) {
  const { goal, output, reason, state } = task;
  return [
    requestNotice(task),
    undoNotices(task),
    task.origin && notice("warn",
      task.origin.kind === "fork" ? ["A fork of ", linkTo(task.origin.source), ` at step ${task.origin.at}`] : "An import",
      ". None of its writes was sent from here."),
    (goal.length > LONGEST_TITLE || goal.trim().includes("\n")) && panel("Goal", prose(goal)),
    isClosed(task) && reason && notice(state === "failed" ? "bad" : "neutral", prose(reason)),
    hasUndoOutput(task) ? undoOutput(task) : output !== null && panel("Output", typeof output === "string" ? markdown(output) : whole(output)),
  ];
}

function details(task, subtasks) {
  const { usage, terms, temporal_url: temporal } = task;
  return panel("Details",
    facts(
      ["Agent", h("a", { href: link("tasks", { query: { agent: task.agent } }) }, task.agent)],
      ["Tenant", task.tenant && h("a", { href: link("tasks", { query: { tenant: task.tenant } }) }, task.tenant)],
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
      [terms.session ? "Calls" : "Steps", number(usage.steps)],
      ["Tokens", !terms.session && `${number(usage.input_tokens)} in, ${number(usage.output_tokens)} out`],
      ["Cost", !terms.session && knownCost(usage)]),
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
    const [task, writes] = await Promise.all([get(taskPath(id)), get(taskPath(id, "writes"))]);
    if (stateIsStale) {
      stateIsStale = false;
      state = await get(taskPath(id, "state")).catch((error) => {
        stateIsStale = true;
        throw error;
      });
    }
    return { task, state, writes, subtasks: [...subtasks] };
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

  function draw({ task, state, writes, subtasks }) {
    fill(top, header(task, writes));
    fill(outcome, summary(task));
    fill(side, planPanel(state), details(task, subtasks), statePanel(state, task, writes), ratingPanel(task));
    const entry = (item) => ({
      task: id, item, session: task.terms.session, details: task.item_details[item.id], attachments: task.latest_attachments,
    });
    deck.show(task.pending.map(entry));
    timeline.showUndone(writes.filter((write) => write.task === id && write.undo));
    timeline.goalAttachments = task.attachments;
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
