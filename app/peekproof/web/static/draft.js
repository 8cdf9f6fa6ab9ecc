// A form's values as a query. The planner keeps its own in the address, after the "#", where no
// server limits its length or logs it.

import { addPart, fieldsNamed } from "./fields.js";

function initial(field) {
  const options = [...(field.options ?? [])];
  return field.defaultValue ?? (options.find((each) => each.defaultSelected) ?? options[0]).value;
}

/** Of the fields that have been changed, with all their namesakes so that parts stay in step. */
export function draftOf(form) {
  const isChanged = (name) => fieldsNamed(form, name).some((field) => field.value !== initial(field));
  const changed = [...new Set(new FormData(form).keys())].filter(isChanged);
  return new URLSearchParams(changed.flatMap((name) => fieldsNamed(form, name).map(({ value }) => [name, value])));
}

export function restore(form, query) {
  const draft = new URLSearchParams(query);
  for (const name of new Set(draft.keys())) {
    const values = draft.getAll(name).slice(0, 50);
    const section = fieldsNamed(form, name)[0]?.closest(".parts")?.closest("section");
    while (section && fieldsNamed(form, name).length < values.length) addPart(section);
    for (const [at, field] of fieldsNamed(form, name).slice(0, values.length).entries()) {
      field.value = values[at];
      // A choice that is gone must be refused, not quietly become another.
      if (field.selectedIndex === -1) field.add(new Option(values[at], values[at], false, true));
      if (field.value !== initial(field)) field.closest("details")?.setAttribute("open", "");
    }
  }
}
