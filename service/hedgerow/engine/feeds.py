"""A paging tenant's shadows, as the engine keeps them.

Shadows are large and every access changes them, so a batch stores only its pages, as one entry of a journal. Once the
journal weighs as much as the shadows do in memory, a snapshot replaces it. Running the journal on the snapshot gives
the shadows back exactly. After ``g`` and the tenant's code, the keys are:

=====================  ==============================================================
``h``                  the head: the journal's extent, and the records last published
``s``                  the snapshot, if there is one yet
``j`` and a number     the sampled pages of one batch
=====================  ==============================================================

Reading a tenant needs only its head. The shadows are rebuilt when accesses come, and kept while there is room.
"""

from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import msgspec
import numpy as np

from hedgerow.engine.storage.store import StateStore
from hedgerow.errors import InputError, StateError
from hedgerow.events.config import Limits
from hedgerow.events.paging import CACHE_SIZE, SHADOW_SIZE, Accesses
from hedgerow.events.settings import TenantSettings
from hedgerow.jit import Ints
from hedgerow.learners import registry
from hedgerow.paging.pages import page_ids, sample

if TYPE_CHECKING:
    from hedgerow.paging.shadows import Shadows

FORMAT = 1  # Of the snapshot and the journal. A change to any policy's rule or layout needs a new one.
ENTRY_BYTES = 200  # What a journal entry weighs beyond its pages.
SHADOW_BYTES = 512 * 2**20


def pack_accesses(event: Accesses) -> Ints:
    """A batch as ``Feed.apply`` takes them. Raises ``InputError``."""
    try:
        return page_ids(event.pages)
    except InputError as error:
        raise InputError(f"pages: {error}") from None


def warm_up(settings: TenantSettings) -> None:
    """Compile every kernel that a feed with these settings runs. Any thread may call it."""
    from hedgerow.paging.shadows import Shadows

    shadows = Shadows(10)
    shadows.run(np.arange(100))
    Shadows(10).load(shadows.save())


class _Head(msgspec.Struct):
    format: int = FORMAT
    layout: int = 0  # The shadows' size in memory, which a release with other policies would not share.
    accesses: int = 0
    has_snapshot: bool = False
    entries: int = 0
    journal_bytes: int = 0
    policy: dict[str, Any] = {}
    report: dict[str, Any] = {}


class _Pool:
    """The shadows of one partition that are in memory, by tenant code, the least recently used first."""

    def __init__(self) -> None:
        self._shadows: dict[int, Shadows] = {}
        self._bytes = 0

    def take(self, code: int) -> "Shadows | None":
        shadows = self._shadows.pop(code, None)
        self._bytes -= shadows.nbytes if shadows else 0
        return shadows

    def put(self, code: int, shadows: "Shadows", budget: int) -> None:
        while self._shadows and self._bytes + shadows.nbytes > budget:
            self.take(next(iter(self._shadows)))
        self._shadows[code] = shadows
        self._bytes += shadows.nbytes


_POOLS: WeakKeyDictionary[StateStore, _Pool] = WeakKeyDictionary()


class Feed:
    nbytes = 8000  # Its head. The pool accounts for the shadows.

    def __init__(self, table: StateStore, code: int, settings: TenantSettings, limits: Limits) -> None:
        self._table, self._code, self._limits = table, code, limits
        self._pool = _POOLS.setdefault(table, _Pool())
        self._prefix = b"g" + code.to_bytes(8)
        self._size = settings.cache_size or CACHE_SIZE
        self._shadow_size = min(self._size, settings.shadow_size or SHADOW_SIZE)
        self._head = _Head()
        self._unsaved: list[Ints] = []
        self._served = 0  # How many of those the shadows in the pool have run.
        self._described = False  # Whether the head's records are up to date.

    @classmethod
    def new(cls, table: StateStore, code: int, settings: TenantSettings, limits: Limits) -> "Feed":
        """Raises ``InputError`` to refuse the settings. Writes nothing: an older feed is dropped after this."""
        from hedgerow.paging.shadows import bytes_for

        # The settings file's defaults may hold a learner's parameters. Any other name is a slip.
        if unknown := settings.parameters.keys() - registry.find(settings.learner).parameters.model_fields.keys():
            raise InputError(f"{min(unknown)[:60]}: not a setting of paging, which has cache_size and shadow_size")
        feed = cls(table, code, settings, limits)
        if (needed := bytes_for(feed._shadow_size)) > limits.state_bytes:
            detail = f"shadow_size: the shadows need {needed} bytes, and limits.state_bytes is {limits.state_bytes}"
            raise InputError(detail, "limit")
        feed._pool.take(code)
        return feed

    @classmethod
    def load(cls, table: StateStore, code: int, settings: TenantSettings, limits: Limits) -> "Feed":
        feed = cls(table, code, settings, limits)
        (stored,) = table.need([feed._prefix + b"h"])
        feed._head, feed._described = msgspec.msgpack.decode(stored, type=_Head), True
        if feed._head.format != FORMAT:
            raise StateError(f"stored shadows have format {feed._head.format}, and this release reads format {FORMAT}")
        return feed

    def reconfigured(self, settings: TenantSettings) -> "Feed":
        """The feed that goes on under new settings, with this one's keys: use and save it, and do not drop this one.

        Raises ``InputError`` before anything changes, with the reason ``needs_force`` if the shadows cannot be kept.
        """
        if settings.task != "paging":
            raise InputError("task: a change of task discards the shadows; repeat it with force", "needs_force")
        feed = Feed(self._table, self._code, settings, self._limits)
        if (feed._size, feed._shadow_size) == (self._size, self._shadow_size):
            return self
        if self._head.accesses:
            raise InputError("cache_size: a change of size discards the shadows; repeat it with force", "needs_force")
        return Feed.new(self._table, self._code, settings, self._limits)

    def apply(self, ids: Ints) -> None:
        """Take a fresh batch of accesses. They run when a result is needed, as long stretches run much faster."""
        self._unsaved.append(sample(ids, self._shadow_size / self._size))
        self._head.accesses += len(ids)
        self._described = False

    def save(self) -> None:
        """Put what has changed in the table. Called once after each batch that changed the tenant."""
        head = self._describe()
        if count := sum(map(len, self._unsaved)):
            shadows = self._shadows()
            head.journal_bytes += 8 * count + ENTRY_BYTES
            if head.journal_bytes < shadows.nbytes:
                self._table.put(self._entry_key(head.entries), np.concatenate(self._unsaved).data)
                head.entries += 1
            else:  # Whatever built the shadows has read the old values, as the table asks.
                for key in self._stored_keys():
                    self._table.delete(key)
                self._table.put(self._prefix + b"s", shadows.save())
                head.has_snapshot, head.entries, head.journal_bytes = True, 0, 0
        self._unsaved, self._served = [], 0
        self._table.put(self._prefix + b"h", msgspec.msgpack.encode(head))

    def drop(self) -> None:
        """Delete all its keys."""
        self._pool.take(self._code)
        for key in (self._prefix + b"h", *self._stored_keys()):
            if self._table.get(key) is not None:  # Reading a value tells the table of its parts.
                self._table.delete(key)

    def report(self) -> dict[str, Any]:
        """Its part of the regret record: the fields of ``Model.report``."""
        return self._describe().report

    def policy(self) -> dict[str, Any]:
        """The policy record, without the tenant's name."""
        return self._describe().policy

    def _describe(self) -> _Head:
        if not self._described:
            from hedgerow.paging.records import policy_record, regret_record

            shadows = self._shadows()
            self._head.policy, self._head.report = policy_record(shadows), regret_record(shadows)
            self._described = True
        return self._head

    def _shadows(self) -> "Shadows":
        """The shadows, brought up to date."""
        from hedgerow.paging.shadows import Shadows

        shadows, behind = self._pool.take(self._code), self._unsaved[self._served :]
        if shadows is None:
            shadows, stored = Shadows(self._size, self._shadow_size), self._table.need(self._stored_keys())
            if self._head.layout not in (0, shadows.nbytes):
                raise StateError("stored shadows were made with other policies than this release has")
            self._head.layout = shadows.nbytes
            if self._head.has_snapshot:
                shadows.load(stored.pop(0))
            behind = [*(np.frombuffer(entry, np.int64) for entry in stored), *self._unsaved]
        shadows.serve(np.concatenate([np.empty(0, np.int64), *behind]), self._head.accesses - shadows.accesses)
        self._served = len(self._unsaved)
        self._pool.put(self._code, shadows, SHADOW_BYTES)
        return shadows

    def _stored_keys(self) -> list[bytes]:
        snapshot = [self._prefix + b"s"] if self._head.has_snapshot else []
        return [*snapshot, *map(self._entry_key, range(self._head.entries))]

    def _entry_key(self, number: int) -> bytes:
        return self._prefix + b"j" + number.to_bytes(4)
