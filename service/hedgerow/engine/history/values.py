"""Reads stored values that can be done without."""

import logging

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


def tenant_prefix(code: int) -> bytes:
    """The start of the keys of a tenant's points, marks and rejections."""
    return b"h" + code.to_bytes(8)
