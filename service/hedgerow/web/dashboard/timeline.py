"""The axis that the charts of a tenant's history share: clock time, or the labels learned with clock time beneath."""

from collections.abc import Sequence
from itertools import groupby, pairwise

from hedgerow.display.numbers import number
from hedgerow.web.dashboard.charts import Axis, Tick, multiples, round_step
from hedgerow.web.dashboard.parts import Content, Record, choices, group, link, note, sentence
from hedgerow.web.dashboard.subject import Subject

SPANS = {"5m": ("5 min", 300), "1h": ("hour", 3600), "24h": ("24 h", 86_400), "7d": ("7 days", 604_800)}
MARKS = {"reset": "reset", "learner": "new learner", "configure": "settings", "import": "import", "retire": "retired"}
LEAST_POINTS = 5  # in a span, for it to be offered
LEAST_SECONDS = 5  # that a history must cover, to be drawn by the clock unasked


class Timeline:
    """The points that the address asks for, through ``span``, placed as it asks through ``axis``."""

    def __init__(self, subject: Subject) -> None:
        self._subject, place = subject, subject.place
        self._spans = {key: start for key in SPANS if (start := self._start_of(key))}
        self.start = self._spans.get(place.get("span", ""), 0)  # among the subject's points
        self.points = points = subject.points[self.start :]
        self._has_time = len(points) > 1 and points[-1]["time"] > points[0]["time"]
        wanted = place.get("axis") or ("time" if _is_spread_in_time(points) else "rounds")
        self._by_time = wanted == "time" and self._has_time
        self.is_drawable = len({(point["period"], point["rounds"]) for point in points}) > 1
        self.axis = self._axis() if self.is_drawable else Axis("", [], [], [])

    def controls(self) -> Content:
        place, unit = self._subject.place, self._subject.measure.unit[1]
        if not (self.is_drawable or self.start):
            return note(f"There is no history to chart yet. It grows with the {unit}.")
        spans = [
            link(place, f"Last {SPANS[key][0]}", current=it == self.start, span=key) for key, it in self._spans.items()
        ]
        axes = [
            link(place, "By clock time", current=self._by_time, axis="time"),
            link(place, f"By {unit}", current=not self._by_time, axis="rounds"),
        ]
        return group(
            "row controls",
            spans and choices("Span of the charts", spans, link(place, "All", current=not self.start, span=None)),
            self.is_drawable and self._has_time and choices("Axis of the charts", axes),
        )

    def _start_of(self, span: str) -> int:
        """0 if the span is not worth offering: it has all of the points, or too few."""
        points = self._subject.points
        recent = sum(points[-1]["time"] - point["time"] <= 1000 * SPANS[span][1] for point in points)
        return len(points) - recent if recent >= LEAST_POINTS else 0

    def _axis(self) -> Axis:
        points, measure = self.points, self._subject.measure
        times = [point["time"] for point in points]
        if self._by_time:
            places, ticks = [(time - min(times)) / (max(times) - min(times)) for time in times], None
        else:
            places, ticks = _by_rounds(points)
        marks = [
            (at, MARKS[it["what"]]) for it in self._subject.marks if (at := self._place_of(it, places)) is not None
        ]
        return Axis(
            title="" if self._by_time else f"{sentence(measure.unit[1])} learned from, and clock time",
            places=[round(place, 4) for place in places],
            captions=[f"after {measure.rounds(point['rounds'])}" for point in points],
            ticks=ticks,
            times=times,
            breaks=[at + 1 for at, (a, b) in enumerate(pairwise(points)) if a["period"] != b["period"]],
            marks=marks,
        )

    def _place_of(self, mark: Record, places: Sequence[float]) -> float | None:
        """Between the points on either side of it. None if it is older than the first."""
        # Times can be equal, so the order is that of periods and rounds. A period's first mark is what began it.
        begins = mark["period"] and mark is next(it for it in self._subject.marks if it["period"] == mark["period"])
        position = mark["period"], 0 if begins else mark["rounds"]
        for at, (before, after) in enumerate(pairwise(self.points)):
            if before["time"] <= mark["time"] <= after["time"] and position <= (after["period"], after["rounds"]):
                field = "time" if self._by_time else "rounds"
                gap = after[field] - before[field] if self._by_time or before["period"] == after["period"] else 0
                part = min(max((mark[field] - before[field]) / gap, 0), 1) if gap > 0 else 0.5
                return places[at] + part * (places[at + 1] - places[at])
        return None


def _is_spread_in_time(points: Sequence[Record]) -> bool:
    """Events that came in a few bursts would shrink to a few upright lines on an axis of time."""
    times = [point["time"] for point in points]
    span = max(times, default=0) - min(times, default=0)
    return span >= 1000 * LEAST_SECONDS and max(b - a for a, b in pairwise(times)) <= span / 3


def _by_rounds(points: Sequence[Record]) -> tuple[list[float], list[Tick]]:
    """Each period counts its own rounds. They lie side by side, with a gap between."""
    periods = [[point["rounds"] for point in run] for _, run in groupby(points, lambda point: point["period"])]
    total = max(sum(rounds[-1] - rounds[0] for rounds in periods), 1)
    gap = total / 25
    width = total + gap * (len(periods) - 1)
    step, left, places, ticks = max(round_step(width, 6), 1), 0.0, [], []
    for rounds in periods:
        places += [(left + it - rounds[0]) / width for it in rounds]
        ticks += [((left + it - rounds[0]) / width, number(it, 5)) for it in multiples(step, rounds[0], rounds[-1])]
        left += rounds[-1] - rounds[0] + gap
    return places, ticks
