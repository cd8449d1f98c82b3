// The page of a tenant that asks which page-replacement policy to use.

import { bar } from "./charts.js";
import { html } from "./dom.js";
import { regretPanel, weightsPanel } from "./experts.js";
import { count, counted, percent } from "./format.js";
import { figures, name, note, pair, panel, table } from "./parts.js";

const againstLru = (gain, unit) =>
  html(
    "b",
    { class: gain >= 0 ? "good" : "warn" },
    `${percent(Math.abs(gain))} ${gain >= 0 ? "fewer" : "more"} ${unit}`,
  );

export function pagingView(policy, points, colours) {
  const inBytes = policy.objective === "bytes";
  const [unit, prefix] = inBytes ? ["missed bytes", "byte_"] : ["misses", ""];
  const ever = policy[`${prefix}miss_ratios`];
  const lately = policy[`recent_${prefix}miss_ratios`];
  const sizeOf = (size) => counted(size, policy.cache_bytes ? "byte" : "page");
  const verdict = policy.accesses
    ? [
        "Use ",
        html("b", {}, policy.policy),
        " now. A cache that followed this advice has had ",
        againstLru(policy.gain_over_lru, unit),
        " than plain LRU.",
      ]
    : ["Start with ", html("b", {}, policy.policy), ". No page accesses have arrived yet."];
  const sampled = policy.sample_rate < 1 ? `Estimated from ${percent(policy.sample_rate)} of the pages.` : "";
  return [
    html("p", { class: "verdict" }, verdict),
    figures(
      ["Policy to use", name(policy.policy), `changed ${counted(policy.switches, "time")}`],
      ["Miss ratio", percent(policy[`${prefix}miss_ratio`]), `of ${inBytes ? "bytes" : "accesses"}, switching included`],
      ["Miss ratio lately", percent(policy[`recent_${prefix}miss_ratio`]), `LRU’s is ${percent(lately.LRU)}`],
      ["Accesses", count(policy.accesses), `on a cache of ${sizeOf(policy.cache_bytes ?? policy.cache_size)}`],
    ),
    pair(
      panel(
        "How often would each policy miss?",
        note(`Hedgerow simulates a cache for each way of choosing the page to evict. Lower is better. ${sampled}`),
        ratios(policy, lately, ever, colours),
      ),
      html(
        "div",
        { class: "stack" },
        weightsPanel("Which policy leads?", "The advice changes only on a firm lead.", points, colours, "accesses"),
        regretPanel(
          "Is it keeping up with the best policy?",
          `Regret is its ${unit} minus the best policy’s.`,
          points,
          "accesses",
        ),
      ),
    ),
    panel(
      "What would more memory buy?",
      note("LRU’s miss ratio with a smaller or a larger cache."),
      table(
        [
          ["Cache", (point) => sizeOf(point.size)],
          ["Lately", (point) => percent(point[`recent_${prefix}miss_ratio`]), "right"],
          ["Since the start", (point) => percent(point[`${prefix}miss_ratio`]), "right"],
        ],
        policy.miss_ratio_curve ?? [],
      ),
    ),
  ];
}

function ratios(policy, lately, ever, colours) {
  const recent = Object.entries(lately).sort(([, a], [, b]) => a - b);
  const columns = [
    ["Policy", ([which]) => [name(which), which === policy.policy && html("span", { class: "note good" }, " in use")]],
    ["Lately", ([which, ratio]) => bar([ratio, colours.get(which) ?? "rest"])],
    ["", ([, ratio]) => percent(ratio), "right"],
    ["Since the start", ([which]) => percent(ever[which]), "right"],
  ];
  return table(columns, recent);
}
