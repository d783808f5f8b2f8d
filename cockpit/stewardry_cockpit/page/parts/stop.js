// The emergency stop: making a halt, showing it, and lifting it.

import { get, post } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { ago, plural } from "../core/format.js";
import { same } from "../core/json.js";
import { repeat } from "../core/polling.js";
import { taskLink } from "../core/router.js";
import { isOperator, isPlatform } from "../core/session.js";
import { steadily } from "../core/steady.js";
import { ask, openDialog } from "./dialogs.js";
import { button, field, textarea } from "./forms.js";
import { icon } from "./icons.js";
import { agentChoice } from "./lists.js";
import { notice, toast } from "./states.js";
import { tenantChoice } from "./tenants.js";
import { code, whole } from "./values.js";

const EVERY_AGENT = "*";

function showInFlight(writes) {
  openDialog("Stopped", [
    notice("warn", `No new write will start. ${plural(writes.length, "write")} had been sent and may still land.`),
    writes.map((write) => h("div.stack.tight",
      h("p", code(write.tool), " in ", h("a", { href: taskLink(write.task) }, write.task), ", ", ago(write.claimed_at)),
      whole(write.arguments))),
  ]);
}

function askToStop() {
  ask("Emergency stop", {
    fields: [
      h("p", "No write starts until the stop is lifted. Tasks keep their place, and then go on by themselves."),
      field("Stop", agentChoice({})),
      tenantChoice({}),
      field("Note", textarea("note"), "It is shown in the cockpit and on the tasks that are held."),
    ],
    submit: "Stop now",
    tone: "danger",
    async send(values) {
      const { in_flight: writes, warning } = await post("/halt", values);
      if (writes.length) showInFlight(writes);
      else toast(warning ?? "Stopped. No write was in flight.");
    },
  });
}

const forWhom = (tenant) => (tenant && isPlatform() ? ` for ${tenant}` : "");
const stopLine = ({ by, note, at }) => ["by ", h("bdi", by), ", ", ago(at), note && [": ", h("bdi", note)]];

/** The server refuses it if there has been another stop since those that it lists. */
function askToLift(agent, tenant, stops) {
  ask("Lift the stop", {
    fields: [
      stops.map((stop) => notice("warn", "Stopped ", stopLine(stop))),
      h("p", `The tasks of ${agent ?? "all agents"}${forWhom(tenant)} go on, and send the writes that were held.`),
    ],
    submit: "Lift",
    async send() {
      const { resumed } = await post("/lift", { agent, tenant, seen: stops.at(-1).at });
      toast(`Lifted. ${plural(resumed.length, "task")} resumed.`);
    },
  });
}

export const stopButton = () => button("Emergency stop", askToStop, { tone: "stop", symbol: "stop" });

function haltRow({ agent, stops, tenant, warning }) {
  const [first, ...later] = stops;
  const one = agent === EVERY_AGENT ? undefined : agent;
  const mayLift = isPlatform() || (tenant && !stops.some((stop) => stop.by_platform));
  return h("div.halt", icon("stop"),
    h("div",
      h("p", h("strong", `${one ? `${one} is` : "All agents are"} stopped${forWhom(tenant)} `), stopLine(first)),
      later.map((stop) => h("p", h("strong", "Stopped again "), stopLine(stop))),
      warning && h("p", h("strong", warning)),
      !mayLift && h("p", "Only the platform’s staff can lift it.")),
    isOperator() && mayLift && button("Lift…", () => askToLift(one, tenant, stops), { "data-key": agent + forWhom(tenant) }));
}

export function haltBanner(signal) {
  const banner = h("div.halts", { role: "alert" });
  let shown = [];
  repeat(signal, 4, async () => {
    const halts = await get("/halts").catch(() => shown);
    if (!same(halts, shown)) steadily(() => fill(banner, halts.map(haltRow)));
    shown = halts;
  });
  return banner;
}
