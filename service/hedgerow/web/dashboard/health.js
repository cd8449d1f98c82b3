// A record's health list. The service works it out, and each finding's detail names the fix.

import { html } from "./dom.js";
import { ago } from "./format.js";
import { note } from "./parts.js";

const TITLES = {
  labels_stalled: "Labels have stopped",
  unmatched_labels: "Labels do not match",
  one_sided_labels: "One-sided labels",
  bad_advice: "Unusable advice",
  rejections: "Events are rejected",
  unknown_fields: "Fields are ignored",
  quarantined: "Quarantined",
};

const findings = (record) => record.health ?? [];
const title = ({ code }) => TITLES[code] ?? code;
const tone = ({ code }) => (code === "quarantined" ? "bad" : "warn");

/** Its state cannot be loaded, so the record holds nothing but its counters and its health. */
export const isQuarantined = (record) => findings(record).some(({ code }) => code === "quarantined");

export const healthCell = (record) =>
  findings(record).length
    ? findings(record).map((it) => html("b", { class: `finding ${tone(it)}`, title: it.detail }, title(it)))
    : html("span", { class: "note" }, "ok");

export const healthPanel = (record) =>
  findings(record).length > 0 &&
  html(
    "section",
    { class: `panel attention ${isQuarantined(record) ? "severe" : ""}` },
    html("h2", {}, "Needs attention"),
    findings(record).map((it) =>
      html("p", {}, html("b", { class: tone(it), title: it.code }, title(it), ":"), " ", html("bdi", {}, it.detail)),
    ),
    note(
      record.last_question_time && `The last question came ${ago(record.last_question_time)}. `,
      record.last_label_time && `The last label came ${ago(record.last_label_time)}.`,
    ),
  );
