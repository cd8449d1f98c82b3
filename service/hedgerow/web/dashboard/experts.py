"""A tenant's experts: whom it trusts, and how it does beside each on that expert's own rounds."""

import math

from hedgerow.display.comparisons import ENOUGH_ROUNDS, Comparison
from hedgerow.display.names import REST
from hedgerow.display.numbers import NONE, count, percent
from hedgerow.web.dashboard.parts import (
    Column,
    Content,
    Element,
    Record,
    badge,
    bar,
    bold,
    clock,
    empty,
    group,
    note,
    panel,
    search,
    sentence,
    span,
    table,
)
from hedgerow.web.dashboard.subject import Subject

ROWS, ROWS_OF_A_STATUS = 12, 6
_BADGES = {"on_trial": "on trial", "shadow": "in shadow", "absent": "absent", "retired": "retired"}
_MEANINGS = {
    "on_trial": "On trial: a newcomer, with little say until labels support it.",
    "shadow": "In shadow: scored, with no say.",
    "absent": "Absent: it has long given no advice.",
}


def comparison_cell(comparison: Comparison, *more: Content) -> Element | None:
    """Its words, beside a bar that goes left for less loss and right for more.

    Half or twice the loss fills a side. The scale is a square root, so that a few percent can be seen too.
    """
    mark = None
    if comparison.share is not None:
        length = math.sqrt(min(abs(math.log2(max(1 + comparison.share, 0.5))), 1)) / 2
        mark = bar((length, comparison.tone or REST), start=0.5 - length * (comparison.share < 0), tick=0.5)
    words = span("", bold(comparison.text, tone=comparison.tone), more)
    return group("measured", mark, words)


def since(subject: Subject, leader: str, done: str = "led") -> Content:
    """As in "It has led since about 14:02". Points are thinned with age, so the time is not exact."""
    if not (lead := subject.lead_of(leader)):
        return None
    if lead.first["rounds"] < subject.record["rounds"]:
        point, when, length = lead.first, "about" if lead.earlier else "at least", ""
    elif lead.earlier and lead.earlier["rounds"] < subject.record["rounds"]:
        point, when, length = lead.earlier, "some time after", "at most "
    else:
        return None
    rounds = subject.measure.rounds(subject.record["rounds"] - point["rounds"])
    former = lead.former and [", and took over from ", subject.name(lead.former)]
    return [f" It has {done} since {when} ", clock(point["time"]), f", for {length}{rounds}", former, "."]


def experts_panel(subject: Subject) -> Element:
    record, measure, wanted = subject.record, subject.measure, subject.place.get("expert", "")
    everyone, best, leader = _everyone(subject), subject.best, subject.leader
    comparisons = subject.comparisons | {
        it["name"]: Comparison(measure, it["name"], it["rounds"], it["rounds"], it["learner_loss"], it["loss"])
        for it in everyone
        if it.get("rounds")
    }
    found = [it for it in everyone if wanted.casefold() in it["name"].casefold()]
    shown = _shown(found, best.rival if best else None)

    def who(row: Record) -> Content:
        return [
            subject.keyed(row["name"]),
            leader
            and leader[0] == row["name"]
            and badge("most traffic" if subject.is_router else "most trusted", "good"),
            best and best.rival == row["name"] and badge("best in hindsight"),
            row["status"] in _BADGES and badge(_BADGES[row["status"]], "warn" * (row["status"] == "on_trial")),
        ]

    def say(row: Record) -> Content:
        if row["status"] == "retired":
            return span("note", "none since ", clock(row["retired_time"]))
        if row["status"] in ("shadow", "absent"):
            return span("note", "no say")
        weight = record["weights"].get(row["name"]) or 0
        return group("measured", bar((weight, subject.colours.get(row["name"], REST))), span("", percent(weight)))

    def rounds(row: Record) -> str:
        return count(it.rounds if (it := comparisons.get(row["name"])) else 0)

    def own(row: Record) -> str:
        it = comparisons.get(row["name"])
        # The weight of an expert's own rounds is not kept, so its mean is known only if it has all of them.
        is_known = it and ("total_weight" not in record or (it.rounds == record["rounds"] and "loss" not in row))
        return measure.figure(it.other / it.weight) if it and is_known else NONE

    def ours(row: Record) -> Content:
        if not (comparison := comparisons.get(row["name"])):
            return NONE
        if comparison.rounds < ENOUGH_ROUNDS:
            return span("note", f"too few {measure.unit[1]} to compare")
        return comparison_cell(comparison)

    columns = [
        Column(sentence(subject.expert), who),
        Column("Traffic now" if subject.is_router else "Weight now", say),
        Column(sentence(measure.unit[1]), rounds, "right"),
        Column(sentence(f"{'estimated ' * record.get('estimated', False)}{measure.title}"), own, "right"),
        Column(f"Hedgerow, on the same {measure.unit[1]}", ours, "wide"),
    ]
    statuses = {row["status"] for row in shown}
    return panel(
        f"{sentence(subject.expert)}s ({count(len(record['weights']))})",
        (len(everyone) > ROWS or wanted) and search(subject.place, "expert", f"Find an {subject.expert}"),
        table(columns, shown) if shown else empty(f"No {subject.expert}’s name holds that."),
        len(found) > len(shown) and note(f"And {count(len(found) - len(shown))} more."),
        statuses & _MEANINGS.keys() and note(" ".join(text for it, text in _MEANINGS.items() if it in statuses)),
    )


def _everyone(subject: Subject) -> list[Record]:
    """By weight. The record has every expert in use, and the details add those that are absent or retired."""
    record = subject.record
    statuses = {expert: status for status in ("on_trial", "shadow") for expert in record.get(status) or ()}
    ranked = sorted(record["weights"], key=lambda expert: -(record["weights"][expert] or 0))
    gone = [
        it
        for it in subject.details["experts"]
        if it["status"] == "absent" or (it["status"] == "retired" and it["retired_time"] >= subject.began)
    ]
    in_use: list[Record] = [{"name": expert, "status": statuses.get(expert, "active")} for expert in ranked]
    return in_use + [it for it in gone if it["name"] not in record["weights"]]


def _shown(rows: list[Record], best: str | None) -> list[Record]:
    """The first few of each status, and the best: a newcomer has little weight, and is what people look for."""
    places, kept = dict[str, int](), []
    for row in rows:
        place = places[row["status"]] = places.get(row["status"], 0) + 1
        if place <= (ROWS if row["status"] == "active" else ROWS_OF_A_STATUS) or row["name"] == best:
            kept.append(row)
    return kept
