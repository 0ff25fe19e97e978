// Calls the console's API. The token stays in this tab, and is never a cookie.
import { $ } from "./elements.js";

export async function call(path, method = "GET", body) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(`api/${path}`, {
    method,
    body: body && JSON.stringify(body),
    headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
  });
  if (response.status === 401 && !$("#login").open) $("#login").showModal();
  if (!response.ok) {
    const { detail } = await response.json().catch(() => ({ detail: response.statusText }));
    const message = Array.isArray(detail) ? detail.map((problem) => problem.msg).join("; ") : detail;
    throw Object.assign(new Error(message), { status: response.status });
  }
  return response.headers.get("Content-Type").startsWith("image/") ? response.blob() : response.json();
}

export const about = (kind, verdict) => `${kind}/${encodeURIComponent(verdict.id)}`;

$("#login form").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", event.target.elements.token.value.trim());
  location.reload();
});
