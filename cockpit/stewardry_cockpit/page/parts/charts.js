// Charts by day. Positions are percentages, so a chart fits any width while its text keeps its size.

import { h, svg } from "../core/dom.js";
import { utcDay } from "../core/format.js";

const at = (share) => `${(100 * share).toFixed(2)}%`;

/** A round number, whose half is round too. */
function ceiling(highest, least) {
  const top = Math.max(highest, least);
  const power = 10 ** Math.floor(Math.log10(top));
  return power * [1, 2, 4, 6, 8, 10].find((factor) => factor * power >= top);
}

function axes(days, top, format) {
  const ends = [[0, days[0], "start"], [1, days.at(-1), "end"]];
  return [
    [0, 0.5, 1].map((share) => [
      svg("line.grid", { x1: 0, x2: "100%", y1: at(1 - share), y2: at(1 - share) }),
      svg("text", { x: -8, y: at(1 - share), dy: 4, "text-anchor": "end" }, format(share * top)),
    ]),
    ends.map(([x, { day }, anchor]) => svg("text", { x: at(x), y: "100%", dy: 18, "text-anchor": anchor }, utcDay(day))),
  ];
}

function bars(days, series, top) {
  return days.map((day, index) => {
    let stacked = 0;
    return series.map(({ value, tone }) => {
      const height = (value(day) ?? 0) / top;
      stacked += height;
      const place = { x: at((index + 0.18) / days.length), y: at(1 - stacked) };
      return height > 0 && svg(`rect.mark.${tone}`, { ...place, width: at(0.64 / days.length), height: at(height), rx: 1 });
    });
  });
}

/** A day with no value is a gap in the line, and not a zero. */
function lines(days, series, top) {
  return series.map(({ value, tone }) => {
    const points = days.map((day, index) =>
      value(day) != null && { x: at((index + 0.5) / days.length), y: at(1 - value(day) / top) });
    return points.map((point, index) => {
      const next = points[index + 1];
      return point && [
        next && svg(`line.mark.${tone}`, { x1: point.x, y1: point.y, x2: next.x, y2: next.y }),
        svg(`circle.mark.${tone}`, { cx: point.x, cy: point.y, r: next && points[index - 1] ? 1 : 2.5 }),
      ];
    });
  });
}

function tooltips(days, series, format) {
  return days.map((day, index) =>
    svg("rect.day", { x: at(index / days.length), width: at(1 / days.length), height: "100%" },
      svg("title", [utcDay(day.day), ...series.map(({ name, value }) => `${name}: ${format(value(day))}`)].join("\n"))));
}

/** Each of `series` is `{ name, tone, value(day) }`. Bars are stacked. The axis goes up to `least` at the least. */
export function chart({ label, days, series, format, shape, least }) {
  const totals = days.map((day) => series.reduce((sum, { value }) => sum + (value(day) ?? 0), 0));
  const top = ceiling(Math.max(...totals), least);
  return h("div.chart",
    svg("svg", { role: "img", "aria-label": `${label} by day. The table “Figures by day” has the numbers.` },
      axes(days, top, format), { bars, lines }[shape](days, series, top), tooltips(days, series, format)));
}

export const legend = (series) => h("p.legend.faint.small", series.map(({ name, tone }) => h("span", h(`i.${tone}`), name)));
