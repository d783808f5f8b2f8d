import { news } from "./api.js";

const LEAST_GAP_MS = 150;

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * Runs `job` now and then every so often, never two at once, until the signal aborts. It runs early when this page
 * has changed something, when the tab comes back, and when the function that is returned is called.
 */
export function repeat(signal, seconds, job, { whileHidden = false } = {}) {
  let wake = () => {};
  const soon = () => wake();
  news.addEventListener("changed", soon, { signal });
  document.addEventListener("visibilitychange", soon, { signal });
  addEventListener("online", soon, { signal });

  queueMicrotask(async () => {
    for (let first = true; !signal.aborted; first = false) {
      const woken = new Promise((resolve) => (wake = resolve));
      if (first || whileHidden || !document.hidden) await job().catch(reportError);
      await Promise.all([sleep(LEAST_GAP_MS), Promise.race([woken, sleep(seconds * 1000)])]);
    }
  });
  return soon;
}
