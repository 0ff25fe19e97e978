// The box that judges a title and an image without storing them.
import { call } from "./api.js";
import { $, badge, element, percent, scoreRows } from "./elements.js";

const form = $("#try form");
export const openTrial = () => document.body.classList.contains("read-only") || $("#try").showModal();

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
    const verdict = await call("try", "POST", { title: title.value, body: body.value, ...image });
    const summary = `Risk ${percent(verdict.risk)} · image: ${verdict.image.replace("_", " ")}`;
    const matches = verdict.matches.map(({ kind, bank, entry }) => element("p", "", `Matches the ${kind} ${bank}/${entry}`));
    const scores = element("div", "scores", ...scoreRows(verdict));
    $("#trial").replaceChildren(element("p", "meta", badge(verdict), summary), ...matches, scores);
  } catch (error) {
    $("#trial").textContent = error.message;
  }
});
