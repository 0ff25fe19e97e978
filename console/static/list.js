// The list at the side: the queue, the decided posts, or what a search found.
import { filters } from "./address.js";
import { call, lookUp } from "./api.js";
import { $, element, headline, named, percent } from "./elements.js";

const PAGE = 50;
const LARGEST_PAGE = 1000;
// A page can be empty without being the last, if the filters fit few posts.
const REQUESTS_PER_PAGE = 4;
let limit = PAGE;

// `copies` has the size of each group. `holders` names the colleague who has a post open.
export const list = { verdicts: [], copies: {}, holders: {}, hasMore: false, summary: "" };
export const isQueue = () => !filters().view && !filters().find;
// Copies are one item in the queue, so they go by one name there.
export const nameOf = (verdict) => (isQueue() && verdict.group) || verdict.id;
export const showMore = () => (limit += PAGE);

export function startOver() {
  limit = PAGE;
  Object.assign(list, { verdicts: [], hasMore: false, summary: "" });
}

// Gives the list's new fields, and changes nothing.
export async function fetchList() {
  const { view, find, ...narrowed } = filters();
  if (find) return search(find);
  if (view) return described(await pages("verdicts", { ...narrowed, decided: true }), "decided");
  const found = await pages("queue", { ...narrowed, grouped: true });
  const { matching, is_exact: isExact, queued } = await call(`queue-size?${new URLSearchParams(narrowed)}`);
  const share = `${matching.toLocaleString()}${isExact ? "" : " or more"} of ${queued.toLocaleString()} waiting posts`;
  const all = queued ? `${queued.toLocaleString()} waiting` : "Nothing is waiting. New posts appear here by themselves.";
  return { ...found, summary: queued && Object.keys(narrowed).length ? `These filters fit ${share}` : all };
}

async function search(text) {
  const [post, byAuthor] = await Promise.all([lookUp(text), pages("verdicts", { author: text.replace(/^(\/?u\/|@)/, "") })]);
  const verdicts = post ? [post, ...byAuthor.verdicts.filter(({ id }) => id !== post.id)] : byAuthor.verdicts;
  return described({ ...byAuthor, verdicts }, "found");
}

const described = (found, word) => ({ ...found, summary: `${found.verdicts.length}${found.hasMore ? " or more" : ""} ${word}` });

async function pages(path, query) {
  const [byName, copies] = [new Map(), {}];
  let after;
  for (let left = (REQUESTS_PER_PAGE * limit) / PAGE; left && after !== null && byName.size < limit; left--) {
    const paging = { limit: Math.min(limit, LARGEST_PAGE), ...(after && { after }) };
    const page = await call(`${path}?${new URLSearchParams({ ...query, ...paging })}`);
    for (const verdict of page.verdicts) byName.set(nameOf(verdict), byName.get(nameOf(verdict)) ?? verdict);
    Object.assign(copies, page.copies);
    after = page.next;
  }
  return { verdicts: [...byName.values()], copies, hasMore: after !== null };
}

let drawn;
export function drawList(open) {
  const state = JSON.stringify([list, open?.id]);
  if (state === drawn) return;
  drawn = state;
  const focused = $("#queue :focus")?.value;
  $("#queue").replaceChildren(...list.verdicts.map((verdict) => row(verdict, verdict === open)));
  [...$("#queue").querySelectorAll("button")].find(({ value }) => value === focused)?.focus({ preventScroll: true });
  $("#summary").textContent = list.summary;
  $("#more").hidden = !list.hasMore;
}

function row(verdict, isOpen) {
  const [count, holder] = [list.copies[verdict.group], list.holders[nameOf(verdict)]];
  const details = [
    count && `${count.toLocaleString()} copies`,
    named(verdict.label),
    verdict.post.subreddit,
    verdict.review && `decided by ${verdict.review.by}`,
    holder && `${holder} has it open`,
  ];
  const title = Object.assign(element("b", "", headline(verdict.post)), { dir: "auto" });
  const text = element("span", "", title, element("small", "", details.filter(Boolean).join(" · ")));
  const risk = element("span", `badge ${verdict.action}`, verdict.rule ? "Rule" : verdict.overruled ? "Known" : percent(verdict.risk));
  return element("li", "", Object.assign(element("button", "", risk, text), { value: verdict.id, ariaCurrent: isOpen ? "true" : null }));
}
