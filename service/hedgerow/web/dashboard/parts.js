// Pieces that the views share.

import { html } from "./dom.js";
import { ago, NONE } from "./format.js";

export const link = (place, ...content) => html("a", { href: `#${new URLSearchParams(place)}` }, content);

/** A name that a user chose: cut to fit, and isolated, so that it cannot reverse the text around it. */
export const name = (text) => html("bdi", { class: "name", title: text }, text);

export const note = (...content) => html("p", { class: "note" }, content);

export const empty = (...content) => html("p", { class: "empty" }, content);

export const keyed = (colour, ...content) => html("span", { class: `key ${colour}` }, content);

export const legend = (...keys) => html("div", { class: "row note" }, keys);

export const panel = (title, ...content) => html("section", { class: "panel" }, html("h2", {}, title), content);

export const pair = (...panels) => html("div", { class: "pair" }, panels);

export const search = (field, value, label) =>
  html("input", { type: "search", name: field, value, placeholder: label, "aria-label": label, maxlength: 256 });

/** Large figures in a row. Each is [title, value, meaning]. */
export const figures = (...each) =>
  html(
    "div",
    { class: "figures" },
    each.filter(Boolean).map(([title, value, meaning]) => panel(title, html("strong", {}, value), note(meaning))),
  );

/** Each column is [heading, a function from a row to its cell, optionally a class]. */
export function table(columns, rows) {
  const line = (cell) => html("tr", {}, columns.filter(Boolean).map(cell));
  const head = line(([heading, , kind]) => html("th", { class: kind, scope: "col" }, heading));
  const body = rows.map((row) => line(([, cell, kind]) => html("td", { class: kind }, cell(row))));
  return html("div", { class: "scroll" }, html("table", {}, html("thead", {}, head), html("tbody", {}, body)));
}

/** A panel of [term, meaning] pairs that opens on a click. */
export const folded = (title, pairs) =>
  html(
    "details",
    { class: "panel" },
    html("summary", {}, title),
    html(
      "dl",
      {},
      pairs.map(([term, meaning]) => [html("dt", {}, term), html("dd", {}, meaning)]),
    ),
  );

export function rejectionsPanel(rejections, withTenant) {
  const columns = [
    ["When", (row) => ago(row.time)],
    withTenant && ["Tenant", (row) => (row.tenant ? name(row.tenant) : NONE)],
    ["Id", (row) => (row.id ? name(row.id) : NONE)],
    ["Reason", (row) => row.reason],
    ["What was wrong", (row) => html("bdi", {}, row.detail), "wrap"],
  ];
  return panel(
    "Recently rejected events",
    note(rejections.length ? "A rejected event changes nothing, and those around it go through." : "None."),
    rejections.length > 0 && table(columns, rejections),
  );
}

export const glossary = () =>
  folded("What the words mean", [
    ["Tenant", "One stream of questions, with its own experts and its own learning."],
    ["Expert", "One of your models, rules or forecasters. Hedgerow combines their answers into one prediction."],
    ["Label", "The true answer to a question. It arrives later, and Hedgerow learns from it."],
    ["Loss", "The error of a prediction, such as its squared distance from the label. Lower is better."],
    ["Weight", "An expert’s share of the say in the next prediction."],
    ["Best expert", "The single expert that, looking back, it would have been best to follow throughout."],
    ["Regret", "Hedgerow’s total loss minus the best expert’s. Below 0, Hedgerow is ahead of every expert."],
    ["Bound", "A proven ceiling on the regret. It holds for any data at all, so it is usually far above."],
    ["Cost of delay", "The loss that would have been avoided had every label come at once."],
  ]);
