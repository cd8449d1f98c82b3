"""The engine's stored form: checked values under short keys.

====  =====================  =========================================================
key   followed by            holds
====  =====================  =========================================================
f                            the format version, as plain digits
c                            the partition's clock and totals
m     a tenant's name        its settings and the names of its columns
s     a tenant's code        its counters, its learner's state and its name
p     a page number          rows: pending questions, early labels and remembered ids
l     a group of pages       which of their rows are live
o     a serial number        where an early label came from, should it end as an orphan
u     a serial number        tenants whose last change is not yet on the regret topic
g     a tenant's code        its page-replacement feed
+     a key and a count      the further parts of a large value
d                            left to the driver
====  =====================  =========================================================
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

from xxhash import xxh3_64_digest

from hedgerow.errors import DamagedStateError, StateError
from hedgerow.events.settings import STATE_FORMAT

PART_BYTES = 500_000
FORMAT_KEY, TENANT_PREFIX, PAGE_PREFIX = b"f", b"m", b"p"
_WHOLE = bytes(2)  # Each value ends with its number of further parts.


class Store(Protocol):
    """Committed state, as a driver lends it to the engine."""

    def get(self, key: bytes) -> bytes | None: ...

    def get_many(self, keys: list[bytes]) -> Sequence[bytes | None]: ...

    def scan(self, prefix: bytes, after: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        """The entries whose keys start with ``prefix`` and sort after the whole key ``after``, in order."""


class MemoryStore:
    def __init__(self) -> None:
        self.entries: dict[bytes, bytes] = {}

    def get(self, key: bytes) -> bytes | None:
        return self.entries.get(key)

    def get_many(self, keys: list[bytes]) -> list[bytes | None]:
        return [self.entries.get(key) for key in keys]

    def scan(self, prefix: bytes, after: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        keys = sorted(key for key in self.entries if key.startswith(prefix) and key > after)
        return ((key, self.entries[key]) for key in keys)

    def write(self, changes: Mapping[bytes, bytes | None]) -> None:
        for key, value in changes.items():
            if value is None:
                self.entries.pop(key, None)
            else:
                self.entries[key] = value


def check_format(stored: bytes | None) -> None:
    if stored not in (None, b"%d" % STATE_FORMAT):
        raise StateError(
            f"the stored state has format {(stored or b'')[:10].decode('ascii', 'replace')}, and this release reads "
            f"format {STATE_FORMAT}: run the release that wrote it, or a later one. Nothing was changed."
        )


class Table:
    """A store with the current batch's changes on top. It checks what it reads, and splits what is large.

    A large value must be read before it is replaced or deleted, so that its parts are known.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._changes: dict[bytes, bytes | None] = {}
        self._parts: dict[bytes, int] = {}
        stored = store.get(FORMAT_KEY)
        check_format(stored)
        self._marked = stored is not None

    def get(self, key: bytes) -> memoryview | None:
        stored = self._raw(key)
        return None if stored is None else self._open(key, stored)

    def need(self, keys: list[bytes]) -> list[memoryview]:
        """Values that must exist."""
        found = [self._changes.get(key, value) for key, value in zip(keys, self._store.get_many(keys), strict=True)]
        return [self._open(key, value or b"") for key, value in zip(keys, found, strict=True)]

    def scan(self, prefix: bytes, after: bytes = b"") -> Iterator[tuple[bytes, memoryview]]:
        """Committed entries only."""
        return ((key, self._open(key, value)) for key, value in self._store.scan(prefix, after))

    def put(self, key: bytes, value: Any) -> None:
        """Store bytes, or a contiguous array."""
        sealed = b"".join((value, xxh3_64_digest(value), _WHOLE))
        if self._parts:
            self._drop_parts(key)
        if len(sealed) > PART_BYTES:
            first, *rest = (sealed[at : at + PART_BYTES] for at in range(0, len(sealed), PART_BYTES))
            self._changes.update({_part_key(key, number): part for number, part in enumerate(rest)})
            self._parts[key], sealed = len(rest), first + len(rest).to_bytes(2)
        self._changes[key] = sealed

    def delete(self, key: bytes) -> None:
        self._drop_parts(key)
        self._changes[key] = None

    def take_changes(self) -> dict[bytes, bytes | None]:
        changes, self._changes = self._changes, {}
        if changes and not self._marked:
            changes, self._marked = {FORMAT_KEY: b"%d" % STATE_FORMAT} | changes, True
        return changes

    @property
    def changed(self) -> bool:
        return bool(self._changes)

    def _raw(self, key: bytes) -> bytes | None:
        return self._changes[key] if key in self._changes else self._store.get(key)

    def _drop_parts(self, key: bytes) -> None:
        for number in range(self._parts.pop(key, 0)):
            self._changes[_part_key(key, number)] = None

    def _open(self, key: bytes, stored: bytes) -> memoryview:
        if stored[-2:] != _WHOLE:
            count = self._parts[key] = int.from_bytes(stored[-2:])
            stored = b"".join([stored[:-2], *(self._raw(_part_key(key, number)) or b"" for number in range(count))])
        value = memoryview(stored)[:-10]
        if xxh3_64_digest(value) + _WHOLE != stored[-10:]:
            raise DamagedStateError(f"the stored value under the key {key[:40]!r} is damaged or missing")
        return value


def _part_key(key: bytes, number: int) -> bytes:
    return b"+" + key + number.to_bytes(2)
