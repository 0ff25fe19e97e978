// The open post's pictures, blurred until they are asked for.
import { about, call } from "./api.js";
import { $, element } from "./elements.js";
import { IMAGE_PROBLEMS } from "./evidence.js";

const MOST_PICTURES = 4;
// A browser opens six connections to a server. Pictures that hang must leave some for saves.
const AT_ONCE = 2;

export const togglePictures = () => $("#pictures").classList.toggle("revealed");
$("#pictures").addEventListener("click", togglePictures);

export function showPictures(verdict, signal) {
  for (const image of $("#pictures").querySelectorAll("img")) URL.revokeObjectURL(image.src);
  const wanted = verdict ? picturesOf(verdict) : [];
  $("#pictures").className = "";
  $("#pictures").replaceChildren(...wanted.map(({ frame }) => frame));
  for (let started = 0; started < AT_ONCE; started++) loadEach(wanted, signal);
}

function picturesOf({ id, post, matches, image_index: counted }) {
  const own = post.images.slice(0, MOST_PICTURES).map((_, index) => {
    const isCounted = index === counted && post.images.length > 1;
    return { path: `${about("images", id)}?index=${index}`, frame: frame("Show image", isCounted) };
  });
  const { bank, entry } = matches.find(({ kind }) => kind === "image") ?? {};
  return bank ? [...own, { path: `known-picture?${new URLSearchParams({ bank, entry })}`, frame: frame("Known picture") }] : own;
}

function frame(name, isCounted) {
  const caption = element("span", "", `${name} `, element("kbd", "", "I"));
  return element("button", isCounted ? "picture counted" : "picture", Object.assign(element("img"), { alt: name }), caption);
}

async function loadEach(wanted, signal) {
  while (wanted.length && !signal.aborted) {
    const { path, frame } = wanted.shift();
    try {
      frame.firstChild.src = URL.createObjectURL(await call(path, { signal }));
    } catch ({ message }) {
      frame.lastChild.textContent = `No image: ${IMAGE_PROBLEMS[message] ?? message}`;
    }
  }
}
