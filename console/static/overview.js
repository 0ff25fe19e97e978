// The figures, the chart and the warnings at the top.
import { call } from "./api.js";
import { $, CLASSES, element, named } from "./elements.js";

const STACKED = [...CLASSES.slice(1), "unsure", "no_signal"];
const FEWEST_PERIODS = 12;
let updatedAt;

$("#legend").append(...STACKED.map((label) => element("span", "", element("i", label), named(label))));

function showProblems(problems) {
  $("#problems").replaceChildren(...problems.map((problem) => element("li", "", problem)));
}

export function showOutOfDate(error) {
  if (error.status === 401) return;
  const age = updatedAt ? ` What you see is from ${updatedAt.toLocaleTimeString()}.` : "";
  showProblems([`Not up to date: ${error.message}.${age}`]);
  for (const figure of ["#queued", "#rate", "#lag"]) $(figure).textContent = "–";
  $("#chart").replaceChildren();
}

export async function refreshOverview() {
  const overview = await call("overview", { signal: AbortSignal.timeout(5000) });
  const { user, queued, lag, labels, problems, posts_per_second: rate } = overview;
  updatedAt = new Date();
  showProblems(problems);
  $("#user").textContent = user.may_review ? user.name : `${user.name} (read only)`;
  document.body.classList.toggle("read-only", !user.may_review);
  $("#queued").textContent = queued.toLocaleString();
  $("#rate").textContent = rate.toLocaleString(undefined, { maximumFractionDigits: rate < 100 ? 1 : 0 });
  $("#lag").textContent = lag?.toLocaleString() ?? "unknown";

  const total = (counts) => Object.values(counts).reduce((sum, count) => sum + count, 0);
  const all = Object.entries(labels);
  const first = all.findIndex(([, counts]) => total(counts));
  const periods = all.slice(-Math.max(FEWEST_PERIODS, first < 0 ? 0 : all.length - first));
  const most = Math.max(1, ...periods.map(([, counts]) => total(counts)));
  $("#span").textContent = `Labels, last ${Math.round(periods.length / 6)} minutes`;
  $("#chart").replaceChildren(
    ...periods.map(([start, counts]) => {
      const present = STACKED.filter((label) => counts[label]);
      const parts = present.map((label) => element("i", label));
      parts.forEach((part, index) => (part.style.height = `${(100 * counts[present[index]]) / most}%`));
      const lines = present.map((label) => `${named(label)}: ${counts[label]}`);
      const title = [new Date(1000 * start).toLocaleTimeString(), ...lines].join("\n");
      return Object.assign(element("div", "", ...parts), { title });
    }),
  );
}
