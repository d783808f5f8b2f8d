// Keeps the buttons that decide things from moving under a finger, a pointer or the focus.

// Longer than a double tap, and than it takes to stop a finger that is already on its way.
const HOLD_MS = 800;
const BUTTONS = ".answers button";

const releases = new WeakMap();
const canHover = matchMedia("(hover: hover)");
let changing = false;

export function onScreen(node) {
  const { top, bottom, height } = node.getBoundingClientRect();
  return height > 0 && bottom > 0 && top < innerHeight;
}

/** Whether its end is on screen, and under none of the bars that lie over the page. */
export function isReadable(node) {
  const { left, width, bottom } = node.getBoundingClientRect();
  return node.contains(document.elementFromPoint(left + width / 2, bottom - 2));
}

/** For a moment, clicks and taps pass the button by. Keys still work, since the focus moves with it. */
export function hold(button) {
  button.classList.add("held");
  clearTimeout(releases.get(button));
  releases.set(button, setTimeout(() => button.classList.remove("held"), HOLD_MS));
}

/** For something that lies over the page, and is about to go. */
export function holdUnder(cover) {
  const { top, bottom } = cover.getBoundingClientRect();
  for (const button of document.querySelectorAll(BUTTONS)) {
    const box = button.getBoundingClientRect();
    if (box.top < bottom && box.bottom > top) hold(button);
  }
}

/** The answers that a person is most likely about to press. A phone has no pointer, so there it is the first. */
function anchor() {
  const shown = [...document.querySelectorAll(".answers")].filter(onScreen);
  const whose = (state) => shown.find((answers) => (answers.closest(".card") ?? answers).matches(state));
  return (canHover.matches && whose(":hover")) || whose(":focus-within:not(.closed)") || whose(":not(.closed)") ||
    [...document.querySelectorAll(".card")].find(onScreen);
}

/** A page too short to scroll that far is lengthened. */
function scrollDown(pixels) {
  const top = scrollY + pixels;
  document.documentElement.style.setProperty("--scrolled-to", `${top + innerHeight}px`);
  scrollTo({ top });
}

/** Makes a change, and holds each button that has appeared or moved: a press now was meant for what was there before. */
export function holdingMoved(change) {
  const before = new Map([...document.querySelectorAll(BUTTONS)].map((each) => [each, each.getBoundingClientRect()]));
  change();
  for (const button of [...document.querySelectorAll(BUTTONS)].filter(onScreen)) {
    const [was, now] = [before.get(button), button.getBoundingClientRect()];
    if (!was || Math.hypot(now.x - was.x, now.y - was.y) > 2) hold(button);
  }
}

/** Makes a change, and scrolls so that the anchor stays where it is. Buttons that move all the same are held. */
export function steadily(change) {
  if (changing) return change();
  holdingMoved(() => {
    const kept = anchor();
    const top = kept?.getBoundingClientRect().top;
    changing = true;
    try {
      change();
    } finally {
      changing = false;
    }
    if (!kept) document.documentElement.style.removeProperty("--scrolled-to");
    const drift = kept?.checkVisibility() ? kept.getBoundingClientRect().top - top : 0;
    if (Math.abs(drift) >= 1) scrollDown(drift);
  });
}

// A key that is kept down would press each button that the focus goes on to.
addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter" && event.target.matches("button, input")) event.preventDefault();
});
