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

export const toggleImage = () => $("#pictures").classList.toggle("revealed");
$("#pictures").addEventListener("click", toggleImage);

export function showPost(verdict, relabel) {
  if (JSON.stringify(verdict) === JSON.stringify(shown)) return;
  shown = verdict;
  $("#post").hidden = !verdict;
  for (const image of $("#pictures").querySelectorAll("img")) URL.revokeObjectURL(image.src);
  $("#title").textContent = verdict?.post.title ?? "";
  $("#body").textContent = verdict?.post.body ?? "";
  $("#link").textContent = verdict?.post.link ? `Links to ${verdict.post.link}` : "";
  for (const part of ["#origin", "#why", "#pictures", "#matches"]) $(part).replaceChildren();
  $("#pictures").className = "";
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
  if (verdict.matches.length || verdict.group) {
    whileShown(verdict, about("evidence", verdict), (evidence) => showEvidence(verdict, evidence), () => {});
  }
  whileShown(verdict, about("reasons", verdict), showReasons, (error) => $("#why").append(element("li", "", error.message)));
}

function whileShown(verdict, path, succeed, fail) {
  const ifCurrent = (handle) => (value) => shown === verdict && handle(value);
  call(path).then(ifCurrent(succeed), ifCurrent(fail));
}

function picture(verdict, index) {
  const made = blurred(verdict, `${about("images", verdict)}?index=${index}`, "Show image");
  made.classList.toggle("counted", index === verdict.image_index && verdict.post.images.length > 1);
  return made;
}

function showEvidence(verdict, { matches, wordings }) {
  $("#matches").append(...matches.map(matchRow));
  if (wordings.length > 1) {
    const titles = wordings.map((title) => element("li", "", title));
    $("#matches").append(element("li", "", element("b", "", "One decision settles all of these"), element("ul", "", ...titles)));
  }
  const known = matches.find((match) => match.kind === "image" && match.has_picture);
  if (known) {
    const query = new URLSearchParams({ bank: known.bank, entry: known.entry });
    $("#pictures").append(blurred(verdict, `known-picture?${query}`, "Known picture"));
  }
}

function matchRow({ kind, bank, entry, claim, title, rating, url }) {
  const heading = { image: "A known picture", claim: "A checked claim", copy: "A copy of a decided post" }[kind];
  const details = [bank, rating ? `rated ${rating}` : "not rated"].join(" · ");
  const link = /^https?:\/\//.test(url) ? [" · ", outsideLink("Fact-check", url)] : [];
  return element("li", "", element("b", "", heading), element("p", "", claim ?? title ?? entry), element("small", "", details, ...link));
}

function outsideLink(text, href) {
  return Object.assign(element("a", "", text), { href, title: href, target: "_blank", rel: "noreferrer" });
}

function blurred(verdict, path, name) {
  const image = Object.assign(element("img"), { alt: name });
  const caption = element("span", "", `${name} `, element("kbd", "", "I"));
  const show = (blob) => (image.src = URL.createObjectURL(blob));
  const explain = (error) => (caption.textContent = `No image: ${error.message.replace("_", " ")}`);
  whileShown(verdict, path, show, explain);
  return element("button", "picture", image, caption);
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

function origin({ post, decided_at: decidedAt }) {
  const when = new Date(decidedAt).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  const text = [post.author, post.subreddit, when].filter(Boolean).join(" · ");
  const href = post.permalink?.replace(/^\/(?=r\/)/, "https://www.reddit.com/");
  if (!/^https?:\/\//.test(href)) return [text];
  return [`${text} · `, outsideLink("Open", href)];
}
