// The queue, the selection in it, and decisions with their undo.
import { about, call } from "./api.js";
import { $, CLASSES, element, headline, named, notify, percent } from "./elements.js";
import { showPost } from "./post.js";

const PAGE = 50;
const MOST = 1000;
let verdicts = [];
// How many queued posts each group has, where that is more than one.
let copies = {};
let selected;
let limit = PAGE;
const decided = [];
// One request at a time, in order, so that an answer never shows a state that a key has changed.
let turn = Promise.resolve();
let pending = 0;

function inTurn(work) {
  pending += 1;
  turn = turn.then(work).catch((error) => notify(error.message, true)).finally(() => (pending -= 1));
  return turn;
}

export function refreshQueue() {
  return inTurn(async () => {
    const filters = [...new FormData($("#filters"))].filter(([, value]) => value);
    const page = await call(`queue?${new URLSearchParams([...filters, ["limit", limit], ["grouped", true]])}`);
    // A post that riskier ones pushed off the page stays while the moderator is reading it.
    const pushedOff = page.next && selected && !page.verdicts.some(({ id }) => id === selected.id);
    const kept = pushedOff && (await call(about("verdicts", selected)).catch(() => null));
    if (pending > 1) return;
    verdicts = kept && !kept.review && !page.verdicts.some(({ group }) => group && group === kept.group) ? [...page.verdicts, kept] : page.verdicts;
    // A riskier copy that comes in must not take the place of the one that is being read.
    verdicts = verdicts.map((verdict) => (verdict.group && verdict.group === selected?.group && verdict.id !== selected.id && copies[verdict.group] ? selected : verdict));
    copies = page.copies;
    $("#more").hidden = !page.next || limit >= MOST;
    select(verdicts.find(({ id }) => id === selected?.id) ?? verdicts[0]);
  });
}

export function move(step) {
  select(verdicts[verdicts.indexOf(selected) + step] ?? selected);
  if (matchMedia("(min-width: 861px)").matches) $("#queue [aria-current]")?.scrollIntoView({ block: "nearest" });
}

export function decide(decision, label) {
  const verdict = selected;
  if (!verdict || document.body.classList.contains("read-only")) return;
  const position = verdicts.indexOf(verdict);
  verdicts.splice(position, 1);
  select(verdicts[position] ?? verdicts[position - 1]);
  inTurn(async () => {
    const result = await call(about("reviews", verdict), "PUT", { decision, label, revision: verdict.revision });
    decided.push(verdict);
    $("#undo").disabled = false;
    notify(result.label === "true" ? "Dismissed. Press U to undo." : `Flagged as ${named(result.label).toLowerCase()}. Press U to undo.`);
  });
}

export function addToBank() {
  const verdict = selected;
  if (!verdict || document.body.classList.contains("read-only")) return;
  // Not in turn, since it waits for a download.
  call(about("banked", verdict), "PUT", {}).then(
    ({ bank, kind }) => notify(`Its ${kind === "image" ? "picture" : "claim"} is now in the bank “${bank}”.`),
    (error) => notify(error.message, true),
  );
}

export function undo() {
  inTurn(async () => {
    if (!decided.length) return;
    const verdict = await call(about("reviews", decided.at(-1)), "DELETE").catch((error) => {
      if (error.status === 404) decided.pop();
      throw error;
    });
    decided.pop();
    $("#undo").disabled = !decided.length;
    verdicts = [...verdicts.filter(({ id }) => id !== verdict.id), verdict].sort((a, b) => urgency(b) - urgency(a));
    select(verdict);
    notify("Undone.");
  });
}

const urgency = (verdict) => verdict.risk + (verdict.overruled ? 2 : 0);

let drawn;
function select(verdict) {
  selected = verdict;
  showPost(verdict, (label) => decide("relabel", label));
  $("#empty").hidden = verdicts.length > 0;
  const state = JSON.stringify([verdicts, copies, verdict?.id]);
  if (state !== drawn) $("#queue").replaceChildren(...verdicts.map(row));
  drawn = state;
}

function row(verdict) {
  const count = copies[verdict.group];
  const details = [count && `${count.toLocaleString()} copies`, named(verdict.label), verdict.post.subreddit].filter(Boolean).join(" · ");
  const title = Object.assign(element("b", "", headline(verdict.post)), { dir: "auto" });
  const text = element("span", "", title, element("small", "", details));
  const button = element("button", "", element("span", `badge ${verdict.action}`, verdict.overruled ? "Known" : percent(verdict.risk)), text);
  if (verdict === selected) button.setAttribute("aria-current", "true");
  button.addEventListener("click", () => {
    select(verdicts.find(({ id }) => id === verdict.id));
    $("#post").scrollIntoView({ block: "nearest" });
  });
  return element("li", "", button);
}

$("#filters [name=label]").append(...CLASSES.slice(1).map((label) => new Option(named(label), label)));
$("#filters").addEventListener("submit", (event) => event.preventDefault());
$("#filters").addEventListener("change", ({ target }) => {
  target.blur();
  [selected, limit] = [undefined, PAGE];
  refreshQueue();
});
$("#more").addEventListener("click", () => {
  limit += PAGE;
  refreshQueue();
});
