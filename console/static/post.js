// One post in full: its image, its scores, and why it was queued.
import { about, call } from "./api.js";
import { $, badge, element, percent, scoreRows } from "./elements.js";

const IMAGE_NOTES = {
  used: "The image was taken into account.",
  not_needed: "The title was decisive, so the model did not look at the image.",
  none: "The post has no image.",
};
const picture = $("#picture");
let shown;

export const toggleImage = () => picture.classList.toggle("revealed");
picture.addEventListener("click", toggleImage);

export function showPost(verdict, relabel) {
  if (JSON.stringify(verdict) === JSON.stringify(shown)) return;
  shown = verdict;
  $("#post").hidden = !verdict;
  URL.revokeObjectURL(picture.firstChild.src);
  picture.firstChild.removeAttribute("src");
  picture.className = "";
  $("#title").textContent = verdict?.post.title ?? "";
  for (const part of ["#origin", "#why"]) $(part).replaceChildren();
  if (!verdict) return;

  $("#badge").replaceChildren(badge(verdict));
  $("#origin").append(...origin(verdict));
  $("#scores").replaceChildren(...scoreRows(verdict, relabel));
  const imageNote = IMAGE_NOTES[verdict.image] ?? `The image could not be used: ${verdict.image.replace("_", " ")}.`;
  $("#why").append(element("li", "", `The risk is ${percent(verdict.risk)}.`), element("li", "", imageNote));
  picture.hidden = !verdict.post.image_url;
  if (!picture.hidden) whileShown(verdict, "images", showImage, () => (picture.hidden = true));
  whileShown(verdict, "reasons", showReasons, (error) => $("#why").append(element("li", "", error.message)));
}

function whileShown(verdict, kind, succeed, fail) {
  const ifCurrent = (handle) => (value) => shown === verdict && handle(value);
  call(about(kind, verdict)).then(ifCurrent(succeed), ifCurrent(fail));
}

function showImage(blob) {
  picture.firstChild.src = URL.createObjectURL(blob);
}

function showReasons({ words, title_risk: titleRisk, image_effect: effect }) {
  const heaviest = words.filter((word) => word.weight > 0.1).sort((a, b) => b.weight - a.weight).slice(0, 3);
  const marked = words.map((word) => (heaviest.includes(word) ? element("mark", "", word.text) : word.text));
  $("#title").replaceChildren(...marked.flatMap((word, index) => (index ? [" ", word] : [word])));
  if (effect !== null) {
    const change = Math.abs(effect) < 0.01 ? "changed little" : `${effect > 0 ? "raised" : "lowered"} it`;
    $("#why").lastChild.textContent = `The title alone gives ${percent(titleRisk)}; the image ${change}.`;
  }
  const listed = heaviest.map((word) => `“${word.text}”`).join(", ");
  $("#why").append(element("li", "", listed ? `Words that weighed most: ${listed}.` : "No one word stands out."));
}

function origin({ post, id, decided_at: decidedAt }) {
  const when = new Date(decidedAt).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  const text = [post.subreddit, when].filter(Boolean).join(" · ");
  const href = post.permalink?.replace(/^\/(?=r\/)/, "https://www.reddit.com/");
  if (!/^https?:\/\//.test(href)) return [text];
  return [`${text} · `, Object.assign(element("a", "", "Open"), { href, title: id, target: "_blank", rel: "noreferrer" })];
}
