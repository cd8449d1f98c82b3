// The view of one tenant.

import { getOf } from "./api.js";
import { bar } from "./charts.js";
import { html } from "./dom.js";
import { coloursFor, expertsPanel, regretPanel, shadowPanel, weightsPanel } from "./experts.js";
import { ago, count, counted, duration, NONE, number, percent } from "./format.js";
import { healthPanel, isQuarantined } from "./health.js";
import { pagingView } from "./paging.js";
import { figures, folded, glossary, keyed, link, name, note, pair, panel, rejectionsPanel, table } from "./parts.js";
import { labelled, learnedFrom, verdict } from "./standing.js";

const LONGEST_VALUE = 400;

const hasExperts = (record) => Object.keys(record.weights).length > 0;

export async function tenantView({ tenant, expert = "" }) {
  const [record, { rejections }] = await Promise.all([getOf(tenant, ""), getOf(tenant, "/rejections", { limit: 20 })]);
  const heading = (...more) =>
    html("div", { class: "row" }, link({}, "← All tenants"), html("h1", {}, html("bdi", {}, tenant)), more);
  if (isQuarantined(record)) return [heading(), healthPanel(record), rejectionsPanel(rejections, false)];
  const [{ history }, settings] = await Promise.all([getOf(tenant, "/history"), getOf(tenant, "/settings")]);
  const points = history.filter((point, place) => hasExperts(point) && point.rounds !== history[place + 1]?.rounds);
  const colours = coloursFor(points);
  const paging = record.task === "paging";
  const { weights, expert_losses, ...fields } = record;
  return [
    heading(note(paging ? "page replacement" : `learner ${record.learner}`, ` · last event ${ago(record.time)}`)),
    healthPanel(record),
    paging
      ? pagingView(await getOf(tenant, "/policy"), points, colours)
      : predictionView(record, points, colours, expert),
    rejectionsPanel(rejections, false),
    glossary(),
    folded("Settings", asPairs(settings).length ? asPairs(settings) : [["All", "as by default"]]),
    folded("The regret record, as the API gives it", asPairs(fields)),
  ];
}

function asPairs(fields) {
  const cut = (text) => (text.length > LONGEST_VALUE ? `${text.slice(0, LONGEST_VALUE)}…` : text);
  return Object.entries(fields).map(([field, value]) => [field, html("bdi", {}, cut(JSON.stringify(value)))]);
}

function predictionView(record, points, colours, expert) {
  if (record.clusters) return [html("p", { class: "verdict" }, verdict(record)), clustersPanel(record.clusters)];
  const compared = record.rounds > 0 && Number.isFinite(record.regret);
  const ceiling = record.estimated ? "ceiling on average" : "proven ceiling";
  const bound = record.bound === null ? "no ceiling is proven here" : `${ceiling}: ${number(record.bound)}`;
  const costly = record.loss > 0 && record.delay_cost > 0;
  const failed = record.phase === "failed";
  return [
    html("p", { class: "verdict" }, verdict(record)),
    failed &&
      html(
        "p",
        { class: "warn" },
        "This learner assumes that some expert is never wrong, and all have been. Choose another.",
      ),
    figures(
      hasExperts(record) && [
        "Best expert",
        record.rounds && record.best_expert ? name(record.best_expert) : NONE,
        "picked with hindsight",
      ],
      compared
        ? ["Regret", number(record.regret), bound]
        : ["Total error", number(record.loss), `over ${learnedFrom(record)}`],
      ["Labels received", percent(labelled(record) / record.questions), `for ${counted(record.questions, "question")}`],
      ["Label delay", duration(record.label_delay), "on average"],
      costly
        ? ["Cost of delay", percent(record.delay_cost / record.loss), "of the total error"]
        : ["Cost of delay", record.delay_cost > 0 ? number(record.delay_cost) : "none", "from late labels"],
    ),
    hasExperts(record) &&
      pair(
        regretPanel(
          "Is it keeping up with the best expert?",
          "Regret is Hedgerow’s total error minus the best expert’s.",
          points,
          "labels",
        ),
        weightsPanel(
          "Whom does it trust?",
          "Each expert’s weight: its share of the say in a prediction.",
          points,
          colours,
          "labels",
        ),
      ),
    pair(hasExperts(record) && expertsPanel(record, colours, expert), featuresPanel(record), labelsPanel(record)),
    shadowPanel(record),
  ];
}

function featuresPanel({ feature_weights }) {
  const columns = [
    ["Feature", ([feature]) => name(feature)],
    ["Weight", ([, weight]) => number(weight), "right"],
  ];
  return feature_weights && panel("Which features count most?", table(columns, Object.entries(feature_weights)));
}

function clustersPanel(clusters) {
  const place = ({ centre }) =>
    Object.entries(centre)
      .slice(0, 8)
      .map(([feature, at]) => [name(feature), ` ${number(at)} `]);
  const columns = [
    ["Cluster", ({ id }) => String(id)],
    ["Share of the points", ({ share }) => bar([share, "c0"])],
    ["", ({ share }) => percent(share), "right"],
    ["Centre", place, "wrap"],
  ];
  return panel(
    "Clusters",
    note("This learner groups the questions themselves, and needs no labels."),
    table(columns, clusters),
  );
}

function labelsPanel(record) {
  const { pending, expired, held = 0, defaulted = 0, gathering = 0 } = record;
  const questions = [
    ["c2", "Got their label", labelled(record)],
    defaulted > 0 && ["c0", "Got the default label", defaulted],
    ["c4", "Awaiting a label", pending - held],
    ["c5", "No label came in time", expired],
  ].filter(Boolean);
  const rows = [
    ...questions.map(([colour, what, amount]) => [keyed(colour, what), amount]),
    held > 0 && ["Labels held, to be learned later", held],
    gathering > 0 && ["Questions awaiting more advice", gathering],
    ["Labels awaiting their question", record.early_labels],
    ["Labels that met no question", record.orphaned],
    ["Repeats, counted only once", record.duplicates],
  ].filter(Boolean);
  return panel(
    "Are the labels arriving?",
    note(
      defaulted
        ? "A question that gets no label in time is learned with the default label."
        : "Hedgerow learns only from questions whose true answer comes back.",
    ),
    bar(...questions.map(([colour, , amount]) => [amount / record.questions, colour])),
    table(
      [
        ["", ([what]) => what],
        ["Count", ([, amount]) => count(amount), "right"],
      ],
      rows,
    ),
  );
}
