"""Prometheus metrics. Every figure comes from a committed batch, so an aborted transaction moves none of them."""

import time
from collections.abc import Iterator, Sequence
from typing import get_args

import msgspec
import numpy as np
from aiohttp import web
from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.utils import floatToGoString

from hedgerow.events.batches import Result, Status
from hedgerow.events.outputs import HealthCode, Reason
from hedgerow.runtime.backend import Backend

LATENCY_BUCKETS = np.array([1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1e3, 2.5e3, 10e3, 60e3, 600e3, np.inf])  # ms
NEAR_BOUND, SETTLED_ROUNDS = 0.9, 100  # As in the alert HedgerowRegretNearBound.
IDLE_SECONDS = 3600
MOST_UNCOUNTED = 256  # Small batches' latencies are counted together, as each call of NumPy costs as much as an event.


class _Finding(msgspec.Struct, gc=False):
    code: str


class Standing(msgspec.Struct, gc=False):
    """The part of a regret record that becomes series."""

    questions: int = 0
    rounds: int = 0
    pending: int = 0
    expired: int = 0
    loss: float | None = None
    regret: float | None = None
    bound: float | None = None
    delay_cost: float | None = None
    label_delay: float | None = None
    health: tuple[_Finding, ...] = ()

    def urgency(self) -> int:
        """Above 0 if an alert is to name this tenant. Findings that stop it learning outrank the others."""
        codes = [finding.code for finding in self.health] if self.health else ()
        near_bound = self.rounds >= SETTLED_ROUNDS and (self.regret or 0) > NEAR_BOUND * (self.bound or 0) > 0
        return 3 if "quarantined" in codes else 2 if near_bound or "labels_stalled" in codes else int(bool(codes))


_decode = msgspec.json.Decoder(Standing).decode
_TENANT_SERIES = {
    "questions": ("questions_total", "Questions answered."),
    "rounds": ("rounds_total", "Labels learned from, since the last reset."),
    "expired": ("expired_total", "Questions that got no label in time."),
    "pending": ("pending", "Questions that wait for their label."),
    "loss": ("loss", "The total loss of the published predictions."),
    "regret": ("regret", "That loss minus the best expert's."),
    "bound": ("bound", "The most that the regret can be."),
    "delay_cost": ("delay_cost", "The part of the loss that is due to late labels."),
    "label_delay": ("label_delay_seconds", "The mean time from a question to its label."),
}


class TenantSeries:
    """The latest standing of at most ``most`` tenants.

    A tenant keeps its place, so that its series have no gaps. When all are taken, a newcomer replaces the one that has
    been idle longest, if that is over an hour. A newcomer that is unhealthy or near its bound replaces any that is less
    urgent, so that the alerts see it.
    """

    def __init__(self, most: int) -> None:
        self.most = most
        self.left_out = 0
        self._kept: dict[bytes, tuple[Standing, int, float]] = {}  # with urgency and time of change, oldest first

    def see(self, tenant: bytes, record: bytes | None, now: float) -> None:
        self._kept.pop(tenant, None)
        if record is None or not self.most:
            return
        standing = _decode(record)
        urgency = standing.urgency()
        if len(self._kept) < self.most or self._make_room(urgency, now):
            self._kept[tenant] = standing, urgency, now
        else:
            self.left_out += 1

    def _make_room(self, urgency: int, now: float) -> bool:
        for tenant, (_, theirs, changed) in self._kept.items():
            if now - changed > IDLE_SECONDS or theirs < urgency:
                del self._kept[tenant]
                return True
            if not urgency:
                break
        return False

    def clear(self) -> None:
        self._kept.clear()

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("hedgerow_series_tenants", "Tenants that have series of their own.", len(self._kept))
        yield CounterMetricFamily(
            "hedgerow_series_left_out", "Regret records of tenants past the cap on series.", self.left_out
        )
        for field, (name, meaning) in _TENANT_SERIES.items():
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            family = kind(f"hedgerow_tenant_{name}", meaning, labels=["tenant"])
            for tenant, (standing, *_) in self._kept.items():
                if (value := getattr(standing, field)) is not None:
                    family.add_metric([tenant.decode()], value)
            yield family
        health = GaugeMetricFamily(
            "hedgerow_tenant_health", "1 while the tenant's health list has this code.", labels=["tenant", "code"]
        )
        for tenant, (standing, *_) in self._kept.items():
            for code in get_args(HealthCode):
                health.add_metric([tenant.decode(), code], any(found.code == code for found in standing.health))
        yield health


class Metrics:
    """Observes a backend, and answers scrapes."""

    def __init__(self, backend: Backend, most_tenants: int = 100) -> None:
        self._backend = backend
        self._tenants = TenantSeries(most_tenants)
        self._latencies, self._latency_sum = np.zeros(len(LATENCY_BUCKETS), np.int64), 0.0
        self._uncounted: list[tuple[Sequence[int], float]] = []  # the inputs' times and the commit's, for each batch
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)
        backend.observers.append(self)

    def committed(self, result: Result, times: Sequence[int], now: float) -> None:
        self._uncounted.append((times, now))
        if len(self._uncounted) + len(times) > MOST_UNCOUNTED:
            self._count_latencies()
        seen = time.monotonic()
        for tenant, record in result.regret:
            self._tenants.see(tenant, record, seen)

    def _count_latencies(self) -> None:
        if self._uncounted:
            times, nows = zip(*self._uncounted, strict=True)
            ages = np.maximum(np.repeat(nows, list(map(len, times))) - np.concatenate(times), 0)
            self._latencies += np.bincount(LATENCY_BUCKETS.searchsorted(ages), minlength=len(LATENCY_BUCKETS))
            self._latency_sum += ages.sum()
            self._uncounted.clear()

    def released(self) -> None:
        """The tenants that stay get their series back with their next change."""
        self._tenants.clear()

    def text(self) -> bytes:
        return generate_latest(self._registry)

    async def handle(self, _: web.Request) -> web.Response:
        return web.Response(body=self.text(), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    def collect(self) -> Iterator[Metric]:
        stats = self._backend.stats
        yield GaugeMetricFamily("hedgerow_ready", "1 if this process takes events.", self._backend.ready)

        # Each known label is there from the start, at 0, so that Prometheus sees its first increase.
        events = CounterMetricFamily("hedgerow_events", "Inputs, by what became of them.", labels=["status"])
        for status in get_args(Status):
            events.add_metric([status], stats.reasons.total() if status == "rejected" else stats.statuses[status])
        yield events
        rejections = CounterMetricFamily("hedgerow_rejections", "Refused inputs, by reason.", labels=["reason"])
        for reason in sorted({*get_args(Reason), *stats.reasons}):
            rejections.add_metric([reason], stats.reasons[reason])
        yield rejections
        yield CounterMetricFamily(
            "hedgerow_forwarded", "Inputs passed on to their tenant's partition.", stats.forwarded
        )
        yield CounterMetricFamily("hedgerow_commits", "Batches committed.", stats.commits)

        self._count_latencies()
        edges = (floatToGoString(edge / 1000) for edge in LATENCY_BUCKETS.tolist())
        yield HistogramMetricFamily(
            "hedgerow_latency_seconds",
            "From an input's arrival at the broker or the server to the commit of its result.",
            list(zip(edges, self._latencies.cumsum().tolist(), strict=True)),
            self._latency_sum / 1000,
        )

        for name, meaning, values in (
            ("tenants", "Tenants held.", stats.tenants),
            ("pending", "Questions that wait for their label.", stats.pending),
            ("lag_records", "Inputs that are written but not yet committed.", stats.lag),
            ("restore_records", "Changelog records still to read.", dict.fromkeys(stats.tenants, 0) | stats.restoring),
        ):
            family = GaugeMetricFamily(f"hedgerow_{name}", meaning, labels=["partition"])
            for partition, value in sorted(values.items()):
                family.add_metric([str(partition)], value)
            yield family

        yield from self._tenants.collect()
