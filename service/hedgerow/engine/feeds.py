"""A paging tenant's shadows, as the engine keeps them.

Shadows are large and every access changes them, so a batch stores only its accesses, as one entry of a journal. Once
the journal weighs as much as the shadows do in memory, a snapshot replaces it. Running the journal on the snapshot
gives the shadows back exactly. After ``g`` and the tenant's code, the keys are:

=====================  ==============================================================
``h``                  the head: the journal's extent, and the records last published
``s``                  the snapshot, if there is one yet
``j`` and a number     the sampled accesses of one batch
=====================  ==============================================================

Reading a tenant needs only its head. The shadows are rebuilt when accesses come, and kept while there is room. A
release with other policies or rules rebuilds them in its own way, and then makes them agree with what was published.
"""

from copy import copy
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import msgspec
import numpy as np

from hedgerow.engine.storage.store import StateStore
from hedgerow.errors import InputError, StateError
from hedgerow.events.base import milliseconds
from hedgerow.events.config import Limits
from hedgerow.events.paging import CACHE_SIZE, SHADOW_SIZE, Accesses, PagingSettings
from hedgerow.events.settings import TenantSettings
from hedgerow.jit import Ints
from hedgerow.learners import registry
from hedgerow.paging import format1, snapshots
from hedgerow.paging.cache import Accesses as AccessArray
from hedgerow.paging.pages import accesses_of, in_sample, joined, page_ids, requested
from hedgerow.paging.plan import Plan, plan_for
from hedgerow.paging.policies import every
from hedgerow.paging.records import records
from hedgerow.paging.shadows import Shadows

FORMAT = 2  # Of the snapshot and the journal. Policies and their fields can come and go within it.
ENTRY_BYTES = 200  # What a journal entry weighs beyond its accesses.
SHADOW_BYTES = 512 * 2**20
_SIZES_IGNORED = {
    "code": "unknown_fields",
    "detail": "Accesses carry sizes, but every page counts as one. Set cache_bytes to the cache's budget to use them.",
}


class Packed(NamedTuple):
    """A batch of accesses."""

    ids: Ints
    sizes: Ints | None
    time: int | None


def pack_accesses(event: Accesses) -> Packed:
    """A batch as ``Feed.apply`` takes them. Raises ``InputError``."""
    try:
        ids = page_ids(event.pages)
    except InputError as error:
        raise InputError(f"pages: {error}") from None
    if event.sizes is not None and len(event.sizes) != len(ids):
        raise InputError(f"sizes: there are {len(event.sizes)} for {len(ids)} pages, and each page needs one")
    sizes = None if event.sizes is None else page_ids(event.sizes)
    return Packed(ids, sizes, None if event.access_time is None else max(0, milliseconds(event.access_time)))


def _plan_of(settings: PagingSettings) -> Plan:
    return plan_for(
        settings.cache_bytes or settings.cache_size or CACHE_SIZE,
        settings.shadow_size or SHADOW_SIZE,
        sized=settings.cache_bytes is not None,
        objective=settings.objective or "misses",
        policies=settings.policies,
    )


def warm_up(settings: TenantSettings) -> None:
    """Compile every kernel that a feed with these settings runs. Any thread may call it."""
    sizes = {"cache_size": 200, "cache_bytes": settings.cache_bytes and 1000, "shadow_size": 100}
    plan = _plan_of(_runnable(settings).model_copy(update=sizes))
    shadows = Shadows(plan)
    shadows.run(np.arange(1000))
    loaded = snapshots.load(plan, snapshots.save(shadows) | {"leader": np.array("")})
    records(loaded)


def _runnable(settings: TenantSettings) -> TenantSettings:
    """Without the policies that this release does not have, unless none would be left."""
    known = {policy.name.lower() for policy in every()}
    kept = [name for name in settings.policies or () if name.lower() in known]
    return settings.model_copy(update={"policies": kept}) if kept else settings


def _checked_plan(settings: TenantSettings) -> Plan:
    # The settings file's defaults may hold a learner's parameters. Any other name is a slip.
    if unknown := settings.parameters.keys() - registry.find(settings.learner).parameters.model_fields.keys():
        raise InputError(
            f"{min(unknown)[:60]}: not a setting of paging, which has {', '.join(PagingSettings.model_fields)}"
        )
    return _plan_of(settings)


def _check_memory(plan: Plan, limits: Limits) -> None:
    if plan.nbytes > limits.state_bytes:
        detail = f"shadow_size: the shadows need {plan.nbytes} bytes, and limits.state_bytes is {limits.state_bytes}"
        raise InputError(detail, "limit")


def _needs_force(setting: str) -> InputError:
    return InputError(f"{setting}: changing it discards the shadows. Add force to go ahead", "needs_force")


class _Head(msgspec.Struct):
    format: int = FORMAT
    accesses: int = 0
    bytes: float = 0.0
    has_snapshot: bool = False
    entries: int = 0
    journal_bytes: int = 0
    ignores_sizes: bool = False  # Whether the latest batch had sizes, and the tenant no budget in bytes.
    policy: dict[str, Any] = {}
    report: dict[str, Any] = {}


class _Pool:
    """The shadows of one partition that are in memory, by tenant code, the least recently used first."""

    def __init__(self) -> None:
        self._shadows: dict[int, tuple[Shadows, int]] = {}  # With their size when they were put here.
        self._bytes = 0

    def take(self, code: int) -> Shadows | None:
        shadows, size = self._shadows.pop(code, (None, 0))
        self._bytes -= size
        return shadows

    def put(self, code: int, shadows: Shadows, budget: int) -> None:
        size = shadows.nbytes
        while self._shadows and self._bytes + size > budget:
            self.take(next(iter(self._shadows)))
        self._shadows[code] = shadows, size
        self._bytes += size


_POOLS: WeakKeyDictionary[StateStore, _Pool] = WeakKeyDictionary()


class Feed:
    nbytes = 12_000  # Its head. The pool accounts for the shadows.

    def __init__(self, store: StateStore, code: int, plan: Plan, limits: Limits, head: _Head) -> None:
        self._store, self._code, self._plan, self._limits, self._head = store, code, plan, limits, head
        self._pool = _POOLS.setdefault(store, _Pool())
        self._prefix = b"g" + code.to_bytes(8)
        self._saved = copy(head)  # As it was when the journal was last written.
        self._unsaved: list[AccessArray] = []
        self._served = 0  # How many of those the shadows in the pool have run.
        self._described = bool(head.policy)  # Whether the head's records are up to date.
        self._unjournaled: Shadows | None = None  # Those that the journal would not give back, until the next save.

    @classmethod
    def new(cls, store: StateStore, code: int, settings: TenantSettings, limits: Limits) -> "Feed":
        """Raises ``InputError`` to refuse the settings. Writes nothing: an older feed is dropped after this."""
        plan = _checked_plan(settings)
        _check_memory(plan, limits)
        feed = cls(store, code, plan, limits, _Head())
        feed._pool.take(code)
        return feed

    @classmethod
    def load(cls, store: StateStore, code: int, settings: TenantSettings, limits: Limits) -> "Feed":
        """Raises ``StateError`` if this release cannot run it."""
        (stored,) = store.need([b"g" + code.to_bytes(8) + b"h"])
        head = msgspec.msgpack.decode(stored, type=_Head)
        if head.format > FORMAT:
            raise StateError(f"stored shadows have format {head.format}, and this release reads up to format {FORMAT}")
        if head.format == 1:
            head.bytes = float(head.accesses)
        try:
            return cls(store, code, _plan_of(_runnable(settings)), limits, head)
        except InputError as error:
            raise StateError(f"stored shadows cannot be run: {error}") from None

    def reconfigured(self, settings: TenantSettings) -> "Feed":
        """The feed that goes on under new settings, with this one's keys: use and save it, and do not drop this one.

        Raises ``InputError`` before anything changes, with the reason ``needs_force`` if the shadows cannot be kept.
        """
        if settings.task != "paging":
            raise _needs_force("task")
        old, plan = self._plan, _checked_plan(settings)
        if plan == old:
            return self
        _check_memory(plan, self._limits)
        if (plan.capacity, plan.sized) != (old.capacity, old.sized):
            raise _needs_force("cache_bytes" if plan.sized or old.sized else "cache_size")
        if plan.shadow_size != old.shadow_size and not plan.sized:
            raise _needs_force("shadow_size")
        has_past = self._head.accesses or self._stored_keys()
        shadows = snapshots.load(plan, snapshots.save(self._shadows())) if has_past else None
        self._pool.take(self._code)
        self._plan, self._unjournaled, self._described = plan, shadows, False
        return self

    def check(self, batch: Packed) -> None:
        """Raises ``InputError`` if this tenant cannot take the batch."""
        if self._plan.sized and batch.sizes is None and len(batch.ids):
            raise InputError("sizes: the tenant has cache_bytes, so its accesses need a size for each page")

    def apply(self, batch: Packed) -> None:
        """Take a fresh batch of accesses. They run when a result is needed, as long stretches run much faster."""
        self.check(batch)
        head, plan = self._head, self._plan
        accesses = accesses_of(*batch, sized=plan.sized)
        count, size = (len(accesses), len(accesses)) if batch.sizes is None else requested(accesses)
        self._unsaved.append(in_sample(accesses, self._saved.policy.get("sample_rate", 1.0)))
        head.accesses, head.bytes, self._described = head.accesses + count, head.bytes + size, False
        if count:
            head.ignores_sizes = not plan.sized and batch.sizes is not None and bool(batch.sizes.max() > 1)

    def save(self) -> None:
        """Put what has changed in the store. Called once after each batch that changed the tenant."""
        head = self._describe()
        if len(accesses := joined(self._unsaved)) or self._unjournaled:
            shadows = self._shadows()
            entry = snapshots.encode_accesses(accesses if self._plan.sized else in_sample(accesses, shadows.rate))
            head.journal_bytes += len(entry) + ENTRY_BYTES
            if head.journal_bytes < shadows.nbytes and not self._unjournaled:
                self._store.put(self._entry_key(head.entries), entry)
                head.entries += 1
            else:  # Whatever built the shadows has read the old values, as the store asks.
                for key in self._stored_keys():
                    self._store.delete(key)
                self._store.put(self._prefix + b"s", snapshots.encode(snapshots.save(shadows)))
                head.format, head.has_snapshot, head.entries, head.journal_bytes = FORMAT, True, 0, 0
        self._unsaved, self._served, self._unjournaled, self._saved = [], 0, None, copy(head)
        self._store.put(self._prefix + b"h", msgspec.msgpack.encode(head))

    def drop(self) -> None:
        """Delete all its keys."""
        self._pool.take(self._code)
        for key in (self._prefix + b"h", *self._stored_keys()):
            if self._store.get(key) is not None:  # Reading a value tells the store of its parts.
                self._store.delete(key)

    def report(self) -> dict[str, Any]:
        """Its part of the regret record: the fields of ``Model.report``."""
        return {**self._describe().report, "health": [_SIZES_IGNORED] * self._head.ignores_sizes}

    def policy(self) -> dict[str, Any]:
        """The policy record, without the tenant's name."""
        return self._describe().policy

    def _describe(self) -> _Head:
        if not self._described:
            self._head.policy, self._head.report = records(self._shadows())
            self._described = True
        return self._head

    def _shadows(self) -> Shadows:
        """The shadows, brought up to date."""
        shadows = self._pool.take(self._code) or self._unjournaled
        if shadows is None:
            shadows, self._served = self._rebuild(), 0
        if self._served < len(self._unsaved):
            shadows.serve(joined(self._unsaved[self._served :]))
        shadows.accesses, shadows.bytes, self._served = self._head.accesses, self._head.bytes, len(self._unsaved)
        self._pool.put(self._code, shadows, SHADOW_BYTES)
        return shadows

    def _rebuild(self) -> Shadows:
        """The shadows as they were last saved."""
        head, stored = self._saved, self._store.need(self._stored_keys())
        old = head.format == 1
        read, read_entry = (format1.read_snapshot, format1.read_entry) if old else (snapshots.decode,) * 2
        shadows = snapshots.load(self._plan, read(stored.pop(0))) if head.has_snapshot else Shadows(self._plan)
        for start in range(0, len(stored), 1000):
            shadows.serve(joined([snapshots.accesses_from(read_entry(it)) for it in stored[start : start + 1000]]))
        shadows.accesses, shadows.bytes = head.accesses, head.bytes
        if shadows.accesses:
            leader, switches = head.policy["policy"], head.policy["switches"]
            old |= snapshots.agree_with(shadows, leader, switches, head.report["loss"], head.report["expert_losses"])
        self._unjournaled = shadows if old else None
        return shadows

    def _stored_keys(self) -> list[bytes]:
        snapshot = [self._prefix + b"s"] if self._head.has_snapshot else []
        return [*snapshot, *map(self._entry_key, range(self._head.entries))]

    def _entry_key(self, number: int) -> bytes:
        return self._prefix + b"j" + number.to_bytes(4)
