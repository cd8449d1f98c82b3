"""Each tenant's curves: its points, and the *marks* that say when it was reset or changed.

A *period* is a stretch in which the tenant's totals only add up. A reset, an import or a forced change begins another.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import numba
import numpy as np

from hedgerow.engine.history import points, sampling
from hedgerow.engine.history.points import Point
from hedgerow.engine.history.sampling import COUNTS, POINT, SECONDS_BITS, SUMS
from hedgerow.engine.history.values import read, tenant_prefix
from hedgerow.engine.join.operations import MOST_POINTS
from hedgerow.engine.regret import regret_record
from hedgerow.engine.storage.store import StateStore
from hedgerow.engine.tenant import Tenant
from hedgerow.events.inputs import Control
from hedgerow.jit import entry_point
from hedgerow.model.details import expert_details

MOST_MARKS, MOST_RETIRED = 50, 100
ACCESSES_PER_ROUND = 1000  # For the schedule of points, a batch counts as a round, and so do this many accesses.
PAGING_SCHEDULE = 10, 3  # as FIRST_STRIDE and PER_DOUBLING. Here a point costs as much as a thousand accesses.
_encode = msgspec.msgpack.Encoder().encode
_COUNTS, _SUMS, _COLUMNS, _WEIGHTS, _LOSSES = (  # offsets in bytes
    dict(POINT.fields or ())[name][1] for name in (COUNTS[0], SUMS[0], "columns", "weights", "losses")
)

LearnerNames = tuple[str, str, str | None]  # a regret record's ``learner``, ``task`` and ``loss_name``


class _Mark(msgspec.Struct):
    shown: dict[str, Any]  # as the API gives it
    points: int  # how many came before it
    period: int  # that of those points, like the next
    learner: LearnerNames


class _Marks(msgspec.Struct):
    marks: list[_Mark] = []
    period: int = 0
    hidden: int = 0  # The points up to this number are not shown, as the mark that explains them has been dropped.
    former_names: list[str] = []  # of experts that points refer to, and that the tenant may no longer have
    retired: dict[str, dict[str, Any]] = {}  # the last details of each expert that retired in this period


class Before(NamedTuple):
    """A tenant as it was before a control event."""

    record: dict[str, Any]
    settings: dict[str, Any]
    names: Sequence[str]
    retiring: list[dict[str, Any]]
    epoch: int


class Curves:
    """The join writes points to ``buffer`` through the kernel at ``sampler``, which is 0 if none are to be kept."""

    def __init__(self, store: StateStore, enabled: bool) -> None:
        self._store, self._enabled, self.buffer = store, enabled, np.zeros(MOST_POINTS, POINT)
        self.sampler = entry_point(sampling.take_if_due, *[numba.int64] * 4) if enabled else 0

    def collect(self, count: int, tenant_of: Callable[[int], Any]) -> None:
        """Store the first points of the buffer. Their tenants' columns must not have moved since they were taken."""
        taken, put = self.buffer[:count], self._store.put
        raw, table = taken.tobytes(), taken.view(np.int64).reshape(count, -1)
        places, counts = table[:, : _COUNTS // 8].tolist(), table[:, _COUNTS // 8 : _SUMS // 8].tolist()
        for row, (code, number, experts, sleepers) in enumerate(places):
            at = row * POINT.itemsize
            columns, weights, losses = at + _COLUMNS, at + _WEIGHTS, at + _LOSSES
            point = (  # A ``Point`` takes longer to make.
                counts[row],
                raw[at + _SUMS : columns],
                _digests(tenant_of(code).model.names, raw[columns : columns + 4 * experts]) if experts else b"",
                raw[weights : weights + 4 * experts],
                raw[losses : losses + 8 * experts],
                taken["expert_rounds"][row, :experts].tolist() if sleepers else (),
            )
            put(points.key_of(code, number), _encode(point))

    def count_accesses(self, tenant: Tenant, accesses: int, time: int) -> None:
        """A paging tenant has taken a batch. It has no questions to number, so its ``serial`` counts its rounds."""
        before = tenant["serial"]
        tenant["serial"] = rounds = before + 1 + accesses // ACCESSES_PER_ROUND
        if self._enabled and sampling.is_due(before, rounds, tenant["charted"], time, *PAGING_SCHEDULE):
            self._add(tenant, regret_record(tenant, 0, 0), time)

    def before(self, tenant: Tenant, event: Control) -> Before | None:
        if not (self._enabled and tenant.exists):
            return None
        leaving = set(event.experts or ())
        details = expert_details(tenant.model, {}) if leaving and tenant.model else []
        retiring = [it for it in details if it["name"] in leaving][:MOST_RETIRED]
        return Before(regret_record(tenant, 0, 0), tenant.settings.given(), _names(tenant), retiring, tenant["epoch"])

    def mark(self, tenant: Tenant, before: Before, event: Control, time: int) -> None:
        """Note a control event that has been carried out, unless it changed nothing."""
        settings, old = tenant.settings.given(), before.record
        changed = sorted(name for name in settings | before.settings if settings.get(name) != before.settings.get(name))
        restarted = tenant["epoch"] != before.epoch or event.action == "import"
        if event.action == "configure" and not (changed or restarted):
            return
        if old["rounds"] and (restarted or event.experts or "learner" in changed):
            self._add(tenant, old, time)
        log, learner = self._marks(tenant.code), (old["learner"], old["task"], old.get("loss_name"))
        shown = {
            "time": time,
            "what": "learner" if event.action == "configure" and "learner" in changed else event.action,
            "rounds": old["rounds"],
            "period": log.period + restarted,
            "learner": tenant.settings.learner,
            "former_learner": before.settings.get("learner", old["learner"]),
            "settings": changed,
            "experts": [it["name"] for it in before.retiring],
        }
        log.marks.append(_Mark(shown, tenant["charted"] >> SECONDS_BITS, log.period, learner))
        if len(log.marks) > MOST_MARKS:
            _drop_a_mark(log)
        retired = {it["name"]: it | {"status": "retired", "retired_time": time} for it in before.retiring}
        log.period += restarted
        log.retired = {} if restarted else dict(list((log.retired | retired).items())[-MOST_RETIRED:])
        if gone := set(before.names).difference(_names(tenant)):
            used = {digest for _, point in self._points(tenant, log) for digest in point.expert_digests()}
            names = sorted(gone.union(log.former_names))
            log.former_names = [name for name, it in zip(names, points.digests_of(names), strict=True) if it in used]
        self._store.put(_marks_key(tenant.code), _encode(log))

    def of(self, tenant: Tenant, latest: dict[str, Any]) -> dict[str, Any]:
        """The tenant's points, oldest first and ending with its ``latest`` record, and its marks."""
        log, history = self._marks(tenant.code), []
        known = [*log.former_names, *_names(tenant)]
        names = dict(zip(points.digests_of(known), known, strict=True))
        present = _Mark({}, 0, log.period, (latest["learner"], latest["task"], latest.get("loss_name")))
        for number, point in self._points(tenant, log):
            mark = next((it for it in log.marks if number <= it.points), present)
            record = {"tenant": tenant.name, **points.record_of(point, names, mark.learner)}
            if (mark.period, record["time"], record["rounds"]) != (log.period, latest["time"], latest["rounds"]):
                history.append(_in_period(record, mark.period))
        history.append(_in_period(points.charted(latest), log.period))
        return {"history": history, "marks": [mark.shown for mark in log.marks]}

    def retired(self, tenant: Tenant) -> list[dict[str, Any]]:
        """The last details of the experts that have retired and not come back, the latest first."""
        present = set(_names(tenant))
        return [it for name, it in reversed(self._marks(tenant.code).retired.items()) if name not in present]

    def _add(self, tenant: Tenant, record: dict[str, Any], time: int) -> None:
        tenant["charted"] = charted = sampling.with_point(tenant["charted"], time)
        point = points.point_of(record | {"time": time}, tenant["labels"], tenant["delays"])
        self._store.put(points.key_of(tenant.code, charted >> SECONDS_BITS), _encode(point))

    def _points(self, tenant: Tenant, log: _Marks) -> list[tuple[int, Point]]:
        numbers = [number for number in points.kept_numbers(tenant["charted"] >> SECONDS_BITS) if number > log.hidden]
        stored = ((number, read(self._store, points.key_of(tenant.code, number))) for number in numbers)
        return [(number, points.decode_point(value)) for number, value in stored if value]

    def _marks(self, code: int) -> _Marks:
        stored = read(self._store, _marks_key(code))
        return msgspec.msgpack.decode(stored, type=_Marks) if stored else _Marks()


def _drop_a_mark(log: _Marks) -> None:
    """The oldest that no point needs, as the next mark tells the same of its points. Or else the oldest of all."""
    for place, (mark, following) in enumerate(zip(log.marks, log.marks[1:], strict=False)):
        if (mark.period, mark.learner) == (following.period, following.learner):
            del log.marks[place]
            return
    log.hidden = log.marks.pop(0).points


def _in_period(record: dict[str, Any], period: int) -> dict[str, Any]:
    return record | {"period": period} if period else record


def _marks_key(code: int) -> bytes:
    return tenant_prefix(code) + b"m"


def _names(tenant: Tenant) -> Sequence[str]:
    if tenant.feed:
        return tuple(tenant.feed.report()["weights"])
    return tenant.model.names if tenant.model and not tenant.model.by_features else ()


@lru_cache(maxsize=256)
def _digests(names: tuple[str, ...], columns: bytes) -> bytes:
    return b"".join(points.digests_of(names[column] for column in np.frombuffer(columns, np.int32).tolist()))
