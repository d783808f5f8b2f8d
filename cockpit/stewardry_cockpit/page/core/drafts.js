// What has been typed and not sent. It may be personal data, so it stays in this tab's storage, for one name, for a day.

const PREFIX = "draft ";
const LIFETIME_MS = 24 * 3_600_000;
const SWEEP_MS = 600_000;

const signOuts = new BroadcastChannel("sign-outs");
let owner = null;

/** A browser may refuse storage, or have no room left. A draft then lasts as long as its form. */
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

const isCurrent = (draft) => draft.owner === owner && Date.now() - draft.at < LIFETIME_MS;

function discardWhere(unwanted) {
  withStorage((storage) => {
    const drafts = Object.entries(storage).filter(([key]) => key.startsWith(PREFIX));
    for (const [key, text] of drafts) if (unwanted(JSON.parse(text), key.slice(PREFIX.length))) storage.removeItem(key);
  });
}

export function loadDraft(key) {
  const draft = withStorage((storage) => JSON.parse(storage.getItem(PREFIX + key)));
  return draft && isCurrent(draft) ? draft.content : null;
}

export function saveDraft(key, content) {
  discardDraft(key); // If there is no room, an earlier one must not pass for this.
  withStorage((storage) => storage.setItem(PREFIX + key, JSON.stringify({ owner, at: Date.now(), content })));
}

export const discardDraft = (key) => withStorage((storage) => storage.removeItem(PREFIX + key));
export const discardDraftsUnder = (start) => discardWhere((_, key) => key.startsWith(start));

/** Someone has signed in. Anybody else's drafts go. */
export function adoptDrafts(name) {
  owner = name;
  discardWhere((draft) => !isCurrent(draft));
}

/** Someone has signed out, which they did for all of this browser's tabs. */
export function discardAllDrafts() {
  discardDraftsUnder("");
  signOuts.postMessage(null);
}

signOuts.onmessage = () => discardDraftsUnder("");
setInterval(() => discardWhere(({ at }) => Date.now() - at >= LIFETIME_MS), SWEEP_MS);
