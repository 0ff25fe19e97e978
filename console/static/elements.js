// Builds the page. Text is only ever appended as text, so a title cannot become markup.
export const CLASSES = ["true", "satire", "false_connection", "imposter", "manipulated", "misleading"];
const ENTITIES = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&#39;": "'" };

export const $ = (selector) => document.querySelector(selector);
export const named = (label) => label[0].toUpperCase() + label.slice(1).replace("_", " ");
export const percent = (share) => `${Math.round(100 * share)}%`;
export const when = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
export const mayReview = () => !document.body.classList.contains("read-only");
// Reddit and others hand out text that is escaped for HTML.
export const readable = (text) => (text ?? "").replace(/&#?\w+;/g, (entity) => ENTITIES[entity] ?? entity);
export const headline = (post) => readable(post.title || post.body?.slice(0, 200)) || "A picture with no words";

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

export const button = (text, onclick) => Object.assign(element("button", "", text), { onclick });

export function outsideLink(text, href) {
  if (!/^https?:\/\//.test(href)) return [];
  return [" · ", Object.assign(element("a", "", text), { href, title: href, target: "_blank", rel: "noreferrer" })];
}

export function badge(verdict) {
  const action = { allow: "Allowed", review: "To review", flag: "Flagged" }[verdict.action];
  return element("span", `badge ${verdict.action}`, `${action} · ${named(verdict.label)}`);
}

// With `choose`, each row is a button.
export function scoreRows(choose) {
  return CLASSES.map((label, index) => {
    const key = choose ? [element("kbd", "", index + 1)] : [];
    const cells = [element("span", "", ...key, named(label)), element("span", "track", element("i", label))];
    const row = element(choose ? "button" : "div", "", ...cells, element("data"));
    if (choose) row.addEventListener("click", (event) => choose(label, event));
    return row;
  });
}

export function fillScores(list, scores) {
  CLASSES.forEach((label, index) => {
    const row = list.children[index];
    row.querySelector("i").style.width = row.querySelector("data").textContent = percent(scores[label]);
  });
}

let hiding;
export function notify(message, isError = false) {
  Object.assign($("#notice"), { textContent: message, hidden: false, className: isError ? "error" : "" });
  clearTimeout(hiding);
  hiding = setTimeout(() => ($("#notice").hidden = true), isError ? 6000 : 2500);
}
