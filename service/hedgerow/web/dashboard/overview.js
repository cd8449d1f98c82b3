// The first view: every tenant that the key reaches, some at a time.

import { get } from "./api.js";
import { html } from "./dom.js";
import { ago, count, NONE } from "./format.js";
import { healthCell, isQuarantined } from "./health.js";
import { empty, glossary, link, name, note, panel, rejectionsPanel, search, table } from "./parts.js";
import { comparison, learnedFrom } from "./standing.js";

const LISTED = 25;

const COLUMNS = [
  ["Tenant", (record) => link({ tenant: record.tenant }, name(record.tenant))],
  ["Health", healthCell],
  ["Hedgerow against the best expert", comparison],
  ["Best expert", (record) => (record.rounds && record.best_expert ? name(record.best_expert) : NONE)],
  ["Learner", (record) => (record.task === "paging" ? "paging" : record.learner)],
  ["Learned from", (record) => (isQuarantined(record) ? NONE : learnedFrom(record)), "right"],
  ["Awaiting a label", (record) => (record.task === "paging" ? NONE : count(record.pending - (record.held ?? 0))), "right"],
  ["Last event", (record) => ago(record.time), "right"],
  ["Last label", (record) => (record.last_label_time ? ago(record.last_label_time) : NONE), "right"],
];

export async function overview({ prefix = "", after = "" }) {
  const [{ tenants, next }, { rejections }] = await Promise.all([
    get("tenants", { prefix, after, limit: LISTED }),
    get("rejections", { limit: 8 }),
  ]);
  const steps = [after && link({ prefix }, "← First page"), next && link({ prefix, after: next }, "Next page →")];
  return [
    html("h1", {}, "Tenants"),
    html(
      "p",
      {},
      "For each tenant, Hedgerow combines the answers of several models, its experts, and learns whom to trust as the ",
      "true answers arrive. Its yardstick is the one expert that did best, picked with hindsight.",
    ),
    tenants.length || prefix || after
      ? html(
          "section",
          { class: "panel" },
          html(
            "div",
            { class: "row apart" },
            search("prefix", prefix, "Name starts with…"),
            html("nav", { class: "row" }, steps),
          ),
          tenants.length ? table(COLUMNS, tenants) : empty("No tenant’s name starts with that."),
        )
      : firstSteps(),
    rejectionsPanel(rejections, true),
    glossary(),
  ];
}

function firstSteps() {
  const post = (route, event) => `curl ${new URL(`v1/${route}`, location.href)} -d '${JSON.stringify(event)}'`;
  const commands = [
    post("questions", { tenant: "acme", id: "q1", advice: { gbm: 0.8, rules: 0.3 } }),
    post("labels", { tenant: "acme", id: "q1", label: 1 }),
  ];
  return panel(
    "No tenants yet",
    html("p", {}, "A tenant appears with its first event. Ask a question, and then send its true answer:"),
    html("pre", {}, commands.join("\n")),
    note(
      'If this server has API keys, add -H "Authorization: Bearer $KEY". To see a live example, run hedgerow demo --serve.',
    ),
  );
}
