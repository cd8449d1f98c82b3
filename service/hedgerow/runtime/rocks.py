"""RocksDB as the engine's store.

RocksDB replays its write-ahead log up to the first damage, and silently drops the rest. So a file beside the log, the
*sync mark*, holds the sequence numbers that the last two synced writes reached. A store that falls short is refused.
"""

import fcntl
import math
import os
import shlex
import shutil
import struct
import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import cache
from io import FileIO
from pathlib import Path
from typing import Any
from weakref import WeakSet

from rocksdict import (
    AccessType,
    BlockBasedOptions,
    Cache,
    DBCompressionType,
    DBRecoveryMode,
    Options,
    Rdict,
    ReadOptions,
    WriteBatch,
    WriteOptions,
)

from hedgerow.engine.storage.store import BLOCK_PREFIX, TENANT_PREFIX
from hedgerow.errors import DamagedStateError, HedgerowError
from hedgerow.runtime.scrubbing import SCRUB_KEY, Scrubber
from hedgerow.runtime.wal import Padding, false_header

MB = 2**20
SHRINK_BLOCKS = 2000  # about 16 MB
SYNC_MARK = "SYNC_MARK"
_SEQUENCES = struct.Struct("<QQ")


class StorageError(HedgerowError):
    """The data folder cannot be used: it is full, locked by another process, or not writable."""


@cache
def _block_cache() -> Cache:
    return Cache(64 * MB)


def options() -> Options:
    """Most of the bytes are blocks of floats that are written once and soon deleted, so nothing is compressed."""
    blocks = BlockBasedOptions()
    blocks.set_block_cache(_block_cache())
    blocks.set_bloom_filter(10, False)
    chosen = Options(raw_mode=True)
    chosen.create_if_missing(True)
    chosen.set_block_based_table_factory(blocks)
    chosen.set_compression_type(DBCompressionType.none())
    chosen.set_write_buffer_size(32 * MB)
    chosen.add_compact_on_deletion_collector_factory(2048, 2000, 0.0)  # long runs of deleted keys
    chosen.set_max_open_files(512)
    chosen.set_keep_log_file_num(2)
    chosen.set_max_log_file_size(MB)
    return chosen


@cache
def _write_options(sync: bool, log: bool) -> WriteOptions:
    how = WriteOptions()
    how.sync, how.disable_wal = sync, not log  # type: ignore[method-assign, assignment]
    return how


class _Translation:
    """A context that gives rocksdict's bare exceptions a type."""

    def __init__(self, path: Path, remedy: str = "") -> None:
        self._path, self._remedy = path, remedy

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type | None, error: BaseException | None, _: object) -> None:
        if kind is Exception or isinstance(error, OSError):
            message = f"the data in {self._path} failed: {error}."
            if str(error).startswith("Corruption") or "No such file" in str(error):
                raise DamagedStateError(message + self._remedy) from None
            hint = " Is another Hedgerow process using it?" if "lock" in str(error).split() else ""
            raise StorageError(message + hint) from None


_RESTORE = " Put back a copy of the data folder, or move it aside and restore a backup into a new one."


def _readable(path: Path, mode: DBRecoveryMode) -> int:
    """The sequence number up to which the store can be read. No data is changed."""
    chosen = options()
    chosen.set_wal_recovery_mode(mode)
    with _Translation(path, _RESTORE):
        db = Rdict(str(path), chosen, access_type=AccessType.read_only(False))
        return db.latest_sequence_number()


def _is_whole(path: Path) -> bool:
    """Whether the store holds every synced write. Only the last one may be cut short, as by a loss of power."""
    sync_mark = (path / SYNC_MARK).read_bytes() if (path / SYNC_MARK).exists() else b""
    if not sync_mark and not any(path.glob("*.log")) and not any(path.glob("*.sst")):
        return True
    with _Translation(path, _RESTORE):
        if any(false_header(log) is not None for log in path.glob("*.log")):
            return False
    previous, last = _SEQUENCES.unpack(sync_mark) if len(sync_mark) == _SEQUENCES.size else (0, math.inf)
    if _readable(path, DBRecoveryMode.point_in_time()) >= last:
        return True
    try:
        return _readable(path, DBRecoveryMode.tolerate_corrupted_tail_records()) >= previous
    except DamagedStateError:
        return False


def recover(path: Path) -> Path | None:
    """Go back to the last write before the damage in a store's log, and return where the damaged files are kept.

    A store that is whole is left alone.
    """
    if _is_whole(path):
        return None
    kept = Path(shutil.copytree(path, path.with_name(f"{path.name}-damaged-{time.time_ns() // 1_000_000}")))
    with _Translation(path), open(path / "LOCK", "ab") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # RocksDB's own lock, held by a service that runs
        cut = False
        for log in sorted(path.glob("*.log")):
            if (offset := 0 if cut else false_header(log)) is not None:
                os.truncate(log, offset)
                cut = True
    with closing(RocksStore(path, accept_loss=True)):
        return kept


class Snapshot:
    """A store as it once was. It is one iterator, as those of rocksdict's own snapshots see later writes."""

    def __init__(self, db: Rdict, translated: _Translation) -> None:
        how = ReadOptions()
        how.fill_cache(False)  # type: ignore[call-arg]
        self._cursor: Any = db.iter(how)
        self._translated = translated

    def get(self, key: bytes) -> bytes | None:
        return self._cursor.value() if self._seek(key) == key else None

    def get_many(self, keys: list[bytes]) -> list[bytes | None]:
        return list(map(self.get, keys))

    def scan(self, prefix: bytes, after: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        start = max(prefix, after + b"\0" if after else b"")
        while (key := self._seek(start)) is not None and key.startswith(prefix):
            yield key, self._cursor.value()
            start = key + b"\0"

    def close(self) -> None:
        self._cursor = None

    def _seek(self, key: bytes) -> bytes | None:
        with self._translated:
            self._cursor.seek(key)
            self._cursor.status()
            return self._cursor.key() if self._cursor.valid() else None


class RocksStore:
    """With ``log=False`` a crash loses the latest writes, each whole, so something else must hold them."""

    def __init__(self, path: Path, log: bool = True, *, accept_loss: bool = False) -> None:
        self.path, self._log, self._translated = path, log, _Translation(path, _RESTORE if log else "")
        self._snapshots, self._padding = WeakSet[Snapshot](), Padding(path)
        self._shrunk = 0  # blocks deleted, less blocks written, since the store was last at its largest
        path.mkdir(parents=True, exist_ok=True, mode=0o700)
        if log and not accept_loss and not _is_whole(path):
            raise DamagedStateError(
                f"the write-ahead log in {path} is damaged, and events that were acknowledged cannot be read. "
                f"Nothing has been changed. Put back a copy of the data folder, or give up all that came after the "
                f"damage with `hedgerow recover --data {shlex.quote(str(path.parent))}`."
            )
        with self._translated:
            self.db = Rdict(str(path), options())
            if log:
                self._synced = self.db.latest_sequence_number()
                self._sync_mark = FileIO(os.open(path / SYNC_MARK, os.O_WRONLY | os.O_CREAT, 0o600), "w")
                self._move_sync_mark()
                os.fsync(self._sync_mark)  # It may have moved down, which must not be undone.
            self._scrubber = Scrubber(self.db)

    def get(self, key: bytes) -> bytes | None:
        with self._translated:
            return self.db.get(key)

    def get_many(self, keys: list[bytes]) -> list[bytes | None]:
        with self._translated:
            return self.db.get(keys)  # type: ignore[arg-type, return-value]

    def scan(self, prefix: bytes, after: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        with self._translated:
            cursor = self.db.iter()
            cursor.seek(max(prefix, after + b"\0" if after else b""))
            while cursor.valid() and (key := cursor.key()).startswith(prefix):
                yield key, cursor.value()
                cursor.next()
            cursor.status()

    def snapshot(self) -> Snapshot:
        self._snapshots.add(snapshot := Snapshot(self.db, self._translated))
        return snapshot

    def write(self, changes: Mapping[bytes, bytes | None], sync: bool = False) -> None:
        """All or nothing. With ``sync`` it survives a loss of power."""
        batch, erased, shrunk = WriteBatch(raw_mode=True), False, self._shrunk
        for key, value in changes.items():
            if value is None:
                batch.delete(key)
                erased |= key[:1] == TENANT_PREFIX
                shrunk += key[:1] == BLOCK_PREFIX
            else:
                batch.put(key, value)
                shrunk -= key[:1] == BLOCK_PREFIX
        self._shrunk, synced = max(0, shrunk), sync and self._log
        if erased:
            batch.put(SCRUB_KEY, b"")
        with self._translated, self._scrubber.lock:
            if synced:
                self._padding.make_room(batch.size_in_bytes())
            self.db.write(batch, _write_options(sync, self._log))
            if synced:
                self._move_sync_mark()
            if erased:
                self._scrubber.request()
            # Deletions take no room in the memtable, so without a flush their space would never be given back.
            if self._shrunk > SHRINK_BLOCKS:
                self.db.flush(wait=False)
                self._shrunk = 0

    def close(self) -> None:
        for snapshot in self._snapshots:  # Each would keep the store open, and locked.
            snapshot.close()
        self._scrubber.finish()
        with self._translated:
            if self._log:
                self._sync_mark.close()
            self.db.close()

    def _move_sync_mark(self) -> None:
        """It follows the log, so if a crash loses its latest value, it only promises less."""
        previous, self._synced = self._synced, self.db.latest_sequence_number()
        os.pwrite(self._sync_mark.fileno(), _SEQUENCES.pack(previous, self._synced), 0)
