// The box that judges a title and an image without storing them.
import { call } from "./api.js";
import { $, badge, element, fillScores, mayReview, scoreRows } from "./elements.js";
import { matchRows, reasonRows } from "./evidence.js";

const form = $("#try form");
export const openTrial = () => mayReview() && $("#try").showModal();

function base64(file) {
  return new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onerror: reject });
    reader.onload = () => resolve(reader.result.split(",")[1]);
    reader.readAsDataURL(file);
  });
}

form.elements.close.addEventListener("click", () => $("#try").close());
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const { title, body, url, file } = form.elements;
  $("#trial").textContent = "Judging…";
  try {
    const image = file.files[0] ? { image_base64: await base64(file.files[0]) } : { image_url: url.value };
    const verdict = await call("try", { method: "POST", body: { title: title.value, body: body.value, ...image }, signal: null });
    const scores = element("div", "scores", ...scoreRows());
    fillScores(scores, verdict.scores);
    const matches = element("ul", "matches", ...matchRows({ matches: verdict.evidence }));
    const reasons = element("ul", "", ...reasonRows(verdict, verdict.reasons));
    $("#trial").replaceChildren(element("p", "meta", badge(verdict)), matches, reasons, scores);
  } catch (error) {
    $("#trial").textContent = error.message;
  }
});
