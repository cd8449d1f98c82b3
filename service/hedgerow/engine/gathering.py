"""Gathering: records with one id, each with some experts' advice, merged into one question.

A tenant with the setting ``experts`` is asked a question once all of those have spoken, or ``advice_wait`` after its
first record. Until then the join knows nothing of the id, so a label that comes meanwhile is an early label.
"""

import heapq
from typing import Any

import msgspec

from hedgerow.engine.storage.rows import NEVER
from hedgerow.engine.storage.store import StateStore
from hedgerow.engine.tenant import Tenant
from hedgerow.events.batches import Headers, Origin
from hedgerow.model.merging import Merged


class Gathered(Merged):
    """The question so far, with what the engine must know of its records."""

    id: str
    time: int
    serial: int  # orders those of one time
    origin: Origin  # that of its first record
    size: int = 0  # bytes of its records
    parts: list[int] = msgspec.field(default_factory=list)  # their digests
    target: int = 0
    headers: Headers = ()

    def add(self, question: Any, digest: int, size: int, target: int, echo: dict[str, Any]) -> bool:
        """Merge a record in, or return False if it adds nothing. If it is refused, nothing has changed."""
        self.check(question)
        if digest in self.parts and (question.advice or {}).keys() <= self.advice.keys():
            return False
        self.merge(question, echo)
        self.target = self.target or target
        self.parts.append(digest)
        self.size += size
        return True

    def echoed(self) -> dict[str, Any]:
        return {name: msgspec.Raw(value) for name, value in self.echo.items()}

    def as_json(self, tenant: str) -> bytes:
        given = {name: getattr(self, name) for name in ("advice", "features", "instance", "weight")}
        event = {"tenant": tenant, "id": self.id} | {name: value for name, value in given.items() if value is not None}
        return msgspec.json.encode(event | self.echoed())


_decode = msgspec.msgpack.Decoder(Gathered).decode


class _Open:
    """One tenant's questions that are gathering."""

    def __init__(self) -> None:
        self.serials: dict[bytes, int] = {}  # by key
        self.order: list[tuple[int, int, bytes]] = []  # a heap of (time, serial, key), with some that have ended
        self.wait = 0  # in ms; 0 until the tenant has been seen

    def first(self) -> tuple[int, int, bytes]:
        while self.serials.get(self.order[0][2]) != self.order[0][1]:
            heapq.heappop(self.order)
        return self.order[0]


class Gatherings:
    """Only their times are kept in memory. One that is completed within its first batch is never stored."""

    def __init__(self, store: StateStore) -> None:
        self._store, self._serial = store, 0
        self.open: dict[int, _Open] = {}
        self._unsaved: dict[bytes, Gathered] = {}
        self._stored: set[bytes] = set()  # those of the unsaved that have an older value in the store
        for key, value in store.scan(b"w"):
            self._enter(int.from_bytes(key[1:9]), key[9:], _decode(value))

    def count(self, code: int) -> int:
        return len(self.open[code].serials) if code in self.open else 0

    def has(self, code: int, key: bytes) -> bool:
        return code in self.open and key in self.open[code].serials

    def begin(self, id: str, time: int, origin: Origin) -> Gathered:
        return Gathered(id, time, self._serial + 1, origin)

    def get(self, code: int, key: bytes) -> Gathered:
        stored = _key(code, key)
        if stored not in self._unsaved:
            self._unsaved[stored] = _decode(self._store.need([stored])[0])
            self._stored.add(stored)
        return self._unsaved[stored]

    def keep(self, code: int, key: bytes, gathered: Gathered) -> None:
        if not self.has(code, key):
            self._enter(code, key, gathered)
            self._unsaved[_key(code, key)] = gathered

    def end(self, code: int, key: bytes) -> None:
        """Forget one that has been got or kept in this batch, if any."""
        if self.has(code, key):
            del self.open[code].serials[key], self._unsaved[_key(code, key)]
            if _key(code, key) in self._stored:
                self._store.delete(_key(code, key))
            if not self.open[code].serials:
                del self.open[code]

    def take_due(self, tenant: Tenant, until: int) -> tuple[bytes, Gathered, int] | None:
        """End the tenant's first, if its wait was over before ``until``. Returns its key, itself and its deadline."""
        if (waiting := self.open.get(tenant.code)) is None:
            return None
        waiting.wait = round(1000 * tenant.settings.advice_wait)
        time, _, key = waiting.first()
        if time + waiting.wait >= until:
            return None
        gathered = self.get(tenant.code, key)
        self.end(tenant.code, key)
        return key, gathered, max(time + waiting.wait, min(tenant["configured"], until))

    def due(self, code: int) -> int:
        """A time before which none of a tenant's waits is over."""
        return self.open[code].first()[0] + self.open[code].wait if code in self.open else NEVER

    def all_due(self, until: int) -> list[int]:
        return [code for code in self.open if self.due(code) < until]

    def time_of(self, code: int, key: bytes) -> int:
        return _decode(self._store.need([_key(code, key)])[0]).time

    def suspend(self, code: int) -> None:
        """Let none of a tenant's waits end."""
        if code in self.open:
            self.open[code].wait = NEVER

    def reconsider(self, code: int) -> None:
        """The tenant's settings have changed."""
        if code in self.open:
            self.open[code].wait = 0

    def delete(self, code: int) -> None:
        self.open.pop(code, None)
        self._unsaved = {key: it for key, it in self._unsaved.items() if not key.startswith(_key(code, b""))}
        self._store.delete_all(_key(code, b""))

    def save(self) -> None:
        for key, gathered in self._unsaved.items():
            self._store.put(key, msgspec.msgpack.encode(gathered))
        self._unsaved.clear()
        self._stored.clear()

    def _enter(self, code: int, key: bytes, gathered: Gathered) -> None:
        waiting = self.open.get(code) or self.open.setdefault(code, _Open())
        waiting.serials[key], self._serial = gathered.serial, max(self._serial, gathered.serial)
        heapq.heappush(waiting.order, (gathered.time, gathered.serial, key))


def _key(code: int, key: bytes) -> bytes:
    return b"w" + code.to_bytes(8) + key
