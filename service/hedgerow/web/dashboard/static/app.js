// Shows the screen that the address names, and keeps it fresh. The address holds all the state but the key.

import { key, Refusal, screenAt } from "./api.js";
import { watchCharts } from "./chart.js";
import { clock } from "./clock.js";
import { make, patch } from "./dom.js";
import { build } from "./screen.js";

// In milliseconds.
const [SHORTEST_PAUSE, LONGEST_PAUSE] = [2000, 30_000]; // between refreshes
const LIVE_PAUSE = 5000; // With a longer one, the screen is not called live.
const PATIENCE = 2500; // for an answer, after which the screen says that it waits
const TYPING = 200; // after a key, before a search is sent
const REST = 15; // A pause is so many times as long as refreshes take, so an open tab costs the service little.

const main = document.querySelector("main");
const byId = (id) => document.getElementById(id);
const place = () => Object.fromEntries([...new URLSearchParams(location.hash.slice(1))].filter(([, value]) => value));

let shown = null; // { screen, tenant, time }
let request = new AbortController(); // Only the latest may draw: an earlier one may be for another screen.
let took = [0, 0]; // the last two refreshes: one slow one does not slow the next
let timer;

function stop() {
  clearTimeout(timer);
  request.abort();
}

async function refresh() {
  stop();
  const [{ signal }, began, wanted] = [(request = new AbortController()), performance.now(), place()];
  timer = setTimeout(() => report("Waiting", "The service has not answered yet."), PATIENCE);
  const outcome = await screenAt(wanted, signal).catch((error) => error);
  if (signal.aborted) return;
  clearTimeout(timer);
  const status = outcome instanceof Refusal ? outcome.status : null;
  if (status === 401) return askForKey(key.get() ? "The server does not know that key." : "");
  const isRefused = [403, 404, 422].includes(status);
  const hasFailed = outcome instanceof Error && !isRefused;
  took = [took[1], hasFailed ? 0 : performance.now() - began];
  const pause = Math.min(REST * Math.min(...took), LONGEST_PAUSE);
  if (hasFailed) {
    report("Offline", status ? `The service cannot answer now: ${outcome.message}` : "The service cannot be reached.");
  } else {
    show(isRefused ? nothing(status === 404 ? "There is no such tenant." : outcome.message) : outcome, wanted.tenant);
    report(document.hidden ? "Paused" : pause > LIVE_PAUSE ? `Every ${Math.round(pause / 1000)} s` : "Live");
  }
  if (!document.hidden) timer = setTimeout(refresh, Math.max(pause, SHORTEST_PAUSE));
}

const nothing = (why) => [
  ["a", { href: "#" }, ["← Tenants"]],
  ["section", { class: "panel" }, [["h1", {}, ["Nothing to show"]], ["p", {}, [why]]]], // prettier-ignore
];

function show(screen, tenant) {
  const hasMoved = shown?.screen.length === 0;
  shown = { screen, tenant, time: Date.now() };
  document.title = tenant ? `${tenant} · Hedgerow` : "Hedgerow";
  draw();
  if (hasMoved) main.focus({ preventScroll: true }); // A screen reader then starts at the new screen.
}

function draw() {
  patch(main, make("main", {}, shown?.screen.map(build)));
}

function report(state, trouble = "") {
  const seen = shown?.screen.length ? clock(shown.time) : "";
  const stale = seen && ` The figures below are from ${seen}.`;
  patch(byId("trouble"), make("div", {}, trouble && `${trouble}${stale}${state === "Offline" ? " Trying again…" : ""}`));
  patch(byId("status"), make("span", {}, state));
  byId("updated").textContent = seen && `· as of ${seen}`;
  byId("trouble").hidden = !trouble;
  byId("status").className = { Live: "good", Waiting: "warn", Offline: "bad" }[state] ?? "note";
  main.classList.toggle("stale", Boolean(trouble));
  byId("sign-in").hidden = true;
  byId("sign-out").hidden = !key.get();
}

function askForKey(refusal) {
  stop();
  key.forget();
  shown = null;
  draw();
  report("");
  byId("refusal").textContent = refusal;
  byId("sign-in").hidden = false;
  byId("key").focus();
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  const secret = byId("key").value.trim();
  byId("key").value = "";
  if (!/^[!-~]+$/.test(secret)) return askForKey("A key has only ASCII characters, and no spaces.");
  key.set(secret);
  refresh();
});
byId("sign-out").addEventListener("click", () => askForKey(""));

// A search box or a menu keeps its value in the address, under its own name.
main.addEventListener("input", ({ target }) => {
  const wanted = { ...place(), [target.name]: target.value, ...(target.name === "expert" ? {} : { after: "" }) };
  history.replaceState(null, "", `#${new URLSearchParams(Object.entries(wanted).filter(([, value]) => value))}`);
  stop();
  timer = setTimeout(refresh, TYPING);
});
addEventListener("hashchange", () => {
  if (shown && shown.tenant !== place().tenant) {
    shown = { screen: [] };
    draw();
  }
  for (const control of main.querySelectorAll("[name]")) control.value = place()[control.name] ?? "";
  refresh();
});
document.addEventListener("visibilitychange", () => {
  if (!byId("sign-in").hidden) return;
  stop();
  report("Paused");
  if (!document.hidden) refresh();
});
addEventListener("resize", draw);
watchCharts(main, draw);
refresh();
