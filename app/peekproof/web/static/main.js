import { drawCharts } from "./charts.js";
import { runComparer, runPlanner } from "./forms.js";
import { keepLive } from "./live.js";

drawCharts();
for (const [id, run] of Object.entries({ live: keepLive, planner: runPlanner, comparer: runComparer })) {
  const element = document.getElementById(id);
  if (element) run(element);
}

// Coming back, a browser shows what was last chosen, beside rows that are those of the address.
addEventListener("pageshow", () => document.getElementById("filters")?.reset());

document.addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  const code = target.parentElement.querySelector("code");
  try {
    await navigator.clipboard.writeText(code.textContent);
    target.textContent = "Copied";
  } catch {
    // Browsers withhold the clipboard from plain HTTP.
    getSelection().selectAllChildren(code);
    target.textContent = "Selected";
  }
  setTimeout(() => (target.textContent = "Copy"), 1500);
});
