// Keys and buttons, and the clock that keeps the page live.
import { addToBank, decide, undo } from "./deciding.js";
import { acknowledge, changeView, move, open, openById, refresh } from "./desk.js";
import { $, CLASSES, notify, pause, scoreRows } from "./elements.js";
import { list, showMore } from "./list.js";
import { refreshOverview, showOutOfDate } from "./overview.js";
import { togglePictures } from "./pictures.js";
import { hasPendingSaves, saves } from "./saves.js";
import { openTrial } from "./trial.js";

const REFRESH_MS = 2000;
const KEYS = {
  j: () => move(1),
  k: () => move(-1),
  c: () => decide("confirm"),
  d: () => decide("dismiss"),
  u: undo,
  b: addToBank,
  a: acknowledge,
  i: togglePictures,
  n: () => $("#note").focus(),
  t: openTrial,
  "/": () => $("#filters [name=find]").focus(),
  "?": () => $("#help").showModal(),
  ...Object.fromEntries(CLASSES.map((label, index) => [index + 1, () => decide("relabel", label)])),
};

async function attempt(work) {
  try {
    await work();
  } catch (error) {
    if (error.status !== 401) notify(error.message, true);
  }
}

// The second click of a double-click would land on the next post.
const isRepeat = (click) => click.detail > 1;
for (const control of document.querySelectorAll("[data-key]")) {
  control.addEventListener("click", (click) => isRepeat(click) || attempt(KEYS[control.dataset.key]));
}
$("#scores").append(...scoreRows((label, click) => isRepeat(click) || decide("relabel", label)));

document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if ($("dialog[open]") || event.ctrlKey || event.metaKey || event.altKey) return;
  const field = event.target.closest("input, select");
  const action = field ? key === "escape" && (() => field.blur()) : Object.hasOwn(KEYS, key) && KEYS[key];
  // A key that is held down moves on, but must not decide. Enter would press a button again and again.
  const isHeld = event.repeat && !"jk".includes(key);
  if (action || (isHeld && key === "enter")) event.preventDefault();
  if (action && !isHeld) attempt(action);
});

$("#queue").addEventListener("click", ({ target }) => {
  const id = target.closest("button")?.value;
  if (id) open(list.verdicts.find((verdict) => verdict.id === id));
});
$("#more").addEventListener("click", () => showMore() && attempt(refresh));
$("#filters").addEventListener("submit", (event) => event.preventDefault());
$("#filters").addEventListener("change", () => attempt(changeView));
$("#close-help").addEventListener("click", () => $("#help").close());
$("#sign-out").addEventListener("click", () => {
  if (hasPendingSaves()) return notify("Some decisions are not saved yet. Sign out when they are.", true);
  sessionStorage.clear();
  location.reload();
});
for (const type of ["stored", "refused"]) saves.addEventListener(type, () => attempt(refresh));
saves.addEventListener("open", ({ detail: id }) => attempt(() => openById(id)));

for (;;) {
  if (!document.hidden && !$("#login").open) await refreshOverview().then(refresh).catch(showOutOfDate);
  await pause(REFRESH_MS);
}
