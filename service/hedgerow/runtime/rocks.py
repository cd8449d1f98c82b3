"""RocksDB as the engine's store."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from rocksdict import BlockBasedOptions, Cache, DBCompressionType, Options, Rdict, WriteBatch, WriteOptions

from hedgerow.errors import DamagedStateError, HedgerowError

MB = 2**20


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
    chosen.set_max_open_files(512)
    chosen.set_keep_log_file_num(2)
    chosen.set_max_log_file_size(MB)
    return chosen


@contextmanager
def _translated(path: Path) -> Iterator[None]:
    """rocksdict raises bare exceptions."""
    try:
        yield
    except Exception as error:
        if type(error) is not Exception:
            raise
        damaged = str(error).startswith("Corruption") or "No such file" in str(error)
        hint = " Is another Hedgerow process using it?" if "lock" in str(error).split() else ""
        raise (DamagedStateError if damaged else StorageError)(f"the data in {path} failed: {error}.{hint}") from None


class RocksStore:
    """With ``log=False`` a crash loses the latest writes, each whole, so something else must hold them."""

    def __init__(self, path: Path, log: bool = True) -> None:
        self.path, self._log = path, log
        path.mkdir(parents=True, exist_ok=True, mode=0o700)
        with _translated(path):
            self.db = Rdict(str(path), options())

    def get(self, key: bytes) -> bytes | None:
        return self.get_many([key])[0]

    def get_many(self, keys: list[bytes]) -> list[bytes | None]:
        with _translated(self.path):
            return self.db.get(keys)  # type: ignore[arg-type, return-value]

    def scan(self, prefix: bytes, after: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        with _translated(self.path):
            cursor = self.db.iter()
            cursor.seek(max(prefix, after + b"\0" if after else b""))
            while cursor.valid() and (key := cursor.key()).startswith(prefix):
                yield key, cursor.value()
                cursor.next()
            cursor.status()

    def write(self, changes: Mapping[bytes, bytes | None], sync: bool = False) -> None:
        """All or nothing. With ``sync`` it survives a loss of power."""
        batch, how = WriteBatch(raw_mode=True), WriteOptions()
        for key, value in changes.items():
            if value is None:
                batch.delete(key)
            else:
                batch.put(key, value)
        how.sync, how.disable_wal = sync, not self._log
        with _translated(self.path):
            self.db.write(batch, how)

    def close(self) -> None:
        with _translated(self.path):
            self.db.close()
