"""The screen of a tenant that asks which page-replacement policy to use."""

import math

from hedgerow.display.comparisons import Comparison
from hedgerow.display.names import REST
from hedgerow.display.numbers import count, counted, number, percent
from hedgerow.web.dashboard.charts import Axis, Line, line_chart
from hedgerow.web.dashboard.curves import loss_panel, weights_panel
from hedgerow.web.dashboard.experts import since
from hedgerow.web.dashboard.parts import (
    Column,
    Content,
    Element,
    Record,
    badge,
    bar,
    bold,
    figure,
    group,
    note,
    panel,
    paragraph,
    table,
)
from hedgerow.web.dashboard.subject import Subject
from hedgerow.web.dashboard.timeline import Timeline

_BYTES = {"TB": 10**12, "GB": 10**9, "MB": 10**6, "kB": 10**3}


def paging_screen(subject: Subject, policy: Record) -> Content:
    """``policy`` is the tenant's policy record."""
    chosen, timeline = policy["policy"], Timeline(subject)
    if not policy["accesses"]:
        return paragraph("Start with ", bold(chosen), ". No accesses have arrived yet.", style="verdict")
    ratio = "byte_miss_ratio" if policy["objective"] == "bytes" else "miss_ratio"
    title = "Byte miss ratio" if policy["objective"] == "bytes" else "Miss ratio"
    size = _size(policy, policy["cache_bytes"] or policy["cache_size"])
    leads = "Each policy’s weight. The advice changes only on a firm lead."
    return [
        group(
            "verdicts",
            paragraph("Use ", bold(chosen), " now.", since(subject, chosen, "been the advice"), style="verdict"),
            _gain(subject, policy, ratio),
        ),
        group(
            "figures",
            figure("Policy to use", chosen, f"after {counted(policy['switches'], 'change')} so far"),
            figure(title, percent(policy[ratio]), f"LRU’s is {percent(policy[f'{ratio}s']['LRU'])}"),
            figure(
                f"{title} lately",
                percent(policy[f"recent_{ratio}"]),
                f"LRU’s is {percent(policy[f'recent_{ratio}s']['LRU'])}",
            ),
            figure("Accesses", count(policy["accesses"]), f"on a cache of {size}"),
        ),
        timeline.controls(),
        timeline.is_drawable
        and group(
            "pair", weights_panel(subject, timeline, "Which policy leads?", leads), loss_panel(subject, timeline)
        ),
        group("pair", _policies_panel(subject, policy, ratio), _curve_panel(policy, ratio)),
    ]


def _size(policy: Record, size: int) -> str:
    if not policy["cache_bytes"]:
        return counted(size, "page")
    units = (f"{number(size / unit)} {name}" for name, unit in _BYTES.items() if size >= unit)
    return next(units, counted(size, "byte"))


def _gain(subject: Subject, policy: Record, ratio: str) -> Element:
    """What following the advice has been worth, beside plain LRU and beside the best fixed policy."""
    best = subject.best
    lru = Comparison(subject.measure, "LRU", policy["accesses"], 1, policy[ratio], policy[f"{ratio}s"]["LRU"])
    return paragraph(
        "A cache that followed the advice from the start would have had ",
        [bold(lru.text, tone=lru.tone), f" {lru.link} plain LRU"],
        best and best.rival == "LRU" and ", the best fixed policy in hindsight",
        best
        and best.rival != "LRU"
        and [
            ", and ",
            bold(best.text, tone=best.tone),
            f" {best.link} {best.rival}, the best fixed policy in hindsight",
        ],
        ". The cost of switching is included.",
        policy["sample_rate"] < 1 and f" These are estimates, from {percent(policy['sample_rate'])} of the pages.",
    )


def _policies_panel(subject: Subject, policy: Record, ratio: str) -> Element:
    lately, ever = policy[f"recent_{ratio}s"], policy[f"{ratio}s"]

    def recent(which: str) -> Content:
        return group("measured", bar((lately[which], subject.colours.get(which, REST))), percent(lately[which]))

    columns = [
        Column("Policy", lambda which: [subject.keyed(which), which == policy["policy"] and badge("use now", "good")]),
        Column("Lately", recent),
        Column("Since the start", lambda which: percent(ever[which]), "right"),
    ]
    return panel(
        "How much would each policy miss?",
        note("Hedgerow simulates a cache for each way of choosing the page to evict. Lower is better."),
        table(columns, sorted(lately, key=lately.get)),
    )


def _curve_panel(policy: Record, ratio: str) -> Element | None:
    curve, title = policy["miss_ratio_curve"], "What would more memory buy?"
    if len(curve) < 2:
        return None
    present = policy["cache_bytes"] or policy["cache_size"]
    sizes = [point["size"] for point in curve]
    places = [math.log(size / sizes[0]) / math.log(sizes[-1] / sizes[0]) for size in sizes]
    axis = Axis(
        title="Size of the cache" + ", in pages" * (not policy["cache_bytes"]),
        places=places,
        captions=[f"with {_size(policy, size)}" for size in sizes],
        ticks=[(place, _size(policy, size).removesuffix(" pages")) for place, size in zip(places, sizes, strict=True)],
        marks=[(place, "now") for place, size in zip(places, sizes, strict=True) if size == present],
    )
    lines = [
        Line("Lately", "own", [point[f"recent_{ratio}"] for point in curve]),
        Line("Since the start", "rest dashed", [point[ratio] for point in curve]),
    ]
    columns = [
        Column("Cache", lambda point: [_size(policy, point["size"]), point["size"] == present and badge("now")]),
        Column("Lately", lambda point: percent(point[f"recent_{ratio}"]), "right"),
        Column("Since the start", lambda point: percent(point[ratio]), "right"),
    ]
    meaning = note("What LRU would miss with a smaller or a larger cache.")
    return panel(title, meaning, line_chart(title, axis, lines, as_share=True, zero=True), table(columns, curve))
