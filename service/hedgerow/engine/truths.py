"""What is known of each *target*, which is a series at a target time: the questions about it, and its truth.

A *truth* is a label that names a target in place of an id. The join knows only ids, so ``engine.spreading`` hands it a
copy of the truth for each question that is listed here. A question is listed once the join has answered it.

A target is forgotten ``lifetime`` after the latest of its own time, its questions and its truth. A truth that has met
no question by then is an orphan.
"""

import heapq
from collections.abc import Iterator
from math import inf

import msgspec

from hedgerow.engine.storage.rows import NEVER
from hedgerow.engine.storage.store import StateStore
from hedgerow.engine.storage.tenants import Tenants
from hedgerow.engine.tenant import Tenant
from hedgerow.events.batches import Origin
from hedgerow.learners.draws import question_key

INLINE = 16


class Truth(msgspec.Struct):
    value: bytes  # the event, as JSON
    time: int
    origin: Origin
    met: bool = False  # whether it has met a question


class Asked(msgspec.Struct, array_like=True, gc=False):
    id: str
    time: int  # An id may be used again later, for another target.


class Target(msgspec.Struct, omit_defaults=True):
    latest: int
    asked: list[Asked] = []  # its first INLINE questions
    further: int = 0  # Each is stored under its own number, so that one more costs the same however many there are.
    truth: Truth | None = None

    @property
    def waits(self) -> bool:
        return self.truth is not None and not self.truth.met


_decode, _decode_asked = msgspec.msgpack.Decoder(Target).decode, msgspec.msgpack.Decoder(Asked).decode


def target_key(code: int, series: str, time: int) -> bytes:
    return code.to_bytes(8) + question_key(code, f"{time} {series}")


def lifetime(tenant: Tenant) -> int:
    return max(tenant["timeout"] + tenant["hold"], tenant["window"])


class _Kept:
    """One tenant's targets."""

    def __init__(self) -> None:
        self.latest: dict[bytes, int] = {}  # by key
        self.order: list[tuple[int, bytes]] = []  # a heap of (a time not after its latest, key), with some that ended
        self.told: set[bytes] = set()  # the keys of those that have a truth
        self.waiting = 0  # truths that have met no question
        self.due = NEVER  # when it is next looked at


class Truths:
    """Only the targets' times are kept in memory."""

    def __init__(self, store: StateStore, tenants: Tenants) -> None:
        self._store, self._tenants = store, tenants
        self._kept: dict[int, _Kept] = {}
        self._due: list[tuple[int, int]] = []  # a heap of (time, tenant code), with some that have been replaced
        self.orphans: list[tuple[Truth, int]] = []  # with their times, for the outbox to take
        for stored, value in store.scan(b"v"):
            target, code = _decode(value), int.from_bytes(stored[1:9])
            self._enter(code, stored[1:], target).waiting += target.waits
            self.look_at(code, -NEVER)

    def waiting(self, code: int) -> int:
        return self._kept[code].waiting if code in self._kept else 0

    def all_waiting(self) -> Iterator[Truth]:
        """Committed ones only."""
        targets = (_decode(value) for _, value in self._store.scan(b"v"))
        return (target.truth for target in targets if target.truth and target.waits)

    def find(self, code: int, key: bytes) -> Target | None:
        """It may be past its lifetime."""
        known = code in self._kept and key in self._kept[code].latest
        return _decode(self._store.need([b"v" + key])[0]) if known else None

    def truth_of(self, code: int, key: bytes) -> Truth | None:
        target = self.find(code, key) if code in self._kept and key in self._kept[code].told else None
        return target.truth if target else None

    def open(self, tenant: Tenant, key: bytes, clock: int) -> Target | None:
        """For an event that the join has reached, and so can no longer be deferred."""
        target = self.find(tenant.code, key)
        if target and target.latest + lifetime(tenant) < clock:
            self._forget(tenant, key, target)
            return None
        return target

    def questions(self, key: bytes, target: Target) -> list[Asked]:
        further = [_asked_key(key, at) for at in range(target.further)]
        return [*target.asked, *map(_decode_asked, self._store.need(further))] if further else target.asked

    def add_question(self, tenant: Tenant, key: bytes, target_time: int, asked: Asked, clock: int) -> None:
        target = self.open(tenant, key, clock) or Target(target_time)
        if len(target.asked) < INLINE:
            target.asked.append(asked)
        else:
            self._store.put(_asked_key(key, target.further), msgspec.msgpack.encode(asked))
            target.further += 1
        self._save(tenant, key, target, asked.time)

    def set_truth(self, tenant: Tenant, key: bytes, target: Target, truth: Truth) -> None:
        waited, target.truth = target.waits, truth
        self._save(tenant, key, target, truth.time).waiting += target.waits - waited

    def expire(self, tenant: Tenant, clock: int, most: float = inf) -> int:
        """Forget up to ``most`` of the targets whose lifetime ended before ``clock``. Returns how many it looked at."""
        kept, life, count = self._kept.get(tenant.code), lifetime(tenant), 0
        while kept and kept.order and kept.order[0][0] + life < clock and count < most:
            key, count = heapq.heappop(kept.order)[1], count + 1
            if key in kept.latest and kept.latest[key] + life >= clock:
                heapq.heappush(kept.order, (kept.latest[key], key))
            else:
                self.open(tenant, key, clock)
        if kept and kept.latest:
            self.look_at(tenant.code, kept.order[0][0] + life)
        else:
            self._kept.pop(tenant.code, None)
        return count

    def look_at(self, code: int, time: int) -> None:
        """Have ``take_due`` give a tenant once this time has passed, if not sooner."""
        if (kept := self._kept.get(code)) and time < kept.due:
            kept.due = time
            heapq.heappush(self._due, (time, code))

    def any_due(self, clock: int) -> bool:
        return bool(self._due) and self._due[0][0] < clock

    def take_due(self, clock: int) -> int | None:
        """The code of a tenant that may have targets to forget."""
        while self.any_due(clock):
            time, code = heapq.heappop(self._due)
            if (kept := self._kept.get(code)) and kept.due == time:
                kept.due = NEVER
                return code
        return None

    def delete(self, code: int) -> None:
        if self._kept.pop(code, None):
            self._store.delete_all(b"v" + code.to_bytes(8))
            self._store.delete_all(b"q" + code.to_bytes(8))

    def _save(self, tenant: Tenant, key: bytes, target: Target, time: int) -> _Kept:
        target.latest = max(target.latest, time)
        self._store.put(b"v" + key, msgspec.msgpack.encode(target))
        kept = self._enter(tenant.code, key, target)
        self.look_at(tenant.code, target.latest + lifetime(tenant))
        return kept

    def _enter(self, code: int, key: bytes, target: Target) -> _Kept:
        kept = self._kept.get(code) or self._kept.setdefault(code, _Kept())
        if key not in kept.latest:
            heapq.heappush(kept.order, (target.latest, key))
        kept.latest[key] = target.latest
        if target.truth:
            kept.told.add(key)
        return kept

    def _forget(self, tenant: Tenant, key: bytes, target: Target) -> None:
        kept = self._kept[tenant.code]
        del kept.latest[key]
        kept.told.discard(key)
        for stored in (b"v" + key, *(_asked_key(key, at) for at in range(target.further))):
            self._store.delete(stored)
        if target.truth and target.waits:
            time = max(target.latest + lifetime(tenant), tenant["configured"])
            kept.waiting -= 1
            tenant["orphaned"] += 1
            self._tenants.touch(tenant, time)
            self.orphans.append((target.truth, time))


def _asked_key(key: bytes, number: int) -> bytes:
    return b"q" + key + number.to_bytes(4)
