"""A tenant's checkpoint, and reading the tenant back from that and its journal. See ``storage.journal``.

format 2   the digest of its description, its name, its troubles, its stored head and learner's state, a journal's start
format 1   its name, the digest of its description, its stored head, its learner's state

The head and the state are compressed, unless they are so large that the store would write only the parts that change.
"""

import struct
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

import msgspec
import numpy as np
from cramjam import lz4

from hedgerow.engine.feeds import Feed
from hedgerow.engine.head import AT, SAVED_AT, STORED, STORED_WORDS
from hedgerow.engine.storage import journal
from hedgerow.engine.storage.descriptions import DIGEST, UNWRITTEN, Description, Descriptions
from hedgerow.engine.storage.log import Log
from hedgerow.engine.storage.schemas import Schemas
from hedgerow.engine.storage.store import CHECKPOINT_PREFIX, WHOLE_BYTES, StateStore
from hedgerow.engine.tenant import Tenant, Troubles
from hedgerow.errors import DamagedStateError, StateError
from hedgerow.events.config import Limits
from hedgerow.events.settings import TenantSettings
from hedgerow.jit import Words
from hedgerow.learners.draws import tenant_code
from hedgerow.model.model import Model
from hedgerow.model.plan import Plan

# The digest, then the bytes of the name, the troubles and the body, and whether that is compressed.
_SIZES = struct.Struct(f"<{DIGEST}sHIQ?")
_EXISTS, _WHOLE = AT["exists"], AT["whole"]


class Found(NamedTuple):
    """A stored tenant with only its name, and what it takes to give it the rest."""

    tenant: Tenant
    body: memoryview
    entries: memoryview


class Checkpoints:
    """``prepare`` gives the compiled plan of some settings."""

    def __init__(
        self,
        store: StateStore,
        log: Log,
        schemas: Schemas,
        limits: Limits,
        prepare: Callable[[TenantSettings], Plan | None],
    ) -> None:
        self._store, self._log, self._schemas, self._limits, self._prepare = store, log, schemas, limits, prepare
        self.descriptions = Descriptions(store, schemas.current)
        self.format_1 = 0  # how many tenants are still stored in format 1

    def write(self, tenant: Tenant) -> None:
        if not tenant.described:
            self._leave_format_1(tenant)
            self.descriptions.describe(tenant)
        troubles = msgspec.msgpack.encode(tenant.troubles, order="sorted") if tenant.troubles else b""
        body = b"".join((tenant.head[:STORED_WORDS].data, tenant.model.state.data if tenant.model else b""))
        packed = lz4.compress_block(body) if len(body) < WHOLE_BYTES else body
        sizes = _SIZES.pack(tenant.description, len(tenant.key), len(troubles), len(packed), packed is not body)
        self._store.put(_key(tenant.code), b"".join((sizes, tenant.key, troubles, packed)))
        self._log.end(tenant.code)

    def attach_journal(self, code: int) -> None:
        """Move a tenant's journal from the log to the end of its checkpoint. That needs no learner."""
        entries = self._log.read(code)
        with suppress(DamagedStateError):  # The journal of a damaged checkpoint is of no use.
            self._store.put(_key(code), b"".join((*self._store.need([_key(code)]), entries)))
        self._log.end(code)

    def delete(self, tenant: Tenant) -> None:
        self._leave_format_1(tenant)
        self.descriptions.release(tenant)
        self._log.end(tenant.code)
        for prefix in (b"s", CHECKPOINT_PREFIX, b"g", b"h"):
            self._store.delete_all(prefix + tenant.code.to_bytes(8))

    def find(self, code: int) -> Found | None:
        if (stored := self._store.get(_key(code))) is not None:
            digest, name, troubles, size, is_packed = _SIZES.unpack_from(stored)
            name, troubles = _SIZES.size + name, _SIZES.size + name + troubles
            tenant = Tenant(str(stored[_SIZES.size : name], "utf-8"))
            if name < troubles:
                tenant.troubles = msgspec.msgpack.decode(stored[name:troubles], type=Troubles)
            tenant.description, body, entries = digest, stored[troubles : troubles + size], stored[troubles + size :]
            body = memoryview(lz4.decompress_block(body)) if is_packed else body
        elif self.format_1 and (stored := self._store.get(b"s" + code.to_bytes(8))) is not None:
            name = 2 + int.from_bytes(stored[:2])
            tenant, body, entries = Tenant(str(stored[2:name], "utf-8")), stored[name:], stored[:0]
            tenant.description = UNWRITTEN
        else:
            return None
        tenant.head[_EXISTS] = 1
        return Found(tenant, body, entries)

    def restore(self, found: Found) -> None:
        """If this raises, the tenant has as much of its settings and counters as could be read."""
        tenant, (description, state, entries) = found.tenant, self._read_outline(found)
        if not description.prepared:
            description.prepare(self._prepare(description.settings))
        if description.plan is None:
            tenant.equip(tenant.settings, None, Feed.load(self._store, tenant.code, tenant.settings, self._limits))
        else:
            tenant.equip(tenant.settings, model := Model.load(description.plan, description.model, state))
            if description.is_current is None:
                description.is_current = model.schema() == description.model
        if description.head is STORED and description.schema == self._schemas.current:
            tenant.described = description.is_current is not False
            tenant.head[_WHOLE] = not tenant.described
        if len(entries):
            self._replay(tenant, entries, description.schema)

    def outline(self, name: str) -> Tenant:
        """A tenant with as much of its settings and counters as can be read, and no learner."""
        found = None
        with suppress(StateError, ValueError):
            if found := self.find(tenant_code(name)):
                self._read_outline(found)
        return found.tenant if found else Tenant(name)

    def _read_outline(self, found: Found) -> tuple[Description, Words, Words]:
        """Give a tenant its settings and counters. Returns its description, its learner's state and its journal."""
        tenant, body, attached = found
        if tenant.description:
            description = self.descriptions.read(tenant.description, tenant.key)
        else:
            description, body = self.descriptions.read_format_1(bytes(body[:DIGEST]), tenant.key), body[DIGEST:]
        tenant.settings, words, head = description.settings, np.frombuffer(body).copy(), tenant.head
        counters = words[: len(description.head)].view(np.int64)
        entries = np.frombuffer(bytearray().join((attached, self._log.read(tenant.code))))
        if len(entries):
            journal.add_counters(counters, entries)
        ours, theirs = _places(description.head)
        head[ours] = counters[theirs]
        head[SAVED_AT:] = head[:STORED_WORDS]
        return description, words[len(counters) :], entries

    def _replay(self, tenant: Tenant, entries: Words, schema: int) -> None:
        if schema != self._schemas.current:
            upgrade = partial(self._schemas.upgrade_ticket, number=schema, model=tenant.model)
            entries = journal.with_tickets(entries, upgrade)
        journal.replay(tenant.address, entries)

    def _leave_format_1(self, tenant: Tenant) -> None:
        if tenant.description == UNWRITTEN:
            self._store.delete(b"s" + tenant.code.to_bytes(8))
            self.format_1 -= 1


def _key(code: int) -> bytes:
    return CHECKPOINT_PREFIX + code.to_bytes(8)


@cache
def _places(names: tuple[str, ...]) -> tuple[slice | list[int], slice | list[int]]:
    """Where the fields that a stored head shares with today's lie in each."""
    if names == STORED:
        return slice(STORED_WORDS), slice(STORED_WORDS)
    shared = [name for name in names if name in STORED]
    return [AT[name] for name in shared], [names.index(name) for name in shared]
