// A task's events, by step. Rows are only ever added, so thousands of them cost no more each than the first.

import { fill, h } from "../core/dom.js";
import { clock, dateTime, dotted, latency, money, number, plural } from "../core/format.js";
import { button } from "../parts/forms.js";
import { icon } from "../parts/icons.js";
import { showPrompt, showState } from "./inspectors.js";
import { describeEvent } from "./wording.js";

const LONG = 150;
const NEAR_END_PX = 40;

function usage({ input_tokens: input, output_tokens: output, cost, estimated }) {
  if (!input && !output) return "";
  const tokens = `${estimated ? "about " : ""}${number(input)} + ${number(output)} tokens`;
  return dotted(tokens, cost === null ? "price unknown" : `cost ${money(cost)}`);
}

function row(event, task) {
  const { symbol = "dot", tone = "neutral", title, body, routine } = describeEvent(event, task);
  const { attempt, latency_ms: ms, at } = event;
  return h(routine ? "li.event.routine" : "li.event",
    h(`span.marker.${tone}`, icon(symbol)),
    h("div.said",
      h("p.headline", h("span", title),
        h("span.faint.small", dotted(attempt > 1 && `attempt ${attempt}`, usage(event), ms && latency(ms)))),
      body),
    at && h("time.faint.small", { datetime: at, title: dateTime(at) }, clock(at)));
}

export class Timeline {
  #task;
  #step = -1;
  #count = 0;
  #group;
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
    for (const event of events) {
      if (event.step > this.#step) this.#begin(event.step);
      if (event.type === "planned") this.#offerPrompt(event.step);
      // A call with no reason of its own has the text of the reply, which is already on screen.
      const repeats = event.type === "call" && event.thought === this.#group.said;
      if (event.type === "planned") this.#group.said = event.text;
      this.#group.rows.append(row(repeats ? { ...event, thought: null } : event, this.#task));
    }
    this.#count += events.length;
    fill(this.#total, plural(this.#count, "event"));
    this.#steps.classList.toggle("long", this.#count > LONG);
    this.#latest.hidden = this.#step < 6;
    if (following && !document.querySelector(".card:hover, .card:focus-within")) this.#toEnd();
  }

  #begin(step) {
    this.#step = step;
    this.#group = { rows: h("ol"), links: h("div.row") };
    const { rows, links } = this.#group;
    this.#steps.append(h("div.step", h("header.row.apart", h("h3", step ? `Step ${step}` : "Start"), links), rows));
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
