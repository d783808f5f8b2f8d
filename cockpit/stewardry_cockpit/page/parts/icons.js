import { svg } from "../core/dom.js";

const RING = "M3 12a9 9 0 1 0 18 0a9 9 0 1 0-18 0";
const PATHS = {
  alert: "M12 4l9.5 16h-19zM12 10v4.5M12 17.3v.2",
  bolt: "M13 3L5 13.5h6L10.5 21 19 10h-6z",
  chart: "M4 4v16h16M9 16v-4M13.5 16V8M18 16v-6",
  check: "M5 12.5l4.5 4.5L19 7.5",
  chevron: "M6 9.5l6 6 6-6",
  clock: `${RING}M12 7.5V12l3 2`,
  cross: "M6.5 6.5l11 11M17.5 6.5l-11 11",
  dot: "M10 12a2 2 0 1 0 4 0a2 2 0 1 0-4 0",
  down: "M17 14V4h4v10zM17 13l-4.5 8c-2 0-3-1.5-2.5-3.5l.5-2.5H5.5c-1.5 0-2.5-1.2-2.2-2.6L5 4h12",
  download: "M12 4v11M7.5 11l4.5 4.5 4.5-4.5M5 20h14",
  edit: "M4 20l1-4.5L16.5 4 20 7.5 8.5 19zM14 6.5l3.5 3.5",
  external: "M14 4h6v6M20 4l-9 9M18 14v6H4V6h6",
  eye: "M2.5 12c4.5-8.5 14.5-8.5 19 0-4.5 8.5-14.5 8.5-19 0zM9.5 12a2.5 2.5 0 1 0 5 0a2.5 2.5 0 1 0-5 0",
  file: "M6 3h8l4 4v14H6zM14 3v4h4M9 12.5h6M9 16h6",
  inbox: "M3 13l3-8h12l3 8v6H3zM3 13h5l1.5 3h5l1.5-3h5",
  key: "M3 15.5a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0M11 12.5L20 4M16.5 7.5l3 3",
  leave: "M10 4H5v16h5M10 12h10M16 8l4 4-4 4",
  list: "M9 6h11M9 12h11M9 18h11M4 6h.5M4 12h.5M4 18h.5",
  message: "M4 5h16v11h-9l-4.5 4v-4H4z",
  pause: "M8.5 5v14M15.5 5v14",
  person: "M8 8a4 4 0 1 0 8 0a4 4 0 1 0-8 0M4.5 20c1.5-6.5 13.5-6.5 15 0",
  play: "M7 5l12 7-12 7z",
  plus: "M12 5v14M5 12h14",
  search: "M4 10.5a6.5 6.5 0 1 0 13 0a6.5 6.5 0 1 0-13 0M15.5 15.5L20 20",
  shield: "M12 3l8 3v6c0 4.5-3.2 7.5-8 9-4.8-1.5-8-4.5-8-9V6z",
  spark: "M12 3.5l2.2 6.3 6.3 2.2-6.3 2.2-2.2 6.3-2.2-6.3L3.5 12l6.3-2.2z",
  stop: "M8.3 3h7.4L21 8.3v7.4L15.7 21H8.3L3 15.7V8.3zM8.5 12h7",
  theme: `${RING}M12 3v18M12 9l5-4M12 14l8-6M12 19l9-7`,
  tool: "M5 7l5 5-5 5M13 17h6",
  undo: "M8 5L4 9l4 4M4 9h10.5a5.5 5.5 0 0 1 0 11H9",
  up: "M7 10v10H3V10zM7 11l4.5-8c2 0 3 1.5 2.5 3.5L13.5 9h5c1.5 0 2.5 1.2 2.2 2.6L19 20H7",
};

export const icon = (name) =>
  svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
