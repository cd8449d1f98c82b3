"""What needs attention: a record's health, which the service works out, and the events that were rejected."""

from collections.abc import Mapping, Sequence

from hedgerow.display.names import shortened
from hedgerow.display.numbers import NONE, count
from hedgerow.web.dashboard.parts import (
    Column,
    Content,
    Element,
    Place,
    Record,
    ago,
    badge,
    bold,
    clock,
    element,
    link,
    name,
    note,
    panel,
    paragraph,
    span,
    table,
)

TITLES = {
    "quarantined": "Quarantined",
    "labels_stalled": "Labels have stopped",
    "unmatched_labels": "Labels do not match",
    "one_sided_labels": "One-sided labels",
    "bad_advice": "Unusable advice",
    "rejections": "Events are rejected",
    "unknown_fields": "Fields are ignored",
}
_HARMLESS = "A rejected event is not learned from, and those around it go through."


def has(record: Record, code: str) -> bool:
    return any(finding["code"] == code for finding in record["health"])


def _tone(code: str) -> str:
    return "bad" if code == "quarantined" else "warn"


def health_cell(record: Record) -> Content:
    codes = dict.fromkeys(finding["code"] for finding in record["health"])
    return [badge(TITLES.get(code, code), _tone(code)) for code in codes] or span("note", "ok")


def health_panel(record: Record) -> Element | None:
    def line(code: str, detail: str) -> Element:
        last = code == "labels_stalled" and record["last_label_time"]
        return paragraph(
            bold(TITLES.get(code, code), ". ", tone=_tone(code)),
            last and ["The last label came at ", clock(last), ", ", ago(last), ". "],
            element("bdi", detail),
        )

    lines = [line(finding["code"], finding["detail"]) for finding in record["health"]]
    style = "attention severe" if has(record, "quarantined") else "attention"
    return panel("Needs attention", lines, style=style) if lines else None


def _reason_columns() -> list[Column]:
    return [
        Column("Reason", lambda row: element("code", row["reason"])),
        Column("Events", lambda row: count(row["count"]), "right"),
        Column("Last", lambda row: ago(row["time"]), "right"),
        Column("What was wrong with the last", lambda row: element("bdi", row["detail"]), "wide"),
    ]


def reasons_panel(reasons: Sequence[Record], place: Place, short: Mapping[str, str]) -> Element | None:
    """For the overview: a row for each tenant and reason, so that one tenant's flood hides nobody else's."""

    def sender(row: Record) -> Content:
        if row["tenant"] is None:
            return span("note", "none named")
        return [
            link(place, name(row["tenant"], short), tenant=row["tenant"]),
            not row["exists"] and badge("not created"),
        ]

    rows = table([Column("Tenant", sender), *_reason_columns()], reasons)
    return panel("Rejected events", note(_HARMLESS), rows) if reasons else None


def rejections_panel(rejected: Record) -> Element | None:
    """For one tenant: its reasons, and then its latest events."""
    short = shortened(row["id"] for row in rejected["rejections"] if row["id"])
    columns = [
        Column("Id", lambda row: name(row["id"], short) if row["id"] else NONE),
        Column("When", lambda row: clock(row["time"]), "tight"),
        Column("Reason", lambda row: element("code", row["reason"])),
        Column("What was wrong", lambda row: element("bdi", row["detail"]), "wide"),
    ]
    latest = element("details", element("summary", "The latest events"), table(columns, rejected["rejections"]))
    reasons = table(_reason_columns(), rejected["reasons"])
    return panel("Rejected events", note(_HARMLESS), reasons, latest) if rejected["reasons"] else None
