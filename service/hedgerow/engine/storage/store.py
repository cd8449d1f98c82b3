"""The engine's stored form: checked values under short keys.

====  =========================  ==========================================================================
key   followed by                holds
====  =========================  ==========================================================================
f                                the format version, as plain digits
a                                the partition's clock and totals, by name
y     a number                   a schema: the fields of rows and tickets, as one release writes them
e     a digest                   a description that tenants share: settings, and the names of all fields
n     a digest                   how many tenants share it
m     a tenant's name            its description if that is too large to share; otherwise nothing
t     a tenant's code            its checkpoint: its counters and its learner's state
z     a page number              the log: all tenants' journals, which go on from their checkpoints
r     a tenant's code            a note that its deadlines have changed since some of its rows were written
g     a tenant's code            its page-replacement feed
w     a tenant's code, an id     a question that waits for more advice
v     a tenant's code, a target  a series at a target time: its truth, and how many questions are about it
q     a target, a number         one of those questions
b     a tenant's code, a number  events that wait for the tenant's turn
h     a tenant's code            the points of its curves, its marks and its latest rejections; see ``history``
j     a name, a tenant's or not  how many events with that name were rejected, by reason
i                                the index of all tenants; see ``history.index``
k     a tenant's code            the backup that it was restored from
x     a tenant's code            its name, while it is being restored
p     a block number             rows: pending questions, labels that wait, and remembered ids
l     a group of blocks          which of their rows are live
o     a number                   where an early label came from, should it end as an orphan
u     a number                   tenants whose last change is not yet on the regret topic
c, s                             format 1's totals and tenants, until they are next written
+     a key and a count          the further parts of a large value
d, !                             left to the driver
====  =========================  ==========================================================================
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any, Protocol, runtime_checkable

from xxhash import xxh3_64_digest, xxh3_64_intdigest

from hedgerow.errors import DamagedStateError, StateError

STORE_FORMAT = 2
WHOLE_BYTES = 100_000  # A larger value is split.
PART_BYTES = 16_384
MOST_PARTS = 2**20
FORMAT_KEY, TENANT_PREFIX, CHECKPOINT_PREFIX, BLOCK_PREFIX, LOG_PREFIX = b"f", b"m", b"t", b"p", b"z"
# What a backup copies with a tenant. A kind of state that is listed here needs no other code to be backed up.
OWNED = (b"s", b"t", b"r", b"g", b"w", b"v", b"q", b"b", b"h")  # These keys go on with the tenant's code,
NAMED = (TENANT_PREFIX, b"j")  # and these with its name.
RESTORED_PREFIX, RESTORING_PREFIX = b"k", b"x"
_WHOLE = bytes(4)  # Each value ends with its number of further parts.


class Store(Protocol):
    """Committed state, as a driver lends it to the engine."""

    def get(self, key: bytes) -> bytes | None: ...

    def get_many(self, keys: list[bytes]) -> Sequence[bytes | None]: ...

    def scan(self, prefix: bytes, after: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        """The entries whose keys start with ``prefix`` and sort after the whole key ``after``, in order."""


@runtime_checkable
class Snapshots(Protocol):
    """A store that can be backed up."""

    def snapshot(self) -> Store:
        """The entries as they are now, whatever is written later."""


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

    def snapshot(self) -> "MemoryStore":
        copy = MemoryStore()
        copy.entries = dict(self.entries)
        return copy

    def write(self, changes: Mapping[bytes, bytes | None]) -> None:
        for key, value in changes.items():
            if value is None:
                self.entries.pop(key, None)
            else:
                self.entries[key] = value


def check_format(stored: bytes | None) -> None:
    if stored not in (None, *(b"%d" % known for known in range(1, STORE_FORMAT + 1))):
        raise StateError(
            f"the stored state has format {(stored or b'')[:10].decode('ascii', 'replace')}, and this release reads "
            f"up to format {STORE_FORMAT}: run the release that wrote it, or a later one. Nothing was changed."
        )


class StateStore:
    """A store with the current batch's changes on top. It checks what it reads, and splits what is large.

    Only the parts that differ are written again, so a large state that changes in a few places is cheap to store.
    A large value must be read before it is replaced or deleted, so that its parts are known.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._changes: dict[bytes, bytes | None] = {}
        self._parts: dict[bytes, list[int]] = {}  # the digests of each large value's further parts
        stored = store.get(FORMAT_KEY)
        check_format(stored)
        self._marked = stored == b"%d" % STORE_FORMAT

    def get(self, key: bytes) -> memoryview | None:
        stored = self._raw(key)
        return None if stored is None else self._open(key, stored)

    def has(self, key: bytes) -> bool:
        """The value is not checked."""
        return self._raw(key) is not None

    def need(self, keys: list[bytes]) -> list[memoryview]:
        """Values that must exist."""
        return list(map(self._open, keys, self._raws(keys)))

    def scan(self, prefix: bytes, after: bytes = b"") -> Iterator[tuple[bytes, memoryview]]:
        """Committed entries only."""
        return ((key, self._open(key, value)) for key, value in self._store.scan(prefix, after))

    def keys(self, prefix: bytes, after: bytes = b"") -> Iterator[bytes]:
        """Committed keys only. Their values are not checked."""
        return (key for key, _ in self._store.scan(prefix, after))

    def put(self, key: bytes, value: Any) -> None:
        """Store bytes, or a contiguous array."""
        sealed = b"".join((value, xxh3_64_digest(value), _WHOLE))
        if len(sealed) > WHOLE_BYTES:
            first, *rest = (sealed[at : at + PART_BYTES] for at in range(0, len(sealed), PART_BYTES))
            self._replace_parts(key, rest)
            sealed = first + len(rest).to_bytes(4)
        elif key in self._parts:
            self._replace_parts(key, [])
        self._changes[key] = sealed

    def put_damaged(self, key: bytes, stored: bytes) -> None:
        """Keep a value from another store that failed its check there, exactly as it was."""
        self._changes[key] = stored

    def delete(self, key: bytes) -> None:
        if key in self._parts:
            self._replace_parts(key, [])
        self._changes[key] = None

    def delete_all(self, prefix: bytes) -> None:
        """Delete every key with this prefix, even one whose value is damaged."""
        prefixes = prefix, b"+" + prefix
        unwritten = [key for key in self._changes if key.startswith(prefixes)]
        for key in (*self.keys(prefixes[0]), *self.keys(prefixes[1]), *unwritten):
            self._changes[key] = None
            self._parts.pop(key, None)

    def take_changes(self) -> dict[bytes, bytes | None]:
        changes, self._changes = self._changes, {}
        if changes and not self._marked:
            changes, self._marked = {FORMAT_KEY: b"%d" % STORE_FORMAT} | changes, True
        return changes

    @property
    def changed(self) -> bool:
        return bool(self._changes)

    def _raw(self, key: bytes) -> bytes | None:
        return self._changes[key] if key in self._changes else self._store.get(key)

    def _raws(self, keys: list[bytes]) -> list[bytes]:
        found = zip(keys, self._store.get_many(keys), strict=True)
        return [self._changes.get(key, value) or b"" for key, value in found]

    def _replace_parts(self, key: bytes, parts: list[bytes]) -> None:
        digests = list(map(xxh3_64_intdigest, parts))
        for number, (old, new, part) in enumerate(zip_longest(self._parts.pop(key, ()), digests, parts)):
            if old != new:
                self._changes[_part_key(key, number)] = part
        if digests:
            self._parts[key] = digests

    def _open(self, key: bytes, stored: bytes) -> memoryview:
        count = int.from_bytes(stored[-4:])
        if 0 < count < MOST_PARTS and len(stored) == PART_BYTES + 4:
            parts = self._raws([_part_key(key, number) for number in range(count)])
            self._parts[key] = list(map(xxh3_64_intdigest, parts))
            stored = b"".join([stored[:-4], *parts])
        value = memoryview(stored)[:-12]
        if xxh3_64_digest(value) + _WHOLE != stored[-12:]:
            raise DamagedStateError(f"the stored value under the key {key[:40]!r} is damaged or missing")
        return value


def _part_key(key: bytes, number: int) -> bytes:
    return b"+" + key + number.to_bytes(4)
