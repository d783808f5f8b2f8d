// A task's events, each once and in order. EventSource would give up for good at a 503, and would not say why.

import { ApiError, address, request, taskPath } from "./api.js";
import { parseResponse } from "./json.js";
import { repeat } from "./polling.js";

// The server pings every 15 seconds, so a longer silence is a dead connection.
const SILENCE_MS = 40_000;

async function* chunksOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (;;) {
    const silence = setTimeout(() => reader.cancel(), SILENCE_MS);
    const { value } = await reader.read().catch(() => ({}));
    clearTimeout(silence);
    if (value === undefined) return;
    yield value;
  }
}

async function* batchesOf(response) {
  let unfinished = "";
  for await (const chunk of chunksOf(response)) {
    const lines = (unfinished + chunk).split("\n");
    unfinished = lines.pop();
    yield lines.filter((line) => line.startsWith("data:")).map((line) => parseResponse(line.slice("data:".length)));
  }
}

/** It goes on asking after the task's end, since ratings and marks come later. */
export function follow(taskId, signal, { onEvents, onTrouble }) {
  let after = 0;
  repeat(signal, 3, async () => {
    // A browser has six connections to a host for all of its tabs, so a hidden one gives its own back.
    if (document.hidden) return;
    const connection = new AbortController();
    const closing = AbortSignal.any([signal, connection.signal]);
    document.addEventListener("visibilitychange", () => connection.abort(), { signal: closing });
    try {
      const response = await request(address(taskPath(taskId, "events"), { after }), { signal: closing });
      onTrouble(null);
      if (response.status === 204) return;
      for await (const events of batchesOf(response)) {
        if (!events.length) continue;
        after = events.at(-1).seq;
        onEvents(events);
      }
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      if (!closing.aborted) onTrouble(error);
    } finally {
      connection.abort();
    }
  });
}
