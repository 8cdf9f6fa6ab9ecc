// Polls the page's own address. While nothing has changed, the answer is an empty 304.

import { drawCharts } from "./charts.js";
import { morph, parse } from "./update.js";

const PAUSE = 1000;
const PATIENCE = 15000;
const UNITS = { day: 86400, hour: 3600, minute: 60 };
const relative = new Intl.RelativeTimeFormat("en");

export async function keepLive(region) {
  region.addEventListener("change", ({ target }) => {
    if (!target.matches("[data-query]")) return;
    history.replaceState(null, "", `?${new URLSearchParams({ [target.name]: target.value })}`);
  });
  let [shown, heard] = [location.search, new Date()];
  for (;;) {
    showAges();
    await wait(region);
    if (document.hidden) continue;
    const query = location.search;
    try {
      await refresh(region, query === shown ? { "If-None-Match": region.dataset.tag } : {});
      [shown, heard] = [query, new Date()];
      showConnection("Live");
    } catch {
      showConnection(`Out of date: as of ${heard.toLocaleString([], { dateStyle: "medium", timeStyle: "short" })}. Reconnecting…`, "warn");
    }
  }
}

function wait(region) {
  return new Promise((resolve) => {
    const done = new AbortController();
    const wake = () => resolve(done.abort());
    setTimeout(wake, PAUSE);
    region.addEventListener("change", wake, { signal: done.signal });
  });
}

async function refresh(region, headers) {
  const response = await fetch(location.href, { headers, signal: AbortSignal.timeout(PATIENCE) });
  if (response.status === 304) return;
  // The session has ended, or the experiment was deleted: the page that loads says which.
  if ([401, 403, 404].includes(response.status)) return location.reload();
  if (!response.ok) throw new Error(response.statusText);
  const page = parse(await response.text());
  const fresh = page.getElementById("live");
  region.dataset.tag = fresh.dataset.tag;
  document.title = page.querySelector("title").textContent;
  morph(region, fresh);
  drawCharts();
}

function showConnection(text, tone = "") {
  const light = document.getElementById("connection");
  light.className = `pulse ${tone}`;
  if (light.textContent !== text) light.textContent = text;
}

function showAges() {
  for (const time of document.querySelectorAll("time")) {
    const at = new Date(time.dateTime);
    const seconds = (Date.now() - at) / 1000;
    const [unit, size] = Object.entries(UNITS).find(([, size]) => seconds >= size) ?? [];
    const age = unit ? relative.format(-Math.floor(seconds / size), unit) : "Just now";
    if (time.textContent !== age) time.textContent = age;
    time.title = at.toLocaleString();
  }
}
