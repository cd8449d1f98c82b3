"""All that is known of the tenant that a screen is about."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from hedgerow.display.comparisons import Comparison, against_best, against_experts, trusted
from hedgerow.display.measures import TASKS, Measure, measure_of
from hedgerow.display.names import REST, colours, shortened
from hedgerow.web.dashboard.parts import Element, Place, Record, keyed, name

NAME_WIDTH = 48  # characters of a name, where there is room for it to wrap
SHORT_TASKS = TASKS | {"paging": "advises a cache"}


def task_of(record: Record) -> str:
    if "clusters" in record:
        return "groups points"
    is_binary = record["task"] == "number" and record.get("loss_name") == "zero-one"
    return "predicts 0 or 1" if is_binary else SHORT_TASKS[record["task"]]


def last_event(record: Record) -> int | None:
    """A record's ``time`` will not do, as it also moves when a question expires."""
    if record["task"] == "paging":
        return record["time"] if record["rounds"] else None
    return max(record["last_question_time"] or 0, record["last_label_time"] or 0) or None


class Lead(NamedTuple):
    """How long the present leader has led, as far as the history's points can tell."""

    first: Record  # the first point at which it led
    earlier: Record | None  # the point before that, unless it already led at the oldest
    former: str | None  # who led there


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

    @cached_property
    def comparisons(self) -> dict[str, Comparison]:
        return against_experts(self.record)

    @cached_property
    def best(self) -> Comparison | None:
        return against_best(self.record)

    @cached_property
    def leader(self) -> tuple[str, float] | None:
        return trusted(self.record)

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

    @property
    def began(self) -> int:
        """When its totals last began again, as at a reset. 0 if they never have."""
        period = self.points[-1]["period"]
        return next((mark["time"] for mark in self.marks if period and mark["period"] == period), 0)

    def is_comparable(self, point: Record) -> bool:
        """Whether a point is in the loss that the tenant has now."""
        return all(point.get(field) == self.record.get(field) for field in ("task", "loss_name"))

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
        return shortened({*self.record["weights"], *self.colours, *listed}, NAME_WIDTH)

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
        if start == len(period):
            return None
        return Lead(period[start], period[start - 1], leaders[start - 1]) if start else Lead(period[0], None, None)
