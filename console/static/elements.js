// Builds the page. Text is only ever appended as text, so a title cannot become markup.
export const CLASSES = ["true", "satire", "false_connection", "imposter", "manipulated", "misleading"];
export const $ = (selector) => document.querySelector(selector);
export const named = (label) => label[0].toUpperCase() + label.slice(1).replace("_", " ");
export const headline = (post) => post.title || post.body?.slice(0, 200) || "A picture with no words";
export const percent = (share) => `${Math.round(100 * share)}%`;

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

export function badge(verdict) {
  const action = { allow: "Allowed", review: "To review", flag: "Flagged" }[verdict.action];
  return element("span", `badge ${verdict.action}`, `${action} · ${named(verdict.label)}`);
}

export function scoreRows(verdict, choose) {
  return CLASSES.map((label, index) => {
    const bar = element("i", label);
    bar.style.width = percent(verdict.scores[label]);
    const key = choose ? [element("kbd", "", index + 1)] : [];
    const cells = [element("span", "", ...key, named(label)), element("span", "track", bar)];
    const row = element(choose ? "button" : "div", "", ...cells, percent(verdict.scores[label]));
    if (choose) row.addEventListener("click", () => choose(label));
    return row;
  });
}

let hiding;
export function notify(message, isError = false) {
  Object.assign($("#notice"), { textContent: message, hidden: false, className: isError ? "error" : "" });
  clearTimeout(hiding);
  hiding = setTimeout(() => ($("#notice").hidden = true), isError ? 6000 : 2500);
}
