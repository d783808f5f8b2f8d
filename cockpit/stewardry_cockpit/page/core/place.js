// Where someone was in a view, for each entry of the history. The browser cannot restore that, since rows come later.

import { randomId } from "./dom.js";
import { identity } from "./patch.js";
import { holdingMoved, onScreen } from "./steady.js";

const ROWS = "tbody tr, .card";

/** How many pages the list on screen shows. */
export const place = { pages: 1 };

history.scrollRestoration = "manual";

function keyOf(row) {
  const known = row.matches("[data-key]") ? row : row.querySelector("[data-key], a");
  return known && identity(known);
}

/** The rows on screen, first the one with the focus. Rows come and go meanwhile, so any of them may have to do. */
function marks(main) {
  const mark = (row) => ({ key: keyOf(row), top: row.getBoundingClientRect().top, focused: row.matches(":focus-within") });
  return [...main.querySelectorAll(ROWS)].filter(onScreen).filter(keyOf).map(mark).sort((a, b) => b.focused - a.focused);
}

function restore(main, saved) {
  const rows = new Map([...main.querySelectorAll(ROWS)].map((row) => [keyOf(row), row]));
  const mark = saved.marks.find(({ key }) => rows.has(key));
  const row = rows.get(mark?.key);
  if (mark?.focused) (row.matches("[tabindex]") ? row : row.querySelector("a"))?.focus({ preventScroll: true });
  scrollTo(0, mark && saved.top > 0 ? scrollY + row.getBoundingClientRect().top - mark.top : saved.top);
}

function stored(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null; // Without storage, every view opens at its top.
  }
}

/** Returns to where this entry of the history was left, once its view has loaded, and notes where it is left now. */
export function keepPlace(main, signal) {
  if (!history.state?.entry) history.replaceState({ entry: randomId() }, "");
  const name = `place ${history.state.entry}`;
  let saved = stored((storage) => JSON.parse(storage.getItem(name)));
  place.pages = saved?.pages ?? 1;
  scrollTo(0, 0);

  const loading = new MutationObserver(() => {
    if (main.querySelector(".loading")) return;
    loading.disconnect();
    holdingMoved(() => restore(main, saved));
    saved = null;
  });
  if (saved) loading.observe(main, { childList: true, subtree: true });

  function leave() {
    loading.disconnect();
    if (!saved) stored((storage) => storage.setItem(name, JSON.stringify({ ...place, top: scrollY, marks: marks(main) })));
  }
  signal.addEventListener("abort", leave);
  addEventListener("pagehide", leave, { signal });
}
