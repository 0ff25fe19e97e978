// Sends decisions and undos in order. Each is shown, and kept through a reload, until it is stored or refused.
import { about, call } from "./api.js";
import { $, button, element, headline, named, notify, pause } from "./elements.js";

const RETRY_MS = 2000;
const unsaved = JSON.parse(sessionStorage.getItem("unsaved")) ?? [];
const pending = () => unsaved.filter((save) => !save.refused);
let isSending = false;

// Fires `stored` and `refused`, and `open` when a moderator wants to see the post of a refused save.
export const saves = new EventTarget();
const announce = (type, detail) => saves.dispatchEvent(new CustomEvent(type, { detail }));

export const pendingSave = (id) => pending().findLast((save) => save.id === id);
export const hasPendingSaves = () => pending().length > 0;
export const randomName = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);

export function saveDecision(verdict, choice) {
  const { revision, sequence } = verdict;
  return enqueue(verdict, { choice: { ...choice, revision, sequence } });
}

export const saveUndo = (verdict, decision) => enqueue(verdict, { undoes: decision.requestId });

function enqueue({ id, post }, fields) {
  const save = { id, title: headline(post).slice(0, 80), requestId: randomName(), ...fields };
  unsaved.push(save);
  show();
  sendAll();
  return save;
}

async function sendAll() {
  if (isSending) return;
  isSending = true;
  for (let save; (save = pending()[0]); show()) {
    try {
      const verdict = await send(save);
      forget((other) => other === save);
      notify(save.undoes ? "Undone." : `${outcome(verdict)}. Press U to undo.`);
      announce("stored", verdict);
    } catch (error) {
      // Only a 4xx says that nothing was stored. The request's id makes another attempt safe.
      Object.assign(save, { problem: error.message, refused: error.status < 500 });
      if (save.refused) {
        forget((other) => other.undoes === save.requestId);
        announce("refused");
      } else {
        show();
        await pause(RETRY_MS);
      }
    }
  }
  isSending = false;
}

function send({ id, choice, requestId }) {
  if (!choice) return call(`${about("reviews", id)}?request_id=${requestId}`, { method: "DELETE" });
  return call(about("reviews", id), { method: "PUT", body: { ...choice, request_id: requestId } });
}

const outcome = ({ label }) => (label === "true" ? "Dismissed" : `Flagged as ${named(label).toLowerCase()}`);
const forget = (isMeant) => unsaved.splice(0, Infinity, ...unsaved.filter((save) => !isMeant(save)));

function show() {
  sessionStorage.setItem("unsaved", JSON.stringify(unsaved));
  const [first, ...others] = pending();
  const rows = unsaved.filter((save) => save.refused).map(refusal);
  if (first) {
    const more = others.length ? ` and ${others.length} more` : "";
    const problem = first.problem ? `: ${first.problem}. Trying again` : "";
    rows.push(element("li", first.problem && "error", `Saving “${first.title}”${more}${problem}…`));
  }
  $("#saves").replaceChildren(...rows);
}

function refusal(save) {
  const close = () => {
    forget((other) => other === save);
    show();
  };
  const open = () => {
    close();
    announce("open", save.id);
  };
  const text = `${save.undoes ? "Not undone" : "Not saved"}: “${save.title}”: ${save.problem}.`;
  return element("li", "error", element("span", "", text), button("Open it", open), button("Close", close));
}

addEventListener("beforeunload", (event) => hasPendingSaves() && event.preventDefault());
show();
sendAll();
