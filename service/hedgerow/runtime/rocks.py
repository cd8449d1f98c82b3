"""RocksDB as the engine's store."""

from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

from rocksdict import BlockBasedOptions, Cache, DBCompressionType, Options, Rdict, WriteBatch, WriteOptions

from hedgerow.engine.storage.store import PAGE_PREFIX, TENANT_PREFIX
from hedgerow.errors import DamagedStateError, HedgerowError
from hedgerow.runtime.scrubbing import OWED, Scrubber

MB = 2**20
SHRINK_PAGES = 2000  # about 16 MB


class StorageError(HedgerowError):
    """The data folder cannot be used: it is full, locked by another process, or not writable."""


@cache
def _block_cache() -> Cache:
    return Cache(64 * MB)


def options() -> Options:
    """Most of the bytes are pages of floats that are written once and soon deleted, so nothing is compressed."""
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


class _Translation:
    """A context that gives rocksdict's bare exceptions a type."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type | None, error: BaseException | None, _: object) -> None:
        if kind is Exception:
            damaged = str(error).startswith("Corruption") or "No such file" in str(error)
            hint = " Is another Hedgerow process using it?" if "lock" in str(error).split() else ""
            message = f"the data in {self._path} failed: {error}.{hint}"
            raise (DamagedStateError if damaged else StorageError)(message) from None


class RocksStore:
    """With ``log=False`` a crash loses the latest writes, each whole, so something else must hold them."""

    def __init__(self, path: Path, log: bool = True) -> None:
        self.path, self._log, self._translated = path, log, _Translation(path)
        self._shrunk = 0  # pages deleted, less pages written, since the store was last at its largest
        path.mkdir(parents=True, exist_ok=True, mode=0o700)
        with self._translated:
            self.db = Rdict(str(path), options())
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

    def write(self, changes: Mapping[bytes, bytes | None], sync: bool = False) -> None:
        """All or nothing. With ``sync`` it survives a loss of power."""
        batch, how, erased = WriteBatch(raw_mode=True), WriteOptions(), False
        for key, value in changes.items():
            if value is None:
                batch.delete(key)
                erased |= key.startswith(TENANT_PREFIX)
            else:
                batch.put(key, value)
        pages = [value is None for key, value in changes.items() if key.startswith(PAGE_PREFIX)]
        self._shrunk = max(0, self._shrunk + 2 * sum(pages) - len(pages))
        how.sync, how.disable_wal = sync, not self._log  # type: ignore[method-assign, assignment]
        if erased:
            batch.put(OWED, b"")
        with self._translated, self._scrubber.lock:
            self.db.write(batch, how)
            if erased:
                self._scrubber.owe()
            # Deletions take no room in the memtable, so without a flush their space would never be given back.
            if self._shrunk > SHRINK_PAGES:
                self.db.flush(wait=False)
                self._shrunk = 0

    def close(self) -> None:
        self._scrubber.finish()
        with self._translated:
            self.db.close()
