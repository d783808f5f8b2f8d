// A task's events, by step. Rows are only ever added, so thousands of them cost no more each than the first.

import { markButtons, markPath } from "../cards/marks.js";
import { markOutcome } from "../cards/outcomes.js";
import { fill, h } from "../core/dom.js";
import { clock, date, dateTime, dotted, latency, money, number, plural } from "../core/format.js";
import { onScreen, steadily } from "../core/steady.js";
import { button } from "../parts/forms.js";
import { icon } from "../parts/icons.js";
import { showPrompt, showState } from "./inspectors.js";
import { undoneBy } from "./undo.js";
import { describeEvent } from "./wording.js";

const LONG = 150;
const NEAR_END_PX = 40;

const placeOf = ({ step, position }) => `${step}.${position}`;

function usage({ input_tokens: input, output_tokens: output, cost, estimated }) {
  if (!input && !output) return "";
  const tokens = `${estimated ? "about " : ""}${number(input)} + ${number(output)} tokens`;
  return dotted(tokens, cost === null ? "price unknown" : `cost ${money(cost)}`);
}

/** `day` is the date that heads its step. A row from another day gives its own. */
function row(event, task, day, ...extras) {
  const { symbol = "dot", tone = "neutral", title, body, routine } = describeEvent(event, task);
  const { attempt, latency_ms: ms, at } = event;
  return h(routine ? "li.event.routine" : "li.event",
    h(`span.marker.${tone}`, icon(symbol)),
    h("div.said",
      h("p.headline", h("span", title),
        h("span.faint.small", dotted(attempt > 1 && `attempt ${attempt}`, usage(event), ms && latency(ms)))),
      body, extras),
    at && h("time.faint.small", { datetime: at, title: dateTime(at) }, date(at) !== day && `${date(at)}, `, clock(at)));
}

export class Timeline {
  /** Set before the first events are added. */
  goalAttachments;
  #task;
  #step = -1;
  #count = 0;
  #group;
  #items = new Map();
  #markings = new Map();
  /** By step and position: each write's place for a word about its undo, and the writes that have one. */
  #undoNotes = new Map();
  #undone = [];
  #steps = h("div.steps.brief");
  #total = h("span.faint");
  #latest = button("Go to latest", () => this.#toEnd(), { tone: "link", hidden: true });

  constructor(task) {
    this.#task = task;
    const everything = h("input", { type: "checkbox", onchange: () => this.#steps.classList.toggle("brief") });
    this.node = h("section.timeline", { "aria-label": "Timeline" },
      h("header.row.apart", h("div.row", h("h2", "Timeline"), this.#total),
        h("div.row", this.#latest, h("label.row.faint", everything, "Routine events"))),
      this.#steps);
  }

  add(events) {
    const following = scrollY > 0 && innerHeight + scrollY >= document.documentElement.scrollHeight - NEAR_END_PX;
    steadily(() => this.#append(events));
    if (following && ![...document.querySelectorAll(".answers button")].some(onScreen)) this.#toEnd();
  }

  /** Says beside the result of each of these writes that it was undone, and by which task. */
  showUndone(writes) {
    this.#undone = writes;
    for (const write of writes) {
      const note = this.#undoNotes.get(placeOf(write));
      if (note) fill(note, undoneBy(write));
    }
  }

  #append(events) {
    for (const event of events) {
      if (event.step > this.#step) this.#begin(event);
      if (event.type === "planned") this.#offerPrompt(event.step);
      if (event.type === "planned") this.#group.said = event.text;
      if (event.type === "asked") this.#items.set(event.item.id, event.item);
      this.#addRow(this.#inContext(event), this.#marking(event), this.#undoNote(event));
      if (event.seq === 1 && this.goalAttachments) this.#addGoalAttachments(event.at);
      if (event.type === "marked") this.#showMark(event, event);
    }
    this.showUndone(this.#undone);
    this.#count += events.length;
    fill(this.#total, plural(this.#count, "event"));
    this.#steps.classList.toggle("long", this.#count > LONG);
    this.#latest.hidden = this.#step < 6;
  }

  #addRow(event, ...extras) {
    this.#group.rows.append(row(event, this.#task, this.#group.day, extras));
  }

  #addGoalAttachments(at) {
    this.#addRow({ type: "goal_attachments", attachments: this.goalAttachments, at });
  }

  #undoNote(event) {
    if (event.type === "write_claimed") this.#undoNotes.set(placeOf(event), h("p.undone"));
    return event.type === "result" && this.#undoNotes.get(placeOf(event));
  }

  #inContext(event) {
    if (event.type === "decided") return { ...event, item: this.#items.get(event.id) };
    // A call with no reason of its own has the text of the reply, which is already on screen.
    return event.type === "call" && event.thought === this.#group.said ? { ...event, thought: null } : event;
  }

  /** Where a call that was made in shadow has its buttons, and the mark that stands. */
  #marking(event) {
    if (event.verdict?.action !== "shadow") return null;
    this.#markings.set(markPath(this.#task, event), h("div.row.answers"));
    return this.#showMark(event, null);
  }

  #showMark(call, mark) {
    const node = this.#markings.get(markPath(this.#task, call));
    return node && fill(node, markButtons(this.#task, call, mark), mark && markOutcome(mark));
  }

  #begin({ step, at }) {
    this.#step = step;
    this.#group = { rows: h("ol"), links: h("div.row"), day: at && date(at) };
    const { rows, links, day } = this.#group;
    const title = h("div.row", h("h3", step ? `Step ${step}` : "Start"), h("span.faint.small", day));
    this.#steps.append(h("div.step", h("header.row.apart", title, links), rows));
  }

  #offerPrompt(step) {
    fill(this.#group.links,
      button("Prompt", () => showPrompt(this.#task, step), { tone: "link", "aria-label": `Prompt of step ${step}` }),
      button("State", () => showState(this.#task, step), { tone: "link", "aria-label": `State after step ${step}` }));
  }

  #toEnd() {
    this.#steps.scrollIntoView({ block: "end" });
  }
}
