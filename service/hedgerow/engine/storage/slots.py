"""One tenant's stored values: writing its slots, and reading it back from them. See ``storage.journal``.

slot 0        the digest of its description, its name, its troubles, its stored head, its learner's state
other slots   its stored head, entries of the journal
format 1      one value: its name, the digest of its description, its stored head, its learner's state
"""

import struct
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial

import msgspec
import numpy as np

from hedgerow.engine.feeds import Feed
from hedgerow.engine.head import AT, STORED, STORED_WORDS
from hedgerow.engine.storage import journal
from hedgerow.engine.storage.descriptions import DIGEST, UNWRITTEN, Description, Descriptions
from hedgerow.engine.storage.schemas import Schemas
from hedgerow.engine.storage.store import StateStore
from hedgerow.engine.tenant import Tenant, Troubles
from hedgerow.errors import StateError
from hedgerow.events.config import Limits
from hedgerow.events.settings import TenantSettings
from hedgerow.jit import Words
from hedgerow.learners.draws import tenant_code
from hedgerow.model.model import Model
from hedgerow.model.plan import Plan

_SIZES = struct.Struct(f"<{DIGEST}sHI")  # the digest, then the bytes of the name and of the troubles
_SLOT_KEY = struct.Struct(">cqB").pack
_EXISTS, _WHOLE, _SLOT, _WORDS = (AT[name] for name in ("exists", "whole", "slot", "journal_words"))


class Slots:
    """``prepare`` gives the compiled plan of some settings."""

    def __init__(
        self, store: StateStore, schemas: Schemas, limits: Limits, prepare: Callable[[TenantSettings], Plan | None]
    ) -> None:
        self._store, self._schemas, self._limits, self._prepare = store, schemas, limits, prepare
        self.descriptions = Descriptions(store, schemas.current)
        self.format_1 = 0  # how many tenants are still stored in format 1

    def write(self, tenant: Tenant, slot: int, words: memoryview) -> None:
        """``words`` are the tenant's share of ``journal.collect``."""
        if slot:
            self._store.put(_SLOT_KEY(b"t", tenant.code, slot), words)
            return
        if not tenant.described:
            self._leave_format_1(tenant)
            self.descriptions.describe(tenant)
        troubles = msgspec.msgpack.encode(tenant.troubles, order="sorted") if tenant.troubles else b""
        sizes = _SIZES.pack(tenant.description, len(tenant.key), len(troubles))
        state = tenant.model.state.data if tenant.model else b""
        self._store.put(_SLOT_KEY(b"t", tenant.code, 0), b"".join((sizes, tenant.key, troubles, words, state)))

    def delete(self, tenant: Tenant) -> None:
        self._leave_format_1(tenant)
        self.descriptions.release(tenant)
        for prefix in (b"s", b"t", b"g", b"h"):
            self._store.delete_all(prefix + tenant.code.to_bytes(8))

    def save(self) -> None:
        self.descriptions.save()

    def find(self, code: int) -> tuple[Tenant, memoryview] | None:
        """A stored tenant with only its name, and what ``restore`` needs to give it the rest."""
        if (stored := self._store.get(_SLOT_KEY(b"t", code, 0))) is not None:
            digest, name, troubles = _SIZES.unpack_from(stored)
            name, troubles = _SIZES.size + name, _SIZES.size + name + troubles
            tenant = Tenant(str(stored[_SIZES.size : name], "utf-8"))
            if name < troubles:
                tenant.troubles = msgspec.msgpack.decode(stored[name:troubles], type=Troubles)
            tenant.description, rest = digest, stored[troubles:]
        elif self.format_1 and (stored := self._store.get(b"s" + code.to_bytes(8))) is not None:
            name = 2 + int.from_bytes(stored[:2])
            tenant, rest = Tenant(str(stored[2:name], "utf-8")), stored[name:]
            tenant.description = UNWRITTEN
        else:
            return None
        tenant.head[_EXISTS] = 1
        return tenant, rest

    def restore(self, tenant: Tenant, stored: memoryview) -> None:
        """If this raises, the tenant has as much of its settings and counters as could be read."""
        description, state, entries = self._read_outline(tenant, stored)
        if not description.prepared:
            description.prepare(self._prepare(description.settings))
        if description.plan is None:
            tenant.equip(tenant.settings, None, Feed.load(self._store, tenant.code, tenant.settings, self._limits))
        else:
            model = Model.load(description.plan, description.model, np.frombuffer(state).copy())
            tenant.equip(tenant.settings, model)
            if entries:
                self._replay(tenant, np.frombuffer(entries), description.schema)
            if description.is_current is None:
                description.is_current = model.schema() == description.model
        if description.head is STORED and description.schema == self._schemas.current:
            tenant.described = description.is_current is not False
            tenant.head[_WHOLE] = not tenant.described

    def outline(self, name: str) -> Tenant:
        """A tenant with as much of its settings and counters as can be read, and no learner."""
        found = None
        with suppress(StateError, ValueError):
            if found := self.find(tenant_code(name)):
                self._read_outline(*found)
        return found[0] if found else Tenant(name)

    def _read_outline(self, tenant: Tenant, stored: memoryview) -> tuple[Description, memoryview, bytearray]:
        """Give a tenant its settings and counters. Returns its description, its learner's state and its journal."""
        if tenant.description:
            description = self.descriptions.read(tenant.description, tenant.key)
        else:
            description = self.descriptions.read_format_1(bytes(stored[:DIGEST]), tenant.key)
            stored = stored[DIGEST:]
        tenant.settings, cut = description.settings, 8 * len(description.head)
        return description, stored[cut:], self._read_head(tenant, description, stored[:cut])

    def _read_head(self, tenant: Tenant, description: Description, head: memoryview) -> bytearray:
        """Give the tenant its latest stored head. Returns the entries of the journal since slot 0 was written."""
        entries, slot, generation = bytearray(), 0, description.generation
        while tenant.description and slot + 1 < journal.MOST_SLOTS:
            stored = self._store.get(_SLOT_KEY(b"t", tenant.code, slot + 1))
            if stored is None or stored[generation] != head[generation]:
                break
            head, slot = stored[: len(head)], slot + 1
            entries += stored[len(head) :]
        if description.head is STORED:
            tenant.head[:STORED_WORDS] = np.frombuffer(head, np.int64)
        else:
            ours, theirs = _places(description.head)
            tenant.head[ours] = np.frombuffer(head, np.int64)[theirs]
        if slot:
            tenant.head[_SLOT], tenant.head[_WORDS] = slot, len(entries) // 8 + STORED_WORDS * slot
        return entries

    def _replay(self, tenant: Tenant, entries: Words, schema: int) -> None:
        if schema != self._schemas.current:
            upgrade = partial(self._schemas.upgrade_ticket, number=schema, model=tenant.model)
            entries = journal.with_tickets(entries, upgrade)
        journal.replay(tenant.address, entries)

    def _leave_format_1(self, tenant: Tenant) -> None:
        if tenant.description == UNWRITTEN:
            self._store.delete(b"s" + tenant.code.to_bytes(8))
            self.format_1 -= 1


def is_first_slot(key: bytes) -> bool:
    return key[:1] == b"t" and key[9:] == b"\0"


@cache
def _places(names: tuple[str, ...]) -> tuple[list[int], list[int]]:
    shared = [name for name in names if name in STORED]
    return [AT[name] for name in shared], [names.index(name) for name in shared]
