"""Weights, regrets and bounds taken along the way, for charts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hedgerow.replay.batches import Batch
from hedgerow.replay.trial import Trial

POINTS = 100  # A long curve has from one to two times as many.
CHARTED = 4  # tenants, unless the user names them
WORTH_A_CHART = 60  # events. A tenant that has so many takes the place of one that has not.


class Point(NamedTuple):
    labels: int  # learned from the file so far
    time: int  # the latest that any of those is about
    weights: dict[str, float]
    regret: float | None
    bound: float | None


@dataclass
class Curve:
    """A point after every ``stride`` events. When there are too many, the stride doubles."""

    events: int
    stride: int = 1
    points: list[tuple[int, list[Point | None]]] = field(default_factory=list)  # the events, and a point by trial


class Curves:
    def __init__(self, trials: Sequence[Trial], tenants: Sequence[str]) -> None:
        self._trials, self._chooses, self._events = trials, not tenants, Counter[str]()
        self.by_tenant = {tenant: Curve(0) for tenant in tenants}

    def cut(self, batch: Batch) -> Iterator[Batch]:
        """The batch in parts, each of which must have been run before the next is asked for."""
        if self._chooses:
            self._choose(Counter(filter(None, batch.tenants)))
        tenants, stops = np.array(batch.tenants, object), []
        for tenant in self.by_tenant.keys() & set(batch.tenants):
            curve, own = self.by_tenant[tenant], np.flatnonzero(tenants == tenant)
            counts = np.arange(1, len(own) + 1) + curve.events
            curve.events += len(own)
            while curve.events > 2 * POINTS * curve.stride:
                curve.stride *= 2
            curve.points = [point for point in curve.points if point[0] % curve.stride == 0]
            due = counts % curve.stride == 0
            stops += [
                (at + 1, tenant, count) for at, count in zip(own[due].tolist(), counts[due].tolist(), strict=True)
            ]
        start = 0
        for stop, tenant, count in sorted(stops):
            yield batch.cut(start, stop)
            self._mark(tenant, count)
            start = stop
        if start < len(batch.kinds):
            yield batch.cut(start, len(batch.kinds))

    def finish(self) -> None:
        for tenant, curve in self.by_tenant.items():
            self._mark(tenant, curve.events)

    def _choose(self, coming: Counter[str]) -> None:
        self._events.update(coming)
        for tenant in coming:
            if tenant in self.by_tenant:
                continue
            if len(self.by_tenant) == CHARTED and self._events[tenant] >= WORTH_A_CHART:
                smallest = min(self.by_tenant, key=self._events.__getitem__)
                if self._events[smallest] < WORTH_A_CHART:
                    del self.by_tenant[smallest]
            if len(self.by_tenant) < CHARTED:
                self.by_tenant[tenant] = Curve(self._events[tenant] - coming[tenant])
        self._chooses = sum(self._events[tenant] >= WORTH_A_CHART for tenant in self.by_tenant) < CHARTED

    def _mark(self, tenant: str, events: int) -> None:
        self.by_tenant[tenant].points.append((events, [_point(trial, tenant) for trial in self._trials]))


def _point(trial: Trial, tenant: str) -> Point | None:
    stretches = trial.scores.by_tenant.get(tenant)
    if not stretches or not (record := trial.engine.record(tenant)):
        return None
    last = stretches[-1]
    time = int(last.periods.times[-1, 1]) if len(last.periods.times) else 0
    return Point(last.before + last.periods.traced, time, record["weights"], record["regret"], record["bound"])
