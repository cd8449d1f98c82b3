"""One shard of the table: its changelog, which is the truth, and its RocksDB, which is a copy.

RocksDB is written only after a commit, in one atomic batch with a checkpoint. So whatever a crash leaves of it is the
state at some committed offset, and reading the changelog from there on makes it current.
"""

import os
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from hedgerow.engine.storage.store import FORMAT_KEY, check_format
from hedgerow.errors import DamagedStateError, HedgerowError, StateError
from hedgerow.runtime.kafka.internals.cluster import Cluster, Place
from hedgerow.runtime.kafka.internals.records import Pair
from hedgerow.runtime.kafka.internals.transactions import Transactor
from hedgerow.runtime.kafka.topics import Topics
from hedgerow.runtime.rocks import RocksStore, StorageError

T = TypeVar("T")

POSITION_KEY, CHECKPOINT_KEY = b"dposition", b"dcheckpoint"
FLUSH_EVERY = 300  # RocksDB keeps no log of its own, so this bounds what a crash leaves to restore.
_FORMAT = b"\x01"


class Position(msgspec.Struct):
    """How far a shard has read. It is the last record of every transaction in the changelog."""

    lineage: bytes
    """Random, and the same for the life of a changelog, so that a folder from another is known."""
    shards: int
    sources: list[tuple[str, int, int, int]] = []
    """A topic, a partition, the offset to process next, and the least time that it can have."""
    peers: dict[int, int] = {}


class _Checkpoint(msgspec.Struct):
    """In RocksDB only."""

    offset: int
    """Of the last changelog record that is applied."""
    time: int
    """RocksDB holds no key that was deleted before this time."""


def _encode(value: Position | _Checkpoint) -> bytes:
    return _FORMAT + msgspec.msgpack.encode(value)


def _decode(stored: bytes | None, kind: type[T]) -> T | None:
    if stored is None:
        return None
    if stored[:1] != _FORMAT:
        raise StateError("a later release wrote this state: run that release. Nothing was changed.")
    try:
        return msgspec.msgpack.decode(stored[1:], type=kind)
    except msgspec.DecodeError as error:
        raise DamagedStateError(f"the worker's own record in the state is damaged: {error}") from None


def discard(path: Path) -> None:
    """Remove a shard's RocksDB. Half of one could pass for a whole, so it leaves its place in one step."""
    if path.exists():
        rubbish = path.with_suffix(".discarded")
        shutil.rmtree(rubbish, ignore_errors=True)
        shutil.rmtree(path.rename(rubbish))


class _Unusable(DamagedStateError):
    """RocksDB is sound, but the changelog cannot bring it up to date."""


class State:
    """After any failure, `close` it and `open` it again: only the changelog knows whether a commit went through."""

    store: RocksStore
    position: Position

    def __init__(self, cluster: Cluster, topics: Topics, shard: int, path: Path) -> None:
        self._cluster, self._topics, self._shard, self._path = cluster, topics, shard, path
        self._changelog = topics.place("changelog", shard)
        self._transactor = Transactor(cluster, f"{topics.prefix}.shard-{shard}")
        self.has_fenced = self.from_scratch = False
        """Whether the last `open` got as far as fencing, and whether it found RocksDB empty."""

    async def open(self, progress: Callable[[int], None]) -> None:
        """Fence the previous owner and restore. `progress` is told how many offsets are left to read."""
        self.has_fenced = self.from_scratch = False
        try:
            self.store = RocksStore(self._path, log=False)
        except StorageError as error:  # RocksDB reports some damage as bad arguments. A second failure is the disk's.
            self.from_scratch = True
            raise DamagedStateError(str(error)) from None
        self._flushed = time.monotonic()
        check_format(self.store.get(FORMAT_KEY))
        checkpoint = _decode(self.store.get(CHECKPOINT_KEY), _Checkpoint)
        position = _decode(self.store.get(POSITION_KEY), Position)
        await self._transactor.fence()
        self.has_fenced = True
        offsets = await self._cluster.log_range(self._changelog)
        if not offsets:
            await self._check_first_start()  # Before RocksDB, now the only copy, could be discarded.
        if checkpoint is None:
            self.from_scratch, checkpoint = True, _Checkpoint(offsets.start, self._cluster.now())
        elif position is None or checkpoint.offset not in offsets:
            raise _Unusable("it does not match the changelog")
        self._check_age(checkpoint)
        latest = await self._restore(checkpoint, offsets.stop, progress)
        if position and (latest is None or latest.lineage != position.lineage):
            raise _Unusable("it belongs to another changelog")
        if latest is None:
            await self._check_first_start()
        self.position = latest or Position(os.urandom(16), self._topics.shards)
        if self.position.shards != self._topics.shards:
            raise StateError(
                f"the state has {self.position.shards} shards, not {self._topics.shards}, and tenants cannot move "
                f"between them. Set partitions = {self.position.shards} under [kafka]."
            )
        changes = await self._log({}, {}, {self._topics.place("forwarded", self._shard): self._forwarded_offset()})
        self._check_age(checkpoint)  # Again: the restore took time, and only now is the brokers' clock known.
        self.store.write(changes)

    async def commit(
        self,
        records: Mapping[Place, Sequence[Pair]],
        changes: dict[bytes, bytes | None],
        group_offsets: Mapping[Place, int],
    ) -> None:
        """Write outputs, changes of state and `position` in one transaction, and then the changes to RocksDB."""
        self.store.write(await self._log(records, changes, group_offsets))
        if time.monotonic() > self._flushed + FLUSH_EVERY:
            self._flushed = time.monotonic()
            self.store.db.flush(wait=False)

    def close(self, *, damaged: bool = False) -> None:
        if store := self.__dict__.pop("store", None):
            with suppress(DamagedStateError, StorageError):  # It is only a copy.
                store.close()
        if damaged:
            discard(self._path)

    async def _log(
        self,
        records: Mapping[Place, Sequence[Pair]],
        changes: dict[bytes, bytes | None],
        group_offsets: Mapping[Place, int],
    ) -> dict[bytes, bytes | None]:
        changes = changes | {POSITION_KEY: _encode(self.position)}
        last = await self._transactor.write({**records, self._changelog: list(changes.items())})
        if group_offsets:
            await self._transactor.add_offsets(self._topics.prefix, group_offsets, str(self._topics.shards))
        await self._transactor.commit()
        changes[CHECKPOINT_KEY] = _encode(_Checkpoint(last[self._changelog], self._cluster.now()))
        return changes

    async def _restore(self, checkpoint: _Checkpoint, end: int, progress: Callable[[int], None]) -> Position | None:
        """Read from the checkpoint's own record on, so that the latest position is always among those read."""
        place, offset, latest = self._changelog, checkpoint.offset, None
        while offset < end:
            progress(end - offset)
            chunk = (await self._cluster.fetch({place: offset}, 0.1, ("restore", self._shard), place.topic))[place]
            if chunk is None:
                raise _Unusable("the changelog was cut short while it was read")
            offset = chunk.end
            if changes := dict(zip(chunk.keys, chunk.values, strict=True)):
                check_format(changes.get(FORMAT_KEY))
                latest = _decode(changes.get(POSITION_KEY), Position) or latest
                changes[CHECKPOINT_KEY] = _encode(_Checkpoint(chunk.offsets[-1], checkpoint.time))
                self.store.write(changes)
        return latest

    def _check_age(self, checkpoint: _Checkpoint) -> None:
        if self._cluster.now() - checkpoint.time > self._topics.tombstone_life * 0.9:
            if self.from_scratch:
                raise HedgerowError(f"a restore outlasted delete.retention.ms of {self._changelog.topic}: raise that")
            raise _Unusable("it is so old that the changelog may have forgotten deletions since")

    async def _check_first_start(self) -> None:
        group = self._topics.prefix
        if await self._cluster.group_offset(group, self._topics.place("forwarded", self._shard)):
            raise StateError(
                f"partition {self._shard} of {self._changelog.topic} is empty, although this service has run. Starting "
                f"would answer old questions again. To start afresh all the same, delete the consumer group {group}."
            )

    def _forwarded_offset(self) -> int:
        topic = self._topics.name("forwarded")
        return next((offset for name, _, offset, _ in self.position.sources if name == topic), 0)
