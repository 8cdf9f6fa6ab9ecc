// The fields of a plan or a metric: which of them count, and which are at fault.

export const fieldsNamed = (form, name) => [...form.elements].filter((field) => name && field.name === name);

const isHidden = (node) => node && (getComputedStyle(node).display === "none" || isHidden(node.parentElement));

/** A hidden field is sent empty, not left out, so that the repeated parts stay in step. */
export function shownFields(form) {
  const fields = [...form.elements].filter(({ name }) => name);
  return new URLSearchParams(fields.map((field) => [field.name, isHidden(field) ? "" : field.value]));
}

/** Adds a variant or a metric, and returns it. */
export function addPart(section) {
  const parts = section.querySelector(".parts");
  parts.append(section.querySelector("template").content.cloneNode(true));
  return parts.lastElementChild;
}

/** Writes each complaint in `region` under its field. Returns the fields. */
export function markFaults(form, region) {
  for (const note of form.querySelectorAll(".fault")) note.remove();
  for (const field of form.querySelectorAll("[aria-invalid]")) field.ariaInvalid = null;
  return [...region.querySelectorAll("[data-field]")].flatMap(({ dataset, textContent }) => {
    const field = fieldsNamed(form, dataset.field)[dataset.position];
    if (!field || isHidden(field)) return [];
    field.ariaInvalid = "true";
    field.after(Object.assign(document.createElement("small"), { className: "fault", textContent }));
    field.closest("details")?.setAttribute("open", "");
    return [field];
  });
}
