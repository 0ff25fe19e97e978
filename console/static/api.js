// Calls the console's API. The token stays in this tab, and is never a cookie.
import { $ } from "./elements.js";

const TIMEOUT_MS = 15_000;

// An error with no `status` means that no answer came.
export async function call(path, { method = "GET", body, signal = AbortSignal.timeout(TIMEOUT_MS) } = {}) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(`api/${path}`, {
    method,
    signal,
    body: body && JSON.stringify(body),
    headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${encodeHeader(token)}` }) },
  }).catch(() => {
    throw new Error("the console is not answering");
  });
  if (response.status === 401) askForToken(token);
  if (!response.ok) {
    const { detail } = await response.json().catch(() => ({ detail: response.statusText }));
    const message = Array.isArray(detail) ? detail.map((problem) => problem.msg).join("; ") : detail;
    throw Object.assign(new Error(message), { status: response.status });
  }
  return response.headers.get("Content-Type").startsWith("image/") ? response.blob() : response.json();
}

export const about = (kind, id) => `${kind}/${encodeURIComponent(id)}`;
export const lookUp = async (reference) => (await call("lookup", { method: "POST", body: { ids: [reference] } }))[0];

// A header cannot hold other characters, and `fetch` would throw before the server could say no.
const encodeHeader = (token) => token.replace(/[^ -~]/g, "?");

function askForToken(refused) {
  $("#refused").hidden = !refused;
  if (!$("#login").open) $("#login").showModal();
}

$("#sign-out").hidden = !sessionStorage.getItem("token");
$("#login").addEventListener("cancel", (event) => event.preventDefault());
$("#login form").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", event.target.elements.token.value.trim());
  location.reload();
});
