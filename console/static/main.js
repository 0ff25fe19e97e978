// Keys and buttons, and the clock that keeps the page live.
import { $, CLASSES, notify } from "./elements.js";
import { refreshOverview } from "./overview.js";
import { toggleImage } from "./post.js";
import { addToBank, decide, move, refreshQueue, undo } from "./queue.js";
import { openTrial } from "./trial.js";

const REFRESH_MS = 2000;
const KEYS = {
  j: () => move(1),
  k: () => move(-1),
  c: () => decide("confirm"),
  d: () => decide("dismiss"),
  u: undo,
  b: addToBank,
  i: toggleImage,
  t: openTrial,
  ...Object.fromEntries(CLASSES.map((label, index) => [index + 1, () => decide("relabel", label)])),
};

for (const [id, key] of Object.entries({ confirm: "c", dismiss: "d", undo: "u", bank: "b", "open-try": "t" })) {
  $(`#${id}`).addEventListener("click", KEYS[key]);
}
document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  const typing = event.target.closest("input, select") || $("dialog[open]");
  // A key that is held down moves on, but must not decide on posts that nobody has seen.
  const held = event.repeat && !"jk".includes(key);
  if (typing || held || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(KEYS, key)) return;
  event.preventDefault();
  KEYS[key]();
});

for (;;) {
  if (!document.hidden && !$("#login").open) {
    await refreshOverview().then(refreshQueue, (error) => error.status === 401 || notify(error.message, true));
  }
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
}
