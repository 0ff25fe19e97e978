// Why a post has its verdict, in words. The queue and "Try a post" say the same.
import { element, outsideLink, percent, readable } from "./elements.js";

export const IMAGE_PROBLEMS = {
  gone: "its host no longer has it",
  unavailable: "its host did not answer",
  too_large: "it is too large",
  unreadable: "the file is not an image, or is damaged",
  blocked: "its address is not a public one",
};
const IMAGE_NOTES = {
  used: "The image was taken into account.",
  not_needed: "The title was decisive, so the model did not look at the image.",
  none: "The post has no image.",
};
const HEADINGS = { image: "A known picture", claim: "A checked claim", copy: "A copy of a decided post" };

function heaviest({ words, title_risk: titleRisk }) {
  // In a title that the model has nothing against, no word is to blame.
  if (titleRisk < 0.05) return [];
  return words.filter(({ weight }) => weight > 0.1).sort((a, b) => b.weight - a.weight).slice(0, 3);
}

export function markedTitle(reasons) {
  const marked = heaviest(reasons);
  return reasons.words.flatMap((word) => [marked.includes(word) ? element("mark", "", readable(word.text)) : readable(word.text), " "]).slice(0, -1);
}

// `reasons` take a moment to come, and may be left out.
export function reasonRows(verdict, reasons) {
  const count = verdict.post.images.length;
  const lines = [
    verdict.rule && `The rule “${verdict.rule}” applies.`,
    `The risk is ${percent(verdict.risk)}.`,
    count > 1 && verdict.image_index !== null && `Image ${verdict.image_index + 1} of ${count} counted.`,
    imageLine(verdict, reasons),
    reasons && wordsLine(reasons),
  ];
  return lines.filter(Boolean).map((line) => element("li", "", line));
}

function imageLine({ image }, { title_risk: titleRisk, image_effect: effect = null } = {}) {
  if (effect === null) return IMAGE_NOTES[image] ?? `The image could not be used: ${IMAGE_PROBLEMS[image]}.`;
  const change = Math.abs(effect) < 0.01 ? "changed little" : `${effect > 0 ? "raised" : "lowered"} it`;
  return `The title alone gives ${percent(titleRisk)}; the image ${change}.`;
}

function wordsLine(reasons) {
  const listed = heaviest(reasons).map(({ text }) => `“${readable(text)}”`).join(", ");
  return listed ? `Words that weighed most: ${listed}.` : "No one word stands out.";
}

export function matchRows({ matches, wordings = [] }) {
  const rows = matches.map(({ kind, bank, entry, claim, title, rating, url }) => {
    const details = element("small", "", `${bank} · ${rating ? `rated ${rating}` : "not rated"}`, ...outsideLink("Fact-check", url));
    return element("li", "", element("b", "", HEADINGS[kind]), element("p", "", claim ?? title ?? entry), details);
  });
  if (wordings.length < 2) return rows;
  const titles = element("ul", "", ...wordings.map((title) => element("li", "", readable(title))));
  return [...rows, element("li", "", element("b", "", "One decision settles all of these"), titles)];
}
