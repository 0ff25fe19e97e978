// One post in full: its image, its scores, and why it was queued.
import { about, call } from "./api.js";
import { $, badge, element, percent, scoreRows } from "./elements.js";

const IMAGE_NOTES = {
  used: "The image was taken into account.",
  not_needed: "The title was decisive, so the model did not look at the image.",
  none: "The post has no image.",
};
const MOST_PICTURES = 4;
let shown;

export const toggleImage = () => $("#pictures").childNodes.forEach((picture) => picture.classList.toggle("revealed"));
$("#pictures").addEventListener("click", toggleImage);

export function showPost(verdict, relabel) {
  if (JSON.stringify(verdict) === JSON.stringify(shown)) return;
  shown = verdict;
  $("#post").hidden = !verdict;
  for (const image of $("#pictures").querySelectorAll("img")) URL.revokeObjectURL(image.src);
  $("#title").textContent = verdict?.post.title ?? "";
  $("#body").textContent = verdict?.post.body ?? "";
  $("#link").textContent = verdict?.post.link ? `Links to ${verdict.post.link}` : "";
  for (const part of ["#origin", "#why", "#pictures"]) $(part).replaceChildren();
  if (!verdict) return;

  $("#badge").replaceChildren(badge(verdict));
  $("#origin").append(...origin(verdict));
  $("#scores").replaceChildren(...scoreRows(verdict, relabel));
  $("#why").append(element("li", "", `The risk is ${percent(verdict.risk)}.`));
  const count = verdict.post.images.length;
  if (count > 1 && verdict.image_index !== null) {
    $("#why").append(element("li", "", `Image ${verdict.image_index + 1} of ${count} counted.`));
  }
  const imageNote = IMAGE_NOTES[verdict.image] ?? `The image could not be used: ${verdict.image.replace("_", " ")}.`;
  $("#why").append(element("li", "", imageNote));
  $("#pictures").append(...verdict.post.images.slice(0, MOST_PICTURES).map((_, index) => picture(verdict, index)));
  whileShown(verdict, about("reasons", verdict), showReasons, (error) => $("#why").append(element("li", "", error.message)));
}

function whileShown(verdict, path, succeed, fail) {
  const ifCurrent = (handle) => (value) => shown === verdict && handle(value);
  call(path).then(ifCurrent(succeed), ifCurrent(fail));
}

function picture(verdict, index) {
  const image = Object.assign(element("img"), { alt: `The post's image ${index + 1}` });
  const caption = element("span", "", "Show image ", element("kbd", "", "I"));
  const show = (blob) => (image.src = URL.createObjectURL(blob));
  const explain = (error) => (caption.textContent = `No image: ${error.message.replace("_", " ")}`);
  whileShown(verdict, `${about("images", verdict)}?index=${index}`, show, explain);
  return element("button", index === verdict.image_index ? "picture counted" : "picture", image, caption);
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
  const text = [post.author, post.subreddit, when].filter(Boolean).join(" · ");
  const href = post.permalink?.replace(/^\/(?=r\/)/, "https://www.reddit.com/");
  if (!/^https?:\/\//.test(href)) return [text];
  return [`${text} · `, Object.assign(element("a", "", "Open"), { href, title: id, target: "_blank", rel: "noreferrer" })];
}
