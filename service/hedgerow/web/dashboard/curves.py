"""The panels that chart a tenant's history: its weights, its loss beside its experts', and its regret."""

from hedgerow.display.measures import total_weight
from hedgerow.display.names import REST
from hedgerow.web.dashboard.charts import Line, line_chart, share_chart
from hedgerow.web.dashboard.parts import Element, Record, empty, note, panel, sentence
from hedgerow.web.dashboard.subject import Subject
from hedgerow.web.dashboard.timeline import Timeline

LEAST_WINDOW, WINDOWS = 20, 10  # A running mean is over so many rounds at least, or over this part of the chart.
BOUND_REACH = 4  # A bound is drawn if it is within so many times the regret's range.


def weights_panel(subject: Subject, timeline: Timeline, title: str, meaning: str) -> Element:
    weights = [point["weights"] for point in timeline.points]
    bands = [
        Line(subject.name(expert), colour, [it.get(expert) for it in weights])
        for expert, colour in subject.colours.items()
        if any(it.get(expert) for it in weights)
    ]
    rest = [max(1 - sum(it.get(expert) or 0 for expert in subject.colours), 0) if it else None for it in weights]
    if any(share and share > 0.001 for share in rest):
        bands.append(Line("others", REST, rest))
    return panel(title, note(meaning), share_chart(title, timeline.axis, bands))


def loss_panel(subject: Subject, timeline: Timeline) -> Element:
    measure, points, title = subject.measure, timeline.points, "How well is it doing?"
    present = [point["rounds"] for point in points if point["period"] == points[-1]["period"]]
    window = max(LEAST_WINDOW, int(float(f"{(present[-1] - present[0]) / WINDOWS:.1g}")))
    windows = [_window(subject, end, window) for end in range(timeline.start, len(subject.points))]

    def line(expert: str | None) -> list[float | None]:
        means = (it and _mean_loss(*it, expert) for it in windows)
        return [None if mean is None else measure.value(mean) for mean in means]

    # A router sees only the chosen arm's loss, so its estimates for the others are too rough over a short window.
    rivals = {} if subject.is_router and subject.record.get("estimated") else subject.colours
    lines = [Line(subject.name(expert), colour, line(expert)) for expert, colour in rivals.items()]
    lines = [it for it in (*lines, Line("Hedgerow", "own", line(None))) if any(v is not None for v in it.values)]
    if not lines:
        return panel(title, empty("Its history is still too short for this chart."))
    meaning = note(
        f"{sentence(measure.title)} over a running window of at least {measure.rounds(window)}. ",
        "Lower is better." if measure.top is None else "Higher is better.",
        rivals and subject.record.get("expert_rounds") and " A line has a gap where its expert missed some.",
    )
    return panel(title, meaning, line_chart(title, timeline.axis, lines, as_share=measure.as_share))


def _window(subject: Subject, end: int, rounds: int) -> tuple[Record, Record] | None:
    """The latest point that is so many rounds before that at ``end``, and that one. Both are in the present loss."""
    points = subject.points
    if not subject.is_comparable(last := points[end]):
        return None
    before = (points[at] for at in reversed(range(end)) if points[at]["period"] == last["period"])
    return next(((point, last) for point in before if last["rounds"] - point["rounds"] >= rounds), None)


def _mean_loss(first: Record, last: Record, expert: str | None) -> float | None:
    """Between two points: Hedgerow's, or that of an expert that missed none of those rounds."""
    weight = total_weight(last) - total_weight(first)
    if weight <= 0:
        return None
    if expert is None:
        return (last["loss"] - first["loss"]) / weight
    losses = [point["expert_losses"].get(expert) for point in (first, last)]
    scored = [point.get("expert_rounds", {}).get(expert, point["rounds"]) for point in (first, last)]
    if None in losses or scored[1] - scored[0] != last["rounds"] - first["rounds"]:
        return None
    return (losses[1] - losses[0]) / weight


def regret_panel(subject: Subject, timeline: Timeline) -> Element:
    record, title = subject.record, f"Is it keeping up with the best {subject.expert}?"
    regrets, bounds = (
        [point[field] if subject.is_comparable(point) else None for point in timeline.points]
        for field in ("regret", "bound")
    )
    known, ceilings = ([it for it in values if it is not None] for values in (regrets, bounds))
    reach = max([0, *known]) - min([0, *known])
    fits = max(ceilings, default=0) <= BOUND_REACH * reach
    ceiling = "ceiling on average" if record.get("estimated") else "proven ceiling"
    lines = [Line("Regret", "own", regrets)]
    if ceilings:
        lines.append(Line(f"Its {ceiling}" + ("" if fits else ", above the chart"), "bound dashed", bounds, fits))
    meaning = note(
        f"Regret is Hedgerow’s total loss minus the best {subject.expert}’s, on that {subject.expert}’s labels. ",
        "Below 0, it is ahead of them all.",
        record["bound"] is None and " No ceiling is proven here.",
    )
    return panel(title, meaning, line_chart(title, timeline.axis, lines, zero=True))
