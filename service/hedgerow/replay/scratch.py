"""The state of a replay, which is thrown away."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hedgerow.engine.storage.store import MemoryStore

IN_MEMORY = 2**25  # bytes


class ScratchStore:
    """A store that moves from memory to a temporary RocksDB once it is large."""

    def __init__(self) -> None:
        self._store: Any = MemoryStore()
        self._written = 0
        self._cleanup = ExitStack()

    def get(self, key: bytes) -> bytes | None:
        return self._store.get(key)

    def get_many(self, keys: list[bytes]) -> Sequence[bytes | None]:
        return self._store.get_many(keys)

    def scan(self, prefix: bytes, after: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        return self._store.scan(prefix, after)

    def write(self, changes: Mapping[bytes, bytes | None]) -> None:
        self._store.write(changes)
        if isinstance(self._store, MemoryStore):
            self._written += sum(map(len, filter(None, changes.values())))
            if self._written > IN_MEMORY // 2:
                self._written = 0
                if sum(map(len, self._store.entries.values())) > IN_MEMORY:
                    self._spill()

    def close(self) -> None:
        self._cleanup.close()

    def _spill(self) -> None:
        from hedgerow.runtime.rocks import RocksStore

        folder = self._cleanup.enter_context(TemporaryDirectory(prefix="hedgerow-"))
        rocks = self._cleanup.enter_context(closing(RocksStore(Path(folder), log=False)))
        rocks.write(self._store.entries)
        self._store = rocks
