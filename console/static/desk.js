// Which post is open. It changes only when the moderator moves on, or when none was open.
import { filters, linkedPost, remember } from "./address.js";
import { call, lookUp } from "./api.js";
import { $, mayReview, notify } from "./elements.js";
import { drawList, fetchList, isQueue, list, nameOf, showMore, startOver } from "./list.js";
import { lockPost, markPost, showPost } from "./post.js";
import { pendingSave, randomName } from "./saves.js";

const MOST_CLAIMS = 1000;
const tab = sessionStorage.getItem("tab") ?? randomName();
sessionStorage.setItem("tab", tab);

export let current;
// Set once the open post is no longer what is shown: `{ now }`, where null means deleted.
let changed;
let claimed = null;
let linked = linkedPost;
let view = filters();
// Each of these grows with a change. An answer that was asked for before the change is dropped.
let openings = 0;
let loads = 0;

export function open(verdict) {
  [current, changed] = [verdict, undefined];
  openings += 1;
  remember(verdict?.id);
  showPost(verdict);
  draw();
  if (verdict) claim([verdict]);
}

export async function openById(id) {
  const verdict = await lookUp(id);
  if (verdict) open(verdict);
  else notify(`There is no post ${id}: it is not judged yet, has expired or was deleted.`, true);
}

// Takes the open post off the list, and opens the next one that no colleague has.
export function moveOn() {
  const index = Math.max(0, position());
  if (isQueue()) list.verdicts = list.verdicts.filter((verdict) => nameOf(verdict) !== nameOf(current));
  loads += 1;
  return openFirstFree([...list.verdicts.slice(index), ...list.verdicts.slice(0, index).reverse()]);
}

export async function move(step) {
  if (list.hasMore && position() + step >= list.verdicts.length) {
    showMore();
    await refresh();
  }
  const next = list.verdicts[Math.max(0, position() + step)];
  if (next) open(next);
  if (matchMedia("(min-width: 861px)").matches) $("#queue [aria-current]")?.scrollIntoView({ block: "nearest" });
}

export function acknowledge() {
  if (!changed) return;
  if (changed.now && !changed.isSettled) open(changed.now);
  else moveOn();
}

export function changeView() {
  // A text field reports its change again when it loses the focus.
  if (same(view, filters())) return;
  view = filters();
  startOver();
  open(undefined);
  return refresh();
}

export async function refresh() {
  const [load, opening] = [++loads, openings];
  const [fetched, now] = await Promise.all([fetchList(), current && lookUp(current.id)]);
  if (load !== loads) return;
  if (current && opening === openings && !pendingSave(current.id)) compare(now);
  const index = position();
  const isLeaving = (verdict) => isQueue() && pendingSave(verdict.id)?.choice;
  Object.assign(list, fetched, { verdicts: fetched.verdicts.filter((verdict) => !isLeaving(verdict)) });
  // The open post keeps its row, so that J and K go on from there.
  if (index >= 0 && position() < 0) list.verdicts.splice(index, 0, current);
  draw();
  if (linked) await openById(linked).finally(() => (linked = null));
  await (current ? claim([current]) : openFirstFree(list.verdicts));
}

const position = () => list.verdicts.findIndex((verdict) => current && nameOf(verdict) === nameOf(current));
const isCopy = (verdict) => verdict.overruled?.by === "copy";
const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);
const standing = (verdict) => [verdict.action, verdict.label, verdict.review, isCopy(verdict)];

function compare(now) {
  const isEdited = now && !same(now.post, current.post);
  if (now && !isEdited && same(standing(now), standing(current))) {
    if (changed) open(now);
    current = now;
    return;
  }
  changed = { now, isSettled: now && !isEdited && isQueue() && Boolean(now.review || isCopy(now)) };
  markPost(describe(now, isEdited), now && !changed.isSettled ? "Show it as it is now" : "Next post");
}

function describe(now, isEdited) {
  if (!now) return "This post has been deleted.";
  if (isEdited) return "This post has been edited.";
  if (now.review) return `${now.review.by} has decided this post: ${now.label.replace("_", " ")}.`;
  return isCopy(now) ? "A decision on a copy has settled this post." : "This post's verdict has changed.";
}

async function openFirstFree(candidates) {
  const ready = candidates.filter(({ id }) => !pendingSave(id)).slice(0, MOST_CLAIMS);
  const opening = ++openings;
  current = undefined;
  lockPost();
  const free = isQueue() ? await claim(ready) : ready[0];
  if (opening === openings) open(free);
}

// Gives the first of these that no colleague has open. If the console cannot say, the first.
async function claim(candidates) {
  if (!mayReview()) return candidates[0];
  const body = { tab, wanted: candidates.map(nameOf), left: claimed, shown: list.verdicts.slice(0, MOST_CLAIMS).map(nameOf) };
  const answer = await call("claims", { method: "POST", body, signal: AbortSignal.timeout(2000) }).catch(() => null);
  if (!answer) return candidates[0];
  [claimed, list.holders] = [answer.claimed, answer.holders];
  draw();
  return candidates.find((verdict) => nameOf(verdict) === claimed);
}

function draw() {
  // Any of a group's posts may be the open one, and then stands for the group.
  list.verdicts = list.verdicts.map((verdict) => (current && nameOf(verdict) === nameOf(current) ? current : verdict));
  drawList(current);
  const holder = current && list.holders[nameOf(current)];
  $("#holder").textContent = holder ? `${holder} has this post open` : "";
}
