"""Reads stored values that can be done without."""

import logging
from collections.abc import Iterator

from hedgerow.engine.storage.store import StateStore
from hedgerow.errors import DamagedStateError

log = logging.getLogger(__name__)


def read(store: StateStore, key: bytes) -> memoryview | None:
    """The value, or None if it is missing or damaged."""
    try:
        return store.get(key)
    except DamagedStateError as error:
        log.warning("%s, so a part of the history is left out", error)
        return None


def read_all(store: StateStore, prefix: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """The committed entries with this prefix, but for those that are damaged."""
    key = b""
    while True:
        try:
            for key, value in store.scan(prefix, key):  # noqa: B020
                yield key, value
            return
        except DamagedStateError:
            key = next(store.keys(prefix, key))


def tenant_prefix(code: int) -> bytes:
    """The start of the keys of a tenant's points, marks and rejections."""
    return b"h" + code.to_bytes(8)
