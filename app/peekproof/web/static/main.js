import { drawCharts } from "./charts.js";
import { runComparer, runDefiner } from "./forms.js";
import { keepLive } from "./live.js";
import { runPlanner } from "./planner.js";

/** A redirect keeps what follows the "#", so a plan's link survives signing in. */
const keepDraft = (form) => (form.action += location.hash);

const pages = { live: keepLive, planner: runPlanner, definer: runDefiner, comparer: runComparer, "sign-in": keepDraft };

drawCharts();
for (const [id, run] of Object.entries(pages)) {
  const element = document.getElementById(id);
  if (element) run(element);
}

// A page that answers a form would send it again on a reload, and so make a second key or webhook.
history.replaceState(null, "", location.href);

// Coming back, a browser shows what was last chosen, beside rows that are those of the address.
addEventListener("pageshow", () => document.getElementById("filters")?.reset());

document.addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  const code = target.matches("[data-link]") ? null : target.parentElement.querySelector("code");
  const label = (target.dataset.copy ||= target.textContent);
  try {
    await navigator.clipboard.writeText(code?.textContent ?? location.href);
    target.textContent = "Copied";
  } catch {
    // Browsers withhold the clipboard from plain HTTP.
    if (code) getSelection().selectAllChildren(code);
    target.textContent = code ? "Selected" : "Copy the address";
  }
  setTimeout(() => (target.textContent = label), 1500);
});
