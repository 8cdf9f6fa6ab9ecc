// Forms that are answered in place. The server reads their fields and writes their answers.

import { drawCharts } from "./charts.js";
import { restore } from "./draft.js";
import { markFaults, shownFields } from "./fields.js";
import { morph, parse } from "./update.js";

/** Shows the answer to a request in `region`, or goes to what the request created. */
export async function post(url, body, region) {
  region.ariaBusy = "true";
  try {
    const response = await fetch(url, { method: "POST", body });
    if (response.status === 201) return location.assign(response.headers.get("Location"));
    if (response.status === 401) return location.reload();
    const answer = parse(await response.text());
    const refusal = answer.querySelector("[data-refusal]");
    if (response.ok) morph(region, answer);
    else if (refusal) region.replaceChildren(refusal);
    else throw new Error(`it answered ${response.status}`);
  } catch (error) {
    const notice = Object.assign(document.createElement("p"), { className: "notice invalid", role: "alert" });
    notice.textContent = `The request did not get through (${error.message}). Try again; if a file has changed, choose it again.`;
    region.replaceChildren(notice);
  } finally {
    region.ariaBusy = "false";
    drawCharts();
  }
}

export function runDefiner(form) {
  const answer = form.querySelector("#answer");
  restore(form, form.dataset.draft);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (answer.ariaBusy === "true") return;
    await post(location.href, shownFields(form), answer);
    markFaults(form, answer)[0]?.focus();
  });
}

export function runComparer(form) {
  const answer = document.getElementById("answer");
  let answers = [];
  async function compare() {
    if (answer.ariaBusy === "true") return;
    const files = [...form.querySelector("[type=file]").files];
    const named = files.map(({ name, size }) => new URLSearchParams({ name, size }));
    const body = files.length > 1 ? new Blob(["\n", ...files]) : files[0];
    const button = form.querySelector("button");
    button.ariaBusy = "true";
    await post(`/compare?${[new URLSearchParams(new FormData(form)), ...named, ...answers].join("&")}`, body, answer);
    button.ariaBusy = "false";
    answer.focus();
  }
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    answers = [];
    compare();
  });
  form.querySelector("[type=file]").addEventListener("change", () => answer.replaceChildren());
  answer.addEventListener("click", ({ target }) => {
    if (!target.dataset.answer || answer.ariaBusy === "true") return;
    answers.push(target.dataset.answer);
    compare();
  });
}
