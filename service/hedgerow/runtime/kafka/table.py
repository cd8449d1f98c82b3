"""One partition of the Faust table: a shard's state. Its changelog is the truth, and its RocksDB is a copy.

RocksDB is written only after a commit, in one atomic batch with a checkpoint. So whatever a crash leaves of it is the
state at some committed offset, and reading the changelog from there on makes it current.

A worker commits for all its shards under one transactional id, which each position names as the shard's *writer*. To
become that, it fences the shard's own id, which shuts out anyone else who is trying. It then fences the last writer,
unless that has released the shard, and commits its claim under the shard's id. So a shard never has two writers.
"""

import asyncio
import logging
import os
import shutil
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from hedgerow.engine.storage.store import FORMAT_KEY, check_format
from hedgerow.errors import DamagedStateError, StateError
from hedgerow.events.batches import UNREAD
from hedgerow.runtime.kafka.clocks import TOLERANCE
from hedgerow.runtime.kafka.foreign.starts import take_up_inputs
from hedgerow.runtime.kafka.internals.records import Chunk
from hedgerow.runtime.kafka.internals.transactions import TransactionalProducer
from hedgerow.runtime.kafka.merge import report
from hedgerow.runtime.kafka.topics import Topics
from hedgerow.runtime.kafka.transaction import Transaction
from hedgerow.runtime.rocks import RocksStore, StorageError
from hedgerow.runtime.scrubbing import SCRUB_KEY

log = logging.getLogger(__name__)

T = TypeVar("T")

POSITION_KEY, CHECKPOINT_KEY = b"dposition", b"dcheckpoint"
FLUSH_EVERY = 300  # RocksDB keeps no log of its own, so this bounds what a crash leaves to restore.
_RELEASE_WITHIN = 1.0  # Seconds given to the last writer. Fencing it would make all its other shards start over.
_FORMAT, _FORMATS = b"\x02", (b"\x01", b"\x02")  # A release that reads only the first would not fence the writer.


class Position(msgspec.Struct):
    """How far a shard has read. It is the last record of every transaction in the changelog."""

    lineage: bytes
    """Random, and the same for the life of a changelog, so that a folder from another is known."""
    shards: int
    sources: list[tuple[str, int, int, int]] = []
    """A topic, a partition, the offset to process next, and the least time that it can have."""
    peers: dict[int, int] = {}
    """The last progress report of each other shard."""
    topic_ids: dict[str, bytes] = {}
    """Of the topics to which the offsets belong."""
    inputs: dict[str, int] = {}
    """The foreign topics that it has met: 0 for each that it reads, and for another when that left the settings."""
    writer: str = ""
    """The transactional id that may write for the shard. It is empty once the shard is released."""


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
    if stored[:1] not in _FORMATS:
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


class TablePartition:
    """After any failure, `close` it and `open` it again: only the changelog knows whether a commit went through."""

    store: RocksStore
    """The committed state, which the engine reads."""
    position: Position

    def __init__(self, topics: Topics, shard: int, path: Path) -> None:
        self._cluster, self._topics, self._shard, self._path = topics.cluster, topics, shard, path
        self._changelog = topics.partition("changelog", shard)
        self._flushed = time.monotonic()
        self._producer = TransactionalProducer(topics.cluster, f"{topics.prefix}.shard-{shard}")
        self._last_writer = TransactionalProducer(topics.cluster, "")
        self._claimed = ""  # the writer that this worker named last
        self.has_fenced = self.from_scratch = False
        """Whether the last `open` got as far as fencing, and whether it found RocksDB empty."""

    @property
    def awaits_markers(self) -> bool:
        return self._producer.awaits_markers or self._last_writer.awaits_markers

    def begin(self) -> Transaction:
        """A transaction under the shard's own id."""
        return Transaction(self._topics, self._producer)

    def log_changes(self, changes: dict[bytes, bytes | None], transaction: Transaction) -> None:
        """Add changes of state, and then the position, to a transaction's records for the changelog."""
        if changes or self._shard in transaction.shards:
            transaction.send(self._shard, "changelog", [*changes.items(), (POSITION_KEY, _encode(self.position))])

    def apply(self, transaction: Transaction) -> None:
        """Write to RocksDB what a transaction has committed to the changelog."""
        if self._changelog in transaction.last_offsets:
            checkpoint = _Checkpoint(transaction.last_offsets[self._changelog], self._cluster.clock.now())
            changes: dict[bytes, bytes | None] = dict(transaction.records[self._changelog])  # type: ignore[arg-type]
            changes[CHECKPOINT_KEY] = _encode(checkpoint)
            self.store.write(changes)
            if time.monotonic() > self._flushed + FLUSH_EVERY:
                self._flushed = time.monotonic()
                self.store.db.flush(wait=False)

    async def open(self, writer: str, progress: Callable[[int], None]) -> None:
        """Fence the previous owner, restore, and claim the shard for `writer`, whose id must already be in use.

        `progress` is told how many offsets are left to read.
        """
        self.has_fenced = self.from_scratch = False
        self._open_store()
        checkpoint = _decode(self.store.get(CHECKPOINT_KEY), _Checkpoint)
        position = _decode(self.store.get(POSITION_KEY), Position)
        await self._producer.fence()
        self.has_fenced, began = True, time.monotonic()
        offsets = await self._cluster.log_range(self._changelog)
        if not offsets:
            await self._check_first_start()  # Before RocksDB, now the only copy, could be discarded.
        if checkpoint is None:
            self.from_scratch, checkpoint = True, _Checkpoint(offsets.start, 0)
        elif position is None or checkpoint.offset not in offsets:
            raise _Unusable("it does not match the changelog")
        latest, end = await self._take_over(checkpoint, offsets.stop, writer, progress)
        if position and (latest is None or latest.lineage != position.lineage):
            raise _Unusable("it belongs to another changelog")
        if latest is None:
            await self._check_first_start()
        tombstones_last = 0.9 * self._topics.tombstone_life
        if self.from_scratch and 1000 * (time.monotonic() - began) > tombstones_last:
            await self._drop_deleted(range(offsets.start, end), progress)
        self._resume(latest or Position(os.urandom(16), self._topics.shards))
        await take_up_inputs(self.position, self._topics, self._shard, is_new=latest is None)
        self.position.writer = self._claimed = writer
        transaction = await self._first_commit()
        age = self._cluster.clock.now() - checkpoint.time  # Only now are the brokers' clocks known.
        if not self.from_scratch and not -TOLERANCE <= age <= tombstones_last:
            raise _Unusable("its age is such that the changelog may have forgotten deletions since")
        self._forget_future()
        self.apply(transaction)

    def close(self, *, damaged: bool = False) -> None:
        if store := self.__dict__.pop("store", None):
            with suppress(DamagedStateError, StorageError):  # It is only a copy.
                store.close()
        if damaged:
            discard(self._path)

    def _open_store(self) -> None:
        try:
            self.store = RocksStore(self._path, log=False)
        except StorageError as error:
            if "IO error" in str(error):  # A full disk, or too many open files, says nothing against the data.
                raise
            self.from_scratch = True  # RocksDB reports some damage as bad arguments. A second failure is the disk's.
            raise DamagedStateError(str(error)) from None
        self._flushed = time.monotonic()
        check_format(self.store.get(FORMAT_KEY))

    async def _read_changelog(self, offsets: range, progress: Callable[[int], None]) -> AsyncIterator[Chunk]:
        partition, offset = self._changelog, offsets.start
        while offset < offsets.stop:
            progress(offsets.stop - offset)
            chunk = (await self._cluster.fetch({partition: offset}, 0.1, [partition.topic]))[partition]
            if chunk is None:
                raise _Unusable("the changelog was cut short while it was read")
            if UNREAD in chunk.values:
                raise StateError(f"{partition.topic} has a batch that cannot be read, after offset {offset}")
            offset = chunk.end
            yield chunk

    async def _take_over(
        self, checkpoint: _Checkpoint, end: int, writer: str, progress: Callable[[int], None]
    ) -> tuple[Position | None, int]:
        """Restore until the last writer can add nothing. Returns the latest position, and the changelog's end.

        Reading starts at the checkpoint's own record, so that the latest position is always among those read.
        """
        latest, offset, since = None, checkpoint.offset, checkpoint.time or self._cluster.clock.now()
        harmless, deadline = {"", writer}, time.monotonic() + _RELEASE_WITHIN
        while True:
            async for chunk in self._read_changelog(range(offset, end), progress):
                latest, offset = self._restore(chunk, since) or latest, chunk.end
                if chunk.end == chunk.start:  # A transaction is open.
                    break
            if latest is None or latest.writer in harmless:
                if offset >= end:
                    return latest, offset
            elif latest.writer == self._claimed or time.monotonic() > deadline:
                self._last_writer = TransactionalProducer(self._cluster, latest.writer)
                await self._last_writer.fence()
                harmless.add(latest.writer)
            else:
                await asyncio.sleep(0.02)
            end = (await self._cluster.log_range(self._changelog)).stop

    def _restore(self, chunk: Chunk, since: int) -> Position | None:
        if not (changes := dict(zip(chunk.keys, chunk.values, strict=True))):
            return None
        check_format(changes.get(FORMAT_KEY))
        position = _decode(changes.get(POSITION_KEY), Position)
        changes[CHECKPOINT_KEY] = _encode(_Checkpoint(chunk.offsets[-1], since))
        self.store.write(changes)
        return position

    async def _drop_deleted(self, offsets: range, progress: Callable[[int], None]) -> None:
        """Compaction may have removed a tombstone after its key was restored. A second reading lacks such a key."""
        keys = {CHECKPOINT_KEY, SCRUB_KEY}
        async for chunk in self._read_changelog(offsets, progress):
            keys.update(chunk.keys)
        self.store.write({key: None for key, _ in self.store.scan(b"") if key not in keys})

    def _resume(self, position: Position) -> None:
        if position.shards != self._topics.shards:
            raise StateError(
                f"the state has {position.shards} shards, not {self._topics.shards}, and tenants cannot move "
                f"between them. Set partitions = {position.shards} under [kafka]."
            )
        ids = self._topics.ids()
        recreated = {topic for topic, id in ids.items() if position.topic_ids.get(topic, id) != id}
        for topic in sorted(recreated.intersection(source[0] for source in position.sources)):
            log.error("%s was deleted and created again: shard %d reads it from its start", topic, self._shard)
        position.sources = [
            (name, p, 0 if name in recreated else offset, at) for name, p, offset, at in position.sources
        ]
        position.topic_ids, self.position = position.topic_ids | ids, position
        self._cluster.clock.recall(max((at for *_, at in position.sources), default=0))

    async def _first_commit(self) -> Transaction:
        """Claim the shard. A report of no progress goes to each broker too, so that all tell their time."""
        transaction, topics = self.begin(), self._topics
        own = topics.partition("forwarded", self._shard)
        transaction.group_offsets = {own: next((it[2] for it in self.position.sources if it[:2] == own), 0)}
        peers = (shard for shard in range(topics.shards) if shard != self._shard)
        for shard in {self._cluster.leader(topics.partition("forwarded", it)): it for it in peers}.values():
            transaction.send(self._shard, "forwarded", [report(self._shard, 0)], to=shard)
        transaction.shards.add(self._shard)
        self.log_changes({}, transaction)
        await transaction.commit()
        return transaction

    def _forget_future(self) -> None:
        """A time that has not come yet was stored while a clock was ahead, and says nothing."""
        position, limit = self.position, self._cluster.clock.now() + TOLERANCE
        position.sources = [(name, p, offset, 0 if at > limit else at) for name, p, offset, at in position.sources]
        position.peers = {shard: 0 if at > limit else at for shard, at in position.peers.items()}

    async def _check_first_start(self) -> None:
        group = self._topics.prefix
        if await self._topics.admin.group_offset(group, self._topics.partition("forwarded", self._shard)):
            raise StateError(
                f"partition {self._shard} of {self._changelog.topic} is empty, although this service has run. Starting "
                f"would answer old questions again. To start afresh all the same, delete the consumer group {group}."
            )
