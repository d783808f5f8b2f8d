// Numbers and times, as people read them.

import { h } from "./dom.js";
import { steadily } from "./steady.js";

const NONE = "–";
const UNITS = [["d", 86_400], ["h", 3600], ["min", 60]];

const numbers = (options) => {
  const { format } = new Intl.NumberFormat("en", options);
  return (value) => (value == null ? NONE : format(value));
};
const moments = (options) => {
  const { format } = new Intl.DateTimeFormat(undefined, options);
  return (moment) => format(new Date(moment));
};

export const number = numbers({ maximumFractionDigits: 1 });
export const compact = numbers({ notation: "compact", maximumFractionDigits: 1 });
export const percent = numbers({ style: "percent", maximumFractionDigits: 1 });
const cents = numbers({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
const fractions = numbers({ minimumFractionDigits: 2, maximumFractionDigits: 4 });
const tiny = numbers({ maximumSignificantDigits: 2 });
/** With no symbol: the currency is that of the agent's prices. */
export const money = (value) => (value > 0 && value < 0.0001 ? tiny : value < 1 ? fractions : cents)(value);
/** Of a task's usage, or of statistics. A request whose model has no price is not in `cost`. */
export function knownCost({ cost, unpriced_requests: unpriced }) {
  return cost === null ? "unknown" : `${unpriced ? "at least " : ""}${money(cost)}`;
}

export const dateTime = moments({ dateStyle: "medium", timeStyle: "short" });
export const date = moments({ dateStyle: "medium" });
export const clock = moments({ timeStyle: "medium", hourCycle: "h23" });
export const utcDay = moments({ month: "short", day: "numeric", timeZone: "UTC" });

export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const latency = (ms) => (ms < 1000 ? `${ms} ms` : `${number(ms / 1000)} s`);
export const words = (name) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");
export const dotted = (...parts) => parts.filter(Boolean).join(" · ");
export const cut = (text, limit) => (text.length > limit ? `${text.slice(0, limit).toWellFormed()}…` : text);

function span(seconds) {
  const [unit, size] = UNITS.find(([, size]) => seconds >= 2 * size) ?? UNITS.at(-1);
  return `${Math.round(seconds / size)} ${unit}`;
}

const PHRASES = {
  ago: (ahead) => (ahead > -60 ? "just now" : `${span(-ahead)} ago`),
  left: (ahead) => (ahead <= 0 ? "due now" : `${ahead < 60 ? "under 1 min" : span(ahead)} left`),
};

function freshen(time) {
  const ahead = (new Date(time.dateTime) - Date.now()) / 1000;
  time.textContent = PHRASES[time.dataset.phrase](ahead);
  time.classList.toggle("urgent", time.dataset.phrase === "left" && ahead < 3600);
  return time;
}

const relative = (phrase) => (moment) =>
  freshen(h("time", { datetime: moment, title: dateTime(moment), "data-phrase": phrase }));

export const ago = relative("ago");
export const timeLeft = relative("left");

export function keepTimesFresh() {
  setInterval(() => steadily(() => document.querySelectorAll("time[data-phrase]").forEach(freshen)), 15_000);
}
