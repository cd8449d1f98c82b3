"""The latest rejections under each name, and how many there have been for each reason.

Each name has a ring of keys for its own, so one tenant's flood hides nobody else's. A *stray* is a name that events
gave and no tenant has. Anyone can invent those, so all the strays of a partition share a budget.
"""

from collections import OrderedDict, deque
from collections.abc import Callable
from itertools import islice
from typing import Any

import msgspec

from hedgerow.engine.history.values import read, read_all, tenant_prefix
from hedgerow.engine.storage.store import TENANT_PREFIX, StateStore
from hedgerow.learners.draws import tenant_code

PER_NAME = 100
OF_STRAYS = 5000
ORIGINAL_BYTES = 768


class _Summary(msgspec.Struct, array_like=True, gc=False):
    count: int = 0
    time: int = 0
    is_stray: bool = False  # when it was last written
    reasons: dict[str, tuple[int, int, str]] = {}  # how many, and the time and the detail of the last


_decode_summary = msgspec.msgpack.Decoder(_Summary).decode


class _Directory:
    """The names in the order of their last rejections, and the order in which strays are forgotten."""

    def __init__(self) -> None:
        self.names: dict[str, None] = {}
        self._once, self._often = OrderedDict[str, int](), OrderedDict[str, int]()  # by stray: how many it keeps
        self._kept = 0

    def see(self, name: str, summary: _Summary) -> None:
        self.forget(name)
        self.names[name] = None
        if summary.is_stray:
            (self._once if summary.count == 1 else self._often)[name] = kept = min(summary.count, PER_NAME)
            self._kept += kept

    def forget(self, name: str) -> None:
        self.names.pop(name, None)
        self._kept -= self._once.pop(name, 0) + self._often.pop(name, 0)

    def surplus(self) -> str | None:
        """The stray to forget next. Names that came only once cannot push out one that keeps coming."""
        if self._kept <= OF_STRAYS:
            return None
        return next(iter(self._once if 2 * len(self._once) > OF_STRAYS else self._often))


class Rejections:
    """Inputs that named no tenant are under the name ""."""

    def __init__(self, store: StateStore, enabled: bool) -> None:
        self._store, self._enabled = store, enabled
        self._fresh: dict[str, tuple[_Summary, deque[tuple[dict[str, Any], bytes | None]]]] = {}  # in this batch
        self._touched: list[str] = []  # the names whose summaries this batch has written or deleted
        self._directory: _Directory | None = None  # It is read when it is first needed.

    def add(self, record: dict[str, Any], original: bytes | None) -> None:
        """``record`` is a rejection without its ``original`` and ``truncated``."""
        if not self._enabled:
            return
        name, reason, time = record["tenant"] or "", record["reason"], record["time"]
        summary, latest = self._fresh.get(name) or self._fresh.setdefault(
            name, (self._summary(name), deque(maxlen=PER_NAME))
        )
        summary.count, summary.time = summary.count + 1, time
        summary.reasons[reason] = summary.reasons.get(reason, (0,))[0] + 1, time, record["detail"]
        latest.append((dict(record), original))

    def save(self) -> None:
        """Call it after the batch's tenants have been saved."""
        for name, (summary, latest) in self._fresh.items():
            for number, (record, value) in enumerate(latest, summary.count - len(latest)):
                record |= {
                    "original": value and value[:ORIGINAL_BYTES],
                    "truncated": len(value or b"") > ORIGINAL_BYTES,
                }
                self._store.put(_entry_key(name, number), msgspec.msgpack.encode(record))
            self._write(name, summary)
        while self._directory and (stray := self._directory.surplus()) is not None:
            if self._is_stray(stray):
                self.forget(stray)
            else:
                self._write(stray, self._summary(stray))
        self._fresh, self._touched = {}, []

    def forget(self, name: str) -> None:
        self._fresh.pop(name, None)
        self._touched.append(name)
        if self._store.has(_summary_key(name)):
            for number in range(min(self._summary(name).count, PER_NAME) or PER_NAME):  # All, if the count is damaged.
                self._store.delete(_entry_key(name, number))
            self._store.delete(_summary_key(name))
        if self._directory:
            self._directory.forget(name)

    def names(self, most: int, wanted: Callable[[str], bool]) -> list[str]:
        """Those with the latest rejections."""
        return list(islice(filter(wanted, reversed(self._listed().names)), most))

    def of(self, names: list[str], most: int) -> dict[str, list[tuple[int, dict[str, Any]]]]:
        """Their ``rejections`` and ``reasons``. Each comes with its *age*: how many of its name's are later.

        The names take turns, so every name's newest is chosen before any name's second.
        """
        summaries = {name: self._summary(name) for name in names}
        places = (
            (age, _entry_key(name, summary.count - 1 - age))
            for age in range(PER_NAME)
            for name, summary in summaries.items()
            if age < summary.count
        )
        stored = ((age, read(self._store, key)) for age, key in islice(places, most))
        reasons = []
        for name, summary in summaries.items():
            whose = {"tenant": name or None, "exists": bool(name) and not self._is_stray(name)}
            newest_first = sorted(summary.reasons.items(), key=lambda pair: -pair[1][1])
            for age, (reason, (count, time, detail)) in enumerate(newest_first):
                reasons.append((age, whose | {"reason": reason, "count": count, "time": time, "detail": detail}))
        found = [(age, msgspec.to_builtins(msgspec.msgpack.decode(value))) for age, value in stored if value]
        return {"rejections": found, "reasons": reasons}

    def _write(self, name: str, summary: _Summary) -> None:
        summary.is_stray = self._is_stray(name)
        if summary.is_stray or self._directory:
            self._listed().see(name, summary)
        self._store.put(_summary_key(name), msgspec.msgpack.encode(summary))
        self._touched.append(name)

    def _is_stray(self, name: str) -> bool:
        return bool(name) and not self._store.has(TENANT_PREFIX + name.encode())

    def _summary(self, name: str) -> _Summary:
        stored = read(self._store, _summary_key(name))
        return _decode_summary(stored) if stored else _Summary()

    def _listed(self) -> _Directory:
        if self._directory is None:
            self._directory = _Directory()
            summaries = {key[1:].decode(): _decode_summary(value) for key, value in read_all(self._store, b"j")}
            summaries |= {name: self._summary(name) for name in self._touched}
            for name in sorted(summaries, key=lambda name: summaries[name].time):
                if summaries[name].count:
                    self._directory.see(name, summaries[name])
        return self._directory


def _summary_key(name: str) -> bytes:
    return b"j" + name.encode()


def _entry_key(name: str, number: int) -> bytes:
    return b"%br%c" % (tenant_prefix(tenant_code(name)), number % PER_NAME)
