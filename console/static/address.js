// Keeps the filters and the open post in the address, so that a reload or a link shows the same.
import { $, CLASSES, named } from "./elements.js";

const form = $("#filters");
// The part after `#` is never sent to a server, so no proxy logs what a moderator looks for.
const given = new URLSearchParams(location.hash.slice(1));

export const linkedPost = given.get("post");
export const filters = () => Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, value.trim()]).filter(([, value]) => value));

export function remember(postId) {
  history.replaceState(null, "", `#${new URLSearchParams({ ...filters(), ...(postId && { post: postId }) })}`);
}

form.elements.label.append(...CLASSES.map((label) => new Option(named(label), label)));
for (const field of form.elements) field.value = given.get(field.name) ?? "";
addEventListener("hashchange", () => location.reload());
