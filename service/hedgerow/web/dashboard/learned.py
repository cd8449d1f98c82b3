"""The panels that only some tenants have: quantiles, series and horizons, features, and clusters."""

from typing import Any

from hedgerow.display.names import shortened
from hedgerow.display.numbers import NONE, count, counted, number, percent
from hedgerow.web.dashboard.parts import (
    Column,
    Content,
    Element,
    Record,
    bar,
    bold,
    group,
    joined,
    name,
    note,
    panel,
    paragraph,
    span,
    table,
)

ROWS = 12
COORDINATES = 8  # of a cluster's centre


def coverage_panel(record: Record) -> Element | None:
    if not record.get("coverage"):
        return None
    rows = sorted((float(level), share) for level, share in record["coverage"].items())
    (low, below_low), (high, below_high) = rows[0], rows[-1]
    interval = [
        "The range from its lowest to its highest quantile ",
        f"should hold {100 * (high - low):.6g}% of the labels, and has held ",
        bold(percent(below_high - below_low)),
        ".",
    ]
    columns = [
        Column("Quantile", lambda row: f"{100 * row[0]:.6g}%"),
        Column(
            "Labels at or below it", lambda row: group("measured", bar((row[1], "rest"), tick=row[0]), percent(row[1]))
        ),
        Column("Off by", lambda row: f"{100 * (row[1] - row[0]):+z.1f} points".replace("-", "−"), "right"),
    ]
    shown = _evenly(rows)
    return panel(
        "Can its quantiles be believed?",
        len(rows) > 1 and paragraph(interval),
        table(columns, shown),
        note(
            "Each bar should end at its tick.",
            len(shown) < len(rows) and f" These are {len(shown)} of {len(rows)} levels.",
        ),
    )


def series_panel(details: Record) -> Element | None:
    if not (found := details["panel"]):
        return None
    horizons, series = found["horizons"], found["series"]
    total = len(horizons) + found["more_horizons"]
    largest = max((row["relative_error"] or 0 for row in horizons), default=0)

    def error(row: Record) -> Content:
        ratio = row["relative_error"]
        return NONE if ratio is None else group("measured", bar((ratio / largest, "rest")), f"{ratio:.2f} ×")

    columns = [
        Column("Horizon", lambda row: f"{counted(row['horizon'], 'step')} ahead", "whole"),
        Column("Labels", lambda row: count(row["rounds"]) if row["rounds"] else NONE, "right"),
        Column("Recent error, relative to the usual", error) if largest else None,
    ]
    shown = _evenly(horizons)
    amounts = [series and bold(counted(series, "series", "series")), total and bold(counted(total, "horizon"))]
    return panel(
        "Series and horizons",
        paragraph("It keeps track of ", joined(amounts, " and "), "."),
        shown and table(columns, shown),
        len(shown) < total and note(f"These are {len(shown)} of the horizons."),
    )


def _evenly(rows: list[Any]) -> list[Any]:
    """At most ``ROWS``, with the first and the last among them."""
    return rows if len(rows) <= ROWS else [rows[round(at * (len(rows) - 1) / (ROWS - 1))] for at in range(ROWS)]


def features_panel(record: Record) -> Element | None:
    if not (weights := record.get("feature_weights") or record.get("coefficients")):
        return None
    rows, short = sorted(weights.items(), key=lambda row: -abs(row[1]))[:ROWS], shortened(weights)
    columns = [
        Column("Feature", lambda row: name(row[0], short)),
        Column("Weight", lambda row: number(row[1]), "right"),
    ]
    return panel("Which features have the largest weights?", table(columns, rows))


def clusters_panel(record: Record) -> Element | None:
    if not (clusters := record.get("clusters")):
        return None
    short = shortened(clusters[0]["centre"])

    def centre(cluster: Record) -> Content:
        places = [
            [span("note", name(it, short)), f" {number(at)}"] for it, at in [*cluster["centre"].items()][:COORDINATES]
        ]
        return joined([*places, len(cluster["centre"]) > COORDINATES and "…"], ", ")

    columns = [
        Column("Cluster", lambda row: str(row["id"])),
        Column("Share of the points", lambda row: group("measured", bar((row["share"], "c0")), percent(row["share"]))),
        Column("Centre", centre, "wide"),
    ]
    return panel("Clusters", table(columns, clusters))
