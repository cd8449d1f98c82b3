// The page of a tenant that asks which page-replacement policy to use.

import { bar } from "./charts.js";
import { html } from "./dom.js";
import { regretPanel, weightsPanel } from "./experts.js";
import { count, counted, percent } from "./format.js";
import { figures, name, note, pair, panel, table } from "./parts.js";

const againstLru = (gain) =>
  html(
    "b",
    { class: gain >= 0 ? "good" : "warn" },
    `${percent(Math.abs(gain))} ${gain >= 0 ? "fewer" : "more"} misses`,
  );

export function pagingView(policy, points, colours) {
  const verdict = policy.accesses
    ? [
        "Use ",
        html("b", {}, policy.policy),
        " now. A cache that followed this advice has had ",
        againstLru(policy.gain_over_lru),
        " than plain LRU.",
      ]
    : ["Start with ", html("b", {}, policy.policy), ". No page accesses have arrived yet."];
  const sampled = policy.sample_rate < 1 ? `Estimated from ${percent(policy.sample_rate)} of the pages.` : "";
  return [
    html("p", { class: "verdict" }, verdict),
    figures(
      ["Policy to use", name(policy.policy), `changed ${counted(policy.switches, "time")}`],
      ["Miss ratio", percent(policy.miss_ratio), "of accesses, switching included"],
      ["Miss ratio lately", percent(policy.recent_miss_ratio), `LRU’s is ${percent(policy.recent_miss_ratios.LRU)}`],
      ["Accesses", count(policy.accesses), `on a cache of ${counted(policy.cache_size, "page")}`],
    ),
    pair(
      panel(
        "How often would each policy miss?",
        note(`Hedgerow simulates a cache for each way of choosing the page to evict. Lower is better. ${sampled}`),
        ratios(policy, colours),
      ),
      html(
        "div",
        { class: "stack" },
        weightsPanel("Which policy leads?", "The advice changes only on a firm lead.", points, colours, "accesses"),
        regretPanel(
          "Is it keeping up with the best policy?",
          "Regret is its misses minus the best policy’s.",
          points,
          "accesses",
        ),
      ),
    ),
  ];
}

function ratios(policy, colours) {
  const recent = Object.entries(policy.recent_miss_ratios).sort(([, a], [, b]) => a - b);
  const columns = [
    ["Policy", ([which]) => [name(which), which === policy.policy && html("span", { class: "note good" }, " in use")]],
    ["Lately", ([which, ratio]) => bar([ratio, colours.get(which) ?? "rest"])],
    ["", ([, ratio]) => percent(ratio), "right"],
    ["Since the start", ([which]) => percent(policy.miss_ratios[which]), "right"],
  ];
  return table(columns, recent);
}
