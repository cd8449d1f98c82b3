"""All that is known of the tenant that a screen is about."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from hedgerow.display.comparisons import trusted
from hedgerow.display.measures import Measure, measure_of
from hedgerow.display.names import REST, colours, shortened
from hedgerow.web.dashboard.parts import Element, Place, Record, keyed, name


class Lead(NamedTuple):
    """How long the present leader has led, as far as the history's points can tell."""

    first: Record  # the first point at which it led
    before: str | None  # who led at the point before
    is_seen: bool  # False if it already led at the oldest point


@dataclass
class Subject:
    """Each part is as the API gives it."""

    record: Record
    settings: Record
    details: Record
    points: Sequence[Record]  # oldest first
    marks: Sequence[Record]
    place: Place

    @cached_property
    def measure(self) -> Measure:
        return measure_of(self.record)

    @property
    def has_experts(self) -> bool:
        """A learner that works on features has none."""
        return bool(self.record["weights"]) and self.record["regret"] is not None

    @property
    def has_learned(self) -> bool:
        return self.record.get("total_weight", self.record["rounds"]) > 0

    @property
    def is_router(self) -> bool:
        return self.record["task"] == "choice"

    @property
    def expert(self) -> str:
        """What its task calls an expert."""
        return {"choice": "arm", "paging": "policy"}.get(self.record["task"], "expert")

    @cached_property
    def colours(self) -> dict[str, str]:
        """One colour for each of the experts that were most trusted, which every chart and table keeps to."""
        peaks: dict[str, float] = {}
        for point in self.points:
            for expert, weight in point["weights"].items():
                peaks[expert] = max(peaks.get(expert, 0), weight or 0)
        now = self.record["weights"]
        return colours({expert: peak + 2 * (now.get(expert) or 0) for expert, peak in peaks.items()})

    @cached_property
    def _short(self) -> dict[str, str]:
        listed = (expert["name"] for expert in self.details["experts"])
        return shortened({*self.record["weights"], *self.colours, *listed})

    def name(self, expert: str) -> Element:
        return name(expert, self._short)

    def keyed(self, expert: str) -> Element:
        return keyed(self.colours.get(expert, REST), self.name(expert))

    def lead_of(self, leader: str) -> Lead | None:
        """None if the history does not end with that leader."""
        period = [point for point in self.points if point["period"] == self.points[-1]["period"]]
        leaders = [point.get("policy") or (trusted(point) or (None,))[0] for point in period]
        start = len(period)
        while start and leaders[start - 1] == leader:
            start -= 1
        return Lead(period[start], leaders[start - 1] if start else None, start > 0) if start < len(period) else None
