// The planner: a preview as one types, then a review, then the registration.

import { draftOf, restore } from "./draft.js";
import { addPart, markFaults, shownFields } from "./fields.js";
import { post } from "./forms.js";

const TYPING_PAUSE = 200;

/** What is left empty comes from the catalogue, so its figures stand there in grey. */
function showCatalogued(form) {
  for (const choice of form.querySelectorAll("[name='metric.use']")) {
    const [part, known] = [choice.closest(".part"), choice.selectedOptions[0].dataset];
    part.querySelector(".measure").textContent = known.measure ?? "";
    if (known.type) part.querySelector("[name='metric.type']").value = known.type;
    for (const name of ["baseline", "sd", "quantile_sd"]) {
      part.querySelector(`[name='metric.${name}']`).placeholder = known[name] ?? "";
    }
  }
}

export function runPlanner(form) {
  const [preview, answer] = ["#preview", "#answer"].map((id) => form.querySelector(id));
  // One request at a time, so that a slow answer never overwrites a newer one.
  let queue = Promise.resolve();
  let previewed, timer;

  function keep() {
    const draft = String(draftOf(form));
    history.replaceState(null, "", location.pathname + (draft && `#${draft}`));
  }
  async function updatePreview() {
    const fields = shownFields(form);
    if (form.querySelector("#methods[open]")) fields.set("compare", "");
    if (String(fields) === previewed) return;
    previewed = String(fields);
    await post("/plan/preview", fields, preview);
    markFaults(form, preview);
  }
  function changed() {
    answer.replaceChildren();
    showCatalogued(form);
    clearTimeout(timer);
    timer = setTimeout(() => {
      keep();
      queue = queue.then(updatePreview);
    }, TYPING_PAUSE);
  }
  function send(button, url, more = []) {
    if (button.ariaBusy === "true") return;
    button.ariaBusy = "true";
    clearTimeout(timer);
    keep();
    queue = queue.then(updatePreview).then(async () => {
      await post(url, new URLSearchParams([...shownFields(form), ...more]), answer);
      button.ariaBusy = "false";
      answer.querySelector("dialog:not([open])")?.showModal();
      markFaults(form, answer)[0]?.focus();
    });
  }

  form.addEventListener("input", ({ target }) => {
    // Another metric's figures must not override those of the one that is picked.
    const stale = target.name === "metric.use" ? target.closest(".part").querySelectorAll("[name$=baseline], [name$=sd], [name$=correlation]") : [];
    for (const field of stale) field.value = "";
    changed();
  });
  form.addEventListener("change", keep);
  preview.addEventListener("toggle", () => (queue = queue.then(updatePreview)), { capture: true });
  form.addEventListener("click", ({ target }) => {
    const section = target.closest("section");
    if (target.matches("[data-add]")) {
      addPart(section).querySelector("input").focus();
      changed();
    } else if (target.matches("[data-remove]")) {
      target.closest(".part").remove();
      section.querySelector("[data-add]").focus();
      changed();
    } else if (target.matches("[data-close]")) {
      target.closest("dialog").close();
    } else if (target.id === "reviewer") {
      send(target, "/plan/review");
    } else if (target.id === "register") {
      send(target, "/plan", [["reviewed", target.value]]);
    }
  });
  // Another plan's link was opened in this tab, or an anchor took the place of this one's.
  addEventListener("hashchange", () => (location.hash.includes("=") ? location.reload() : keep()));

  restore(form, location.hash.slice(1));
  showCatalogued(form);
  keep();
  queue = updatePreview();
}
