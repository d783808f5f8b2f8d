// Moving between cards, and answering them, by keys. A key presses the card's own button, and so meets all of its
// checks. It does so only on a card that the person has picked, and that has been shown from top to bottom.

import { onKey } from "../core/keys.js";
import { holdingMoved, onScreen } from "../core/steady.js";
import { toast } from "../parts/states.js";
import { setOpen } from "./lines.js";

const CARDS = ".deck > .card";
const MOVES = new Map([["j", 1], ["k", -1]]);
const ANSWERS = new Map([["a", "Approve"], ["e", "Edit"], ["r", "Reject"]]);
const READING_MS = 800;
const STEP_PX = 12;

/** The card; how far down from its top it has been on screen; and when more of it last came, or a key for it. */
let picked = null;
const growth = new ResizeObserver(noteShown);

/** Only a person's own move picks a card. The focus alone does not, since it moves on when a card leaves. */
function pick(card) {
  if (card === picked?.card) return;
  picked?.card.classList.remove("picked");
  picked = card && { card, shownTo: 0, since: performance.now() };
  card?.classList.add("picked");
  growth.disconnect();
  if (card) growth.observe(card);
  noteShown();
}

/** Returns whether all of the card has been shown. What was jumped over, or lay under a bar, has not. */
function noteShown() {
  if (!picked) return false;
  const { top, left, height } = picked.card.getBoundingClientRect();
  for (let next = picked.shownTo + STEP_PX; next < height - STEP_PX; next += STEP_PX) {
    if (!picked.card.contains(document.elementFromPoint(left + STEP_PX, top + next))) return false;
    Object.assign(picked, { shownTo: next, since: performance.now() });
  }
  return true;
}

function move(from, by) {
  const cards = [...document.querySelectorAll(CARDS)];
  const unpicked = from && from !== picked?.card && !from.matches(".closed");
  const card = unpicked ? from : from ? cards[cards.indexOf(from) + by] : (cards.find(onScreen) ?? cards[0]);
  if (!card) return;
  holdingMoved(() => {
    if (from) setOpen(from, false);
    setOpen(card, true);
    card.focus({ preventScroll: true });
    card.scrollIntoView({ block: card.offsetHeight > innerHeight - 2 * topMargin() ? "start" : "nearest" });
  });
  pick(card);
}

const topMargin = () => parseFloat(getComputedStyle(document.documentElement).scrollPaddingTop);

function answer(card, label) {
  const button = [...card.querySelectorAll(".answers button")].find((each) => each.textContent === label);
  if (!button?.checkVisibility() || button.disabled) return;
  if (card !== picked?.card) return toast("Nothing was done: first pick the card, with J or a click.");
  const whole = noteShown();
  const hasty = performance.now() - picked.since < READING_MS || button.matches(".held");
  picked.since = performance.now();
  if (!whole || !onScreen(button)) {
    const unseenAt = card.getBoundingClientRect().top + picked.shownTo;
    holdingMoved(() => (whole ? button.scrollIntoView({ block: "nearest" }) : scrollBy(0, unseenAt - topMargin())));
    toast("Nothing was done: part of the card was off screen. Read it, then press again.");
  } else if (hasty) toast("Nothing was done: that came too soon. Read the card, then press again.");
  else button.click();
}

onKey((event) => {
  const { key, repeat, target } = event;
  const card = target.closest(CARDS);
  if (MOVES.has(key)) move(card, MOVES.get(key));
  else if (ANSWERS.has(key) && card) {
    event.preventDefault(); // Or it would be typed into the form that it opens.
    if (!repeat) answer(card, ANSWERS.get(key));
  } else if (key === "Escape" || /^\S$/u.test(key)) pick(null); // They take themselves to be typing somewhere.
});
addEventListener("click", ({ target }) => pick(target.closest(CARDS)));
addEventListener("keyup", ({ key, target }) => key === "Tab" && pick(target.closest(CARDS)));
addEventListener("scroll", noteShown, { passive: true });
