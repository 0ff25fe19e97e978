// What a moderator can do to the open post.
import { about, call } from "./api.js";
import { current, moveOn, open } from "./desk.js";
import { $, headline, mayReview, notify } from "./elements.js";
import { isLive } from "./post.js";
import { saveDecision, saveUndo } from "./saves.js";

// This tab's decisions, stored or not, the latest last.
const made = [];

export function decide(decision, label) {
  if (!isLive() || !mayReview()) return;
  if (decision === "confirm" && (current.review?.model_action ?? current.action) === "allow") {
    return notify("This post was allowed, so there is no label to confirm. Choose one to flag it.", true);
  }
  made.push({ verdict: current, save: saveDecision(current, { decision, label, note: $("#note").value.trim() || null }) });
  $("#undo").disabled = false;
  moveOn();
}

export function undo() {
  if (!made.length) return;
  const { verdict, save } = made.pop();
  $("#undo").disabled = !made.length;
  if (save.refused) notify(`Your decision on “${save.title}” was not saved, so nothing was undone.`, true);
  else saveUndo(verdict, save);
  open(verdict);
}

export function addToBank() {
  if (!isLive() || !mayReview()) return;
  const { id, post } = current;
  call(about("banked", id), { method: "PUT", body: {}, signal: AbortSignal.timeout(60_000) }).then(
    ({ bank, kind }) => notify(`Its ${kind === "image" ? "picture" : "claim"} is now in the bank “${bank}”.`),
    (error) => notify(`“${headline(post)}”: ${error.message}.`, true),
  );
}
