"""The first screen: the tenants that the key reaches, some at a time, with those that need attention first."""

import json
from collections.abc import Mapping, Sequence

from hedgerow.display.comparisons import against_best, trusted, why_not_compared
from hedgerow.display.measures import accuracy, measure_of
from hedgerow.display.names import shortened
from hedgerow.display.numbers import NONE, count, counted, percent
from hedgerow.web.dashboard import health
from hedgerow.web.dashboard.experts import comparison_cell
from hedgerow.web.dashboard.glossary import glossary
from hedgerow.web.dashboard.parts import (
    Column,
    Content,
    Element,
    Place,
    Record,
    ago,
    below,
    bold,
    choices,
    element,
    empty,
    group,
    joined,
    link,
    menu,
    name,
    note,
    panel,
    paragraph,
    search,
    sentence,
    span,
    table,
)
from hedgerow.web.dashboard.subject import NAME_WIDTH, SHORT_TASKS, last_event, task_of

DEFAULT_SORT = "attention"
MOST_NAMED = 3  # of the names that have had only rejections, in the headline


def overview(listing: Record, reasons: Sequence[Record], place: Place) -> Content:
    """``listing`` and ``reasons`` are as the API gives them."""
    short = shortened((row["tenant"] for row in (*listing["tenants"], *reasons) if row["tenant"]), NAME_WIDTH)
    is_filtered = any(place.get(field) for field in ("search", "task", "health", "after"))
    return [
        element("h1", "Tenants"),
        _headline(listing["counts"], reasons, place, short),
        _tenants(listing, place, short) if listing["counts"].get("all") or is_filtered else _first_steps(),
        health.reasons_panel(reasons, place, short),
        glossary(),
    ]


def _headline(counts: Mapping[str, int], reasons: Sequence[Record], place: Place, short: Mapping[str, str]) -> Element:
    total, ill = counts.get("all", 0), counts.get("attention", 0)
    tenants = counted(total, "matching tenant" if place.get("search") or place.get("task") else "tenant")
    if ill:
        state: Content = bold(f"{count(ill)} of {tenants} {'needs' if ill == 1 else 'need'} attention. ", tone="warn")
    else:
        state = f"{tenants}, with nothing that needs attention. " if total else None
    unborn = [*dict.fromkeys(row["tenant"] for row in reasons if row["tenant"] and not row["exists"])]
    links = (link(place, name(tenant, short), tenant=tenant) for tenant in unborn[:MOST_NAMED])
    others = " and others" * (len(unborn) > MOST_NAMED)
    refused = unborn and ["Only rejected events have come from ", joined(links, ", "), others, "."]
    return paragraph(state, refused, style="verdict")


def _tenants(listing: Record, place: Place, short: Mapping[str, str]) -> Element:
    records, first = listing["tenants"], listing["offset"] + 1
    tasks = {"": "Every task"} | {task: sentence(words) for task, words in SHORT_TASKS.items()}
    columns = _columns(records, place, short)
    steps = [
        place.get("after") and link(place, "← First", after=None),
        listing["next"] and link(place, "Next →", after=listing["next"]),
    ]
    shown = f"{count(first)} to {count(first + len(records) - 1)} of {count(listing['total'])}"
    return element(
        "section",
        group(
            "row", search(place, "search", "Search names"), menu(place, "task", "Task", tasks), _filters(listing, place)
        ),
        table(columns, records, [_heading(it, place) for it in columns]) if records else empty("No tenant matches."),
        group("row apart", records and span("note total", shown), any(steps) and choices("More tenants", steps)),
        listing["unindexed"] and note(f"The health of {counted(listing['unindexed'], 'tenant')} is not known yet."),
        style="panel",
        aria_label="Tenants",
        data_key="tenants",
    )


def _filters(listing: Record, place: Place) -> Element:
    chosen, counts = place.get("health", ""), listing["counts"]
    options = [("", "All", "all"), ("any", "Need attention", "attention")]
    options += [(code, title, code) for code, title in health.TITLES.items()]
    return choices(
        "Health",
        (
            link(place, f"{title} ", bold(count(counts.get(key, 0))), current=code == chosen, health=code, after=None)
            for code, title, key in options
            if counts.get(key) or code in ("", chosen)
        ),
    )


def _heading(column: Column, place: Place) -> Element:
    """A click sorts by the column, and another turns the order round."""
    if not column.sort:
        return element("th", column.heading, style=column.style, scope="col")
    is_sorted = column.sort == place.get("sort", DEFAULT_SORT)
    usual = "asc" if column.sort == "name" else "desc"
    order = place.get("order", usual)
    wanted = {"asc": "desc", "desc": "asc"}[order] if is_sorted else usual
    target = link(place, column.heading, sort=column.sort, order=None if wanted == usual else wanted, after=None)
    sort = f"{order}ending" if is_sorted else None
    return element("th", target, style=f"{column.style} sorts", scope="col", aria_sort=sort)


def _columns(records: Sequence[Record], place: Place, short: Mapping[str, str]) -> list[Column]:
    best = {record["tenant"]: against_best(record) for record in records}
    leaders = {record["tenant"]: trusted(record) for record in records}
    experts = shortened({*(it.rival for it in best.values() if it), *(it[0] for it in leaders.values() if it)})

    def tenant(record: Record) -> Content:
        known = not health.has(record, "quarantined")
        return [link(place, name(record["tenant"], short), tenant=record["tenant"]), known and below(task_of(record))]

    def trust(record: Record) -> Content:
        if "policy" in record:
            return [record["policy"], below("the policy to use")]
        if not (leader := leaders[record["tenant"]]):
            return span("note", "no single expert") if record["weights"] and record["regret"] is not None else NONE
        of = "traffic" if record["task"] == "choice" else "weight"
        return [name(leader[0], experts), below(f"{percent(leader[1])} of {of}")]

    def standing(record: Record) -> Content:
        if comparison := best[record["tenant"]]:
            rival = [comparison.link, " ", name(comparison.rival, experts), ", estimated" * record.get("estimated", 0)]
            right = accuracy(record)
            return comparison_cell(comparison, below(rival, right is not None and f" · accuracy {percent(right)}"))
        return NONE if health.has(record, "quarantined") else span("note", why_not_compared(record))

    def learned(record: Record) -> Content:
        if health.has(record, "quarantined"):
            return NONE
        unit = ("point", "points") if "clusters" in record else measure_of(record).unit
        return [count(record["rounds"]), below(unit[record["rounds"] != 1])]

    def last_label(record: Record) -> Content:
        when = ago(record["last_label_time"])
        return bold(when, tone="warn") if health.has(record, "labels_stalled") else when

    return [
        Column("Tenant", tenant, "roomy", "name"),
        Column("Health", health.health_cell, sort="attention"),
        Column("Trusts now", trust, "roomy"),
        Column("Against the best in hindsight", standing, "wide roomiest", "gap"),
        Column("Learned from", learned, "right", "rounds"),
        Column("Pending", lambda it: NONE if it["task"] == "paging" else count(it["pending"]), "right", "pending"),
        Column("Last event", lambda it: ago(last_event(it)), "right", "last_event"),
        Column("Last label", last_label, "right", "last_label"),
    ]


def _first_steps() -> Element:
    def post(route: str, **event: object) -> Content:
        body = json.dumps({"tenant": "acme", "id": "q1", **event}, separators=(",", ":"))
        return ["curl ", span("own-address"), f"v1/{route} -d '{body}'\n"]

    return panel(
        "No tenants yet",
        paragraph("A tenant appears with its first event. Ask a question, and then send its true answer:"),
        element("pre", post("questions", advice={"gbm": 0.8, "rules": 0.3}), post("labels", label=1)),
        note('If this server has API keys, add -H "Authorization: Bearer $KEY".'),
        note("To see a live example, run ", element("code", "hedgerow demo --serve"), "."),
    )
