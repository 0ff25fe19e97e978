// One post in full. What loads later is put below the buttons, so that none moves under a pointer.
import { about, call } from "./api.js";
import { $, badge, element, fillScores, outsideLink, readable, when } from "./elements.js";
import { markedTitle, matchRows, reasonRows } from "./evidence.js";
import { showPictures } from "./pictures.js";

// A key that comes sooner than anyone can read was meant for the post before.
const READING_MS = 300;
const VERBS = { confirm: "confirmed it as", dismiss: "dismissed it as", relabel: "labelled it" };
let loading = new AbortController();
let arming;

export const isLive = () => $("#post").classList.contains("live");

function setLive(live) {
  clearTimeout(arming);
  $("#post").classList.toggle("live", live);
  // Unlike `disabled`, this leaves the focus where it is.
  for (const control of document.querySelectorAll("#scores button, #actions button")) control.ariaDisabled = !live;
}

export const lockPost = () => setLive(false);

export function markPost(message, action) {
  lockPost();
  $("#changed").hidden = false;
  $("#changed span").textContent = message;
  $("#acknowledge").firstChild.textContent = `${action} `;
}

export function showPost(verdict) {
  loading.abort();
  loading = new AbortController();
  lockPost();
  $("#post").hidden = !verdict;
  $("#changed").hidden = true;
  $("#note").value = "";
  $("#title").textContent = readable(verdict?.post.title);
  $("#body").textContent = readable(verdict?.post.body);
  $("#link").textContent = verdict?.post.link ? `Links to ${verdict.post.link}` : "";
  for (const part of ["#origin", "#why", "#matches", "#history"]) $(part).replaceChildren();
  showPictures(verdict, loading.signal);
  if (!verdict) return;

  $("#badge").replaceChildren(badge(verdict));
  $("#origin").append(...origin(verdict));
  $("#why").append(...reasonRows(verdict));
  fillScores($("#scores"), verdict.scores);
  $("#post").scrollTop = 0;
  const { top } = $("#post").getBoundingClientRect();
  if (top < 0 || top > innerHeight / 2) $("#post").scrollIntoView();
  arming = setTimeout(() => setLive(true), READING_MS);

  if (verdict.matches.length || verdict.group) load("evidence", verdict, (evidence) => $("#matches").append(...matchRows(evidence)));
  load("history", verdict, (steps) => $("#history").append(...steps.map(stepRow)));
  load("reasons", verdict, (reasons) => {
    $("#title").replaceChildren(...markedTitle(reasons));
    $("#why").replaceChildren(...reasonRows(verdict, reasons));
  });
}

function load(kind, { id }, show) {
  const { signal } = loading;
  call(about(kind, id), { signal }).then(
    (answer) => signal.aborted || show(answer),
    (error) => signal.aborted || $("#why").append(element("li", "", `No ${kind}: ${error.message}.`)),
  );
}

function origin({ post, decided_at: decidedAt }) {
  const text = [post.author, post.subreddit, when(decidedAt)].filter(Boolean).join(" · ");
  return [text, ...outsideLink("Open", post.permalink?.replace(/^\/(?=r\/)/, "https://www.reddit.com/"))];
}

function stepRow({ decision, label, by, at, note }) {
  const what = decision === "undo" ? "took that back" : `${VERBS[decision]} ${label.replace("_", " ")}`;
  return element("li", "", `${by} ${what} `, element("small", "", when(at)), ...(note ? [element("q", "", note)] : []));
}
