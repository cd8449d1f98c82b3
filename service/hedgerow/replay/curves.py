"""Regret records taken along the way, for charts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hedgerow.events.inputs import Kind
from hedgerow.replay.batches import Batch
from hedgerow.replay.trial import Trial

POINTS = 150  # A long curve has from one to two times as many.
CHARTED = 4  # tenants, unless the user names them


@dataclass
class Curve:
    """A point after every ``stride`` labels. When there are too many, the stride doubles."""

    stride: int
    labels: int = 0
    points: list[tuple[int, list[dict[str, Any]]]] = field(default_factory=list)  # the labels, and a record by trial


class Curves:
    def __init__(self, trials: Sequence[Trial], tenants: Sequence[str]) -> None:
        self._trials, self._named = trials, set(tenants)
        self.by_tenant: dict[str, Curve] = {}

    def cut(self, batch: Batch) -> Iterator[Batch]:
        """The batch in parts, each of which must have been run before the next is asked for."""
        labels = np.flatnonzero(batch.kinds == Kind.LABEL)
        tenants = np.array(batch.tenants, object)[labels]
        for tenant in filter(None, dict.fromkeys(tenants.tolist())):
            wanted = tenant in self._named if self._named else len(self.by_tenant) < CHARTED
            if wanted and tenant not in self.by_tenant:
                self.by_tenant[tenant] = Curve(1)
        stops = []
        for tenant, curve in self.by_tenant.items():
            own = labels[tenants == tenant]
            counts = np.arange(1, len(own) + 1) + curve.labels
            curve.labels += len(own)
            while curve.labels > 2 * POINTS * curve.stride:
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
            if curve.labels % curve.stride or any(trial.longest_wait for trial in self._trials):
                self._mark(tenant, curve.labels)

    def _mark(self, tenant: str, labels: int) -> None:
        records = [record for trial in self._trials if (record := trial.engine.record(tenant))]
        if len(records) == len(self._trials):
            self.by_tenant[tenant].points.append((labels, records))
