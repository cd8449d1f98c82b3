// Puts a regret record into words.

import { html } from "./dom.js";
import { count, counted, NONE, number, percent } from "./format.js";
import { isQuarantined } from "./health.js";
import { name } from "./parts.js";

/** Regret as a share of the best expert's loss. NaN where that would mean nothing, as with losses below 0. */
const gap = ({ regret, best_loss }) => (best_loss > 0 && best_loss + regret >= 0 ? regret / best_loss : NaN);

const isCompared = (record) => record.rounds > 0 && record.best_expert !== null && Number.isFinite(record.regret);

/** Such as "12% less error". */
export function comparison(record) {
  if (isQuarantined(record)) return NONE;
  if (!record.rounds && record.held) return html("span", { class: "note" }, "labels are held");
  if (!record.rounds)
    return html("span", { class: "note" }, record.task === "paging" ? "no accesses yet" : "no labels yet");
  if (!isCompared(record)) return html("span", { class: "note" }, "no experts to compare with");
  const share = gap(record);
  const [less, what] = record.task === "paging" ? ["fewer", record.loss_name ?? "misses"] : ["less", "error"];
  if (record.regret === 0 || Math.abs(share) < 0.0005) return html("b", {}, `no more ${what}`);
  const amount = Number.isNaN(share) ? number(Math.abs(record.regret)) : percent(Math.abs(share));
  const tone = record.regret < 0 ? "good" : share < 0.1 ? undefined : "warn";
  return html("b", { class: tone }, `${amount} ${record.regret < 0 ? less : "more"} ${what}`);
}

export function verdict(record) {
  if (!record.rounds) {
    if (record.held) return "Labels have arrived, and are held until their wait is over. Nothing has been learned yet.";
    return record.pending
      ? "No label has arrived yet, so there is nothing to learn from. Send each question’s true answer, with its id."
      : "Nothing has been learned yet. Send questions, and then their labels.";
  }
  if (!isCompared(record)) {
    return `It has learned from ${learnedFrom(record)}. It works on features, so there are no experts to compare with.`;
  }
  const best = html("b", {}, name(record.best_expert));
  const estimate = record.estimated && " That is an estimate, as only the chosen action’s loss is seen.";
  return [
    "Hedgerow’s predictions have ",
    comparison(record),
    " than those of ",
    best,
    ", the best single expert.",
    estimate,
  ];
}

/** The questions that got their label. Unlike `rounds`, a reset or an import leaves this as it is. */
export const labelled = ({ questions, pending, expired, held = 0, defaulted = 0 }) =>
  questions - pending - expired - defaulted + held;

export function learnedFrom({ rounds, task, clusters }) {
  return task === "paging" ? `${count(rounds)} accesses` : counted(rounds, clusters ? "point" : "label");
}
