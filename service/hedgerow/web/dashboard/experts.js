// The panels about a tenant's experts: how it does against the best, and whom it trusts.

import { bar, regretChart, weightsChart } from "./charts.js";
import { html } from "./dom.js";
import { count, NONE, number, percent } from "./format.js";
import { empty, keyed, legend, name, note, panel, search, table } from "./parts.js";

const COLOURS = 7;
const ROWS = 12;
const NO_HISTORY = "The chart starts with the next events. Its history begins afresh when the service restarts.";

/** A colour for each of the experts that were ever most trusted. They go by name, so that they seldom change. */
export function coloursFor(points) {
  const peaks = new Map();
  for (const [expert, weight] of points.flatMap((point) => Object.entries(point.weights))) {
    peaks.set(expert, Math.max(peaks.get(expert) ?? 0, weight));
  }
  const chosen = [...peaks.keys()].sort((a, b) => peaks.get(b) - peaks.get(a)).slice(0, COLOURS);
  return new Map(chosen.sort().map((expert, place) => [expert, `c${place}`]));
}

export function regretPanel(title, meaning, points, unit) {
  const bounded = points.some((point) => Number.isFinite(point.bound));
  return panel(
    title,
    note(meaning, " Lower is better."),
    points.length < 2
      ? empty(NO_HISTORY)
      : [
          regretChart(points, unit),
          legend(keyed("regret", "Regret"), bounded && keyed("bound", "Bound: its proven ceiling")),
        ],
  );
}

export function weightsPanel(title, meaning, points, colours, unit) {
  const others = Object.keys(points.at(-1).weights).some((expert) => !colours.has(expert));
  const keys = [...colours].map(([expert, colour]) => keyed(colour, name(expert)));
  return panel(
    title,
    note(meaning),
    points.length < 2
      ? empty(NO_HISTORY)
      : [weightsChart(points, colours, unit), legend(keys, others && keyed("rest", "others"))],
  );
}

export function shadowPanel(record) {
  const rows = Object.entries(record.shadow ?? {});
  const columns = [
    ["Expert", ([expert]) => name(expert)],
    ["Labels", ([, { rounds }]) => count(rounds), "right"],
    ["Its error", ([, { rounds, loss }]) => (rounds ? number(loss) : NONE), "right"],
    ["Hedgerow’s error", ([, { rounds, loss, regret }]) => (rounds ? number(loss + regret) : NONE), "right"],
  ];
  return (
    rows.length > 0 &&
    panel(
      "In shadow",
      note("These experts are scored, and have no say. Both errors are totals over the same questions."),
      table(columns, rows.slice(0, ROWS)),
    )
  );
}

export function expertsPanel(record, colours, wanted) {
  const losses = new Map(Object.entries(record.expert_losses));
  const isBest = (expert) => record.rounds > 0 && expert === record.best_expert;
  const all = Object.entries(record.weights).sort(([a, x], [b, y]) => isBest(b) - isBest(a) || y - x);
  const found = all.filter(([expert]) => expert.toLowerCase().includes(wanted.toLowerCase()));
  const shadows = new Map(Object.entries(record.shadow ?? {}));
  const standing = (expert) => (shadows.has(expert) ? " in shadow" : record.on_trial?.includes(expert) && " on trial");
  const columns = [
    [
      "Expert",
      ([expert]) => [
        name(expert),
        isBest(expert) && html("span", { class: "note good" }, " best"),
        standing(expert) && html("span", { class: "note" }, standing(expert)),
      ],
    ],
    ["Weight now", ([expert, weight]) => bar([weight, colours.get(expert) ?? "rest"])],
    ["", ([, weight]) => percent(weight), "right"],
    ["Total error", ([expert]) => (losses.has(expert) ? number(losses.get(expert)) : NONE), "right"],
  ];
  return panel(
    `Experts (${count(all.length)})`,
    (all.length > ROWS || wanted !== "") && search("expert", wanted, "Find an expert…"),
    found.length ? table(columns, found.slice(0, ROWS)) : empty("No expert’s name holds that."),
    found.length > ROWS && note(`And ${count(found.length - ROWS)} more, with less weight.`),
    note(
      "Hedgerow’s own total error is ",
      html("b", {}, number(record.loss)),
      ". An expert is scored only where it gave advice.",
    ),
  );
}
