// Shows the view that the address names, and keeps it fresh. The address holds all the state but the key.

import { key, Refusal } from "./api.js";
import { html, patch } from "./dom.js";
import { overview } from "./overview.js";
import { link, panel } from "./parts.js";
import { tenantView } from "./tenant.js";

const PAUSE = 2000; // milliseconds between refreshes, or more where they are slow
const main = document.querySelector("main");
const byId = (id) => document.getElementById(id);
const place = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

let latest = 0; // Only the latest refresh may draw: an earlier one may be for another view.
let timer;

async function refresh() {
  clearTimeout(timer);
  const [turn, began, wanted] = [++latest, performance.now(), place()];
  const outcome = await (wanted.tenant ? tenantView(wanted) : overview(wanted)).catch((error) => error);
  if (turn !== latest) return;
  const status = outcome instanceof Refusal ? outcome.status : null;
  document.title = wanted.tenant ? `${wanted.tenant} · Hedgerow` : "Hedgerow";
  if (status === 401) return askForKey(key.get() ? "The server does not know that key." : "");
  if (status === 403 || status === 404 || status === 422) {
    show([
      link({}, "← All tenants"),
      panel("Nothing to show", status === 404 ? "There is no such tenant." : outcome.message),
    ]);
  } else if (outcome instanceof Error) {
    report(status ? `The service cannot answer now: ${outcome.message}` : "The service cannot be reached.");
    if (!status) console.warn(outcome);
  } else {
    show(outcome);
  }
  if (!document.hidden) timer = setTimeout(refresh, Math.min(30_000, Math.max(PAUSE, 5 * (performance.now() - began))));
}

function show(content) {
  patch(main, html("main", {}, content));
  report("");
}

function report(trouble) {
  const stale = trouble && main.hasChildNodes() ? " The figures below are the last that were seen." : "";
  patch(byId("trouble"), html("div", {}, `${trouble}${stale} Trying again…`));
  patch(byId("status"), html("span", {}, trouble ? "Offline" : "Live"));
  byId("trouble").hidden = !trouble;
  byId("status").className = trouble ? "bad" : "good";
  main.classList.toggle("stale", Boolean(trouble));
  byId("sign-in").hidden = true;
  byId("sign-out").hidden = !key.get();
}

function askForKey(refusal) {
  clearTimeout(timer);
  latest++;
  key.forget();
  main.replaceChildren();
  byId("status").replaceChildren();
  byId("refusal").textContent = refusal;
  byId("trouble").hidden = byId("sign-out").hidden = true;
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

// A search box keeps its text in the address, under its own name.
main.addEventListener("input", ({ target }) => {
  const { after, ...rest } = place();
  history.replaceState(null, "", `#${new URLSearchParams({ ...rest, [target.name]: target.value })}`);
  refresh();
});
addEventListener("hashchange", () => {
  main.replaceChildren();
  refresh();
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
refresh();
