"""Makes the pieces of a backup from a snapshot of a partition's store. It loads no learner, and changes nothing."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, groupby
from typing import TypeVar

import numpy as np

from hedgerow.engine.backlog import decode_chunk
from hedgerow.engine.backup import rows
from hedgerow.engine.backup.pieces import Listed, Piece, Roster, Value, Values, owner_of
from hedgerow.engine.join import turns
from hedgerow.engine.storage.arena import GROUP
from hedgerow.engine.storage.checkpoints import Checkpoints
from hedgerow.engine.storage.descriptions import DIGEST, OWN
from hedgerow.engine.storage.log import Log
from hedgerow.engine.storage.schemas import Schemas
from hedgerow.engine.storage.store import (
    BLOCK_PREFIX,
    CHECKPOINT_PREFIX,
    NAMED,
    OWNED,
    RESTORING_PREFIX,
    TENANT_PREFIX,
    StateStore,
    Store,
)
from hedgerow.errors import DamagedStateError, InputError
from hedgerow.events.config import Limits
from hedgerow.events.decoding import address_of
from hedgerow.learners.draws import tenant_code

T = TypeVar("T")
PIECE_BYTES, PIECE_TIME = 2**19, turns.TURN // 5  # A piece ends with the member that passes either.
READ_AT_START = (b"r", b"w", b"v", b"b")  # Damage under these keys would keep a whole partition from opening.


def read_pieces(snapshot: Store, clock: int, limits: Limits) -> Iterator[Piece]:
    store = StateStore(snapshot)
    if unfinished := next(store.scan(RESTORING_PREFIX), None):
        raise InputError(
            f"the restore of the tenant {str(unfinished[1], 'utf-8')!r} is not finished. Let it end, run it again, "
            "or delete the tenants that it left in quarantine",
            "quarantined",
        )
    schemas, log = Schemas(store), Log(store, 0)
    checkpoints = Checkpoints(store, log, schemas, limits, lambda _: None)
    listed = chain(_stored_tenants(store, checkpoints), _deferred_tenants(store))
    for tenants in _groups(listed, lambda tenant: len(tenant.name)):
        yield Roster(tenants, clock)
    for values in _groups(_values(store, snapshot, log), lambda value: len(value.key) + len(value.value)):
        digests = {value.description for value in values if value.description}
        yield Values(values, {digest: _description(store, digest) for digest in digests}, schemas.known)
    for blocks in _groups(_blocks(store), lambda block: len(block[0])):
        yield rows.take_out(store, schemas, blocks)


def _groups(members: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    group, size, began = list[T](), 0, turns.nanoseconds()
    for member in members:
        group.append(member)
        size += size_of(member)
        if size > PIECE_BYTES or turns.nanoseconds() > began + PIECE_TIME:
            yield group
            group, size, began = [], 0, turns.nanoseconds()
    if group:
        yield group


def _stored_tenants(store: StateStore, checkpoints: Checkpoints) -> Iterator[Listed]:
    checkpoints.format_1 = 1  # There may be some.
    for key in store.keys(TENANT_PREFIX):
        name = key[1:].decode()
        yield Listed(name, checkpoints.outline(name)["pending"])


def _deferred_tenants(store: StateStore) -> Iterator[Listed]:
    """Those that their deferred events are yet to create."""
    for code, chunks in groupby(store.scan(b"b"), lambda entry: owner_of(entry[0])):
        names = (address_of(event.value)[0] for _, chunk in chunks for event in decode_chunk(chunk))
        name = next((name for name in names if name and tenant_code(name) == code), None)
        if name and not store.has(TENANT_PREFIX + name.encode()):
            yield Listed(name, exists=False)


def _values(store: StateStore, snapshot: Store, log: Log) -> Iterator[Value]:
    """A checkpoint gets its journal attached. A damaged value keeps its tenant in quarantine, after a restore too."""
    for key in chain.from_iterable(map(store.keys, (*NAMED, *OWNED))):
        try:
            value = bytes(store.need([key])[0])
        except DamagedStateError:
            if key[:1] in READ_AT_START:
                raise
            yield Value(key, snapshot.get(key) or b"", damaged=True)
            continue
        if key[:1] == CHECKPOINT_PREFIX:
            yield Value(key, value + log.read(owner_of(key)), None if value[:DIGEST] == OWN else value[:DIGEST])
        else:
            yield Value(key, value)


def _description(store: StateStore, digest: bytes) -> bytes:
    """Nothing, if it is damaged."""
    with suppress(DamagedStateError):
        return bytes(store.get(b"e" + digest) or b"")
    return b""


def _blocks(store: StateStore) -> Iterator[tuple[memoryview, int]]:
    for key, masks in store.scan(b"l"):
        for number, mask in enumerate(np.frombuffer(masks, np.int64).tolist(), GROUP * int.from_bytes(key[1:])):
            if mask:
                yield store.need([BLOCK_PREFIX + number.to_bytes(4)])[0], mask
