"""Descriptions: a tenant's settings, and the names of all that its stored numbers stand for.

Tenants that are set alike and have the same experts share one description, under its digest. It is deleted with the
last of them. One that is large, such as a vocabulary that keeps growing, is stored under its tenant's own key, where
only the parts that change are written again.
"""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from hashlib import blake2b
from typing import Any, TypeVar

import msgspec

from hedgerow.engine.head import STORED
from hedgerow.engine.storage.schemas import FORMAT_1
from hedgerow.engine.storage.store import TENANT_PREFIX, WHOLE_BYTES, StateStore
from hedgerow.engine.tenant import Tenant
from hedgerow.errors import DamagedStateError
from hedgerow.events.base import explained
from hedgerow.events.settings import TenantSettings
from hedgerow.model.plan import Plan
from hedgerow.model.schema import format_1_schema

T = TypeVar("T")
DIGEST = 16
OWN = bytes(DIGEST)  # in place of the digest of a description that is not shared
UNWRITTEN = b""  # in place of that of a tenant which is still stored in format 1
CACHED = 256
FORMAT_1_HEAD = (
    *("questions", "pending", "early_labels", "expired", "orphaned", "duplicates"),
    *("labels", "delays", "epoch", "time"),
)


class _Preamble(msgspec.Struct):
    """A description's first line. The rest is the model's schema."""

    settings: msgspec.Raw
    head: tuple[str, ...]
    schema: int  # that of the tickets in its journal


class Description:
    """``model`` is the model's schema. In format 1 that depends on the plan, so it is given as a function."""

    def __init__(
        self, settings: TenantSettings, head: tuple[str, ...], schema: int, model: bytes | Callable[[Plan], bytes]
    ) -> None:
        self.settings, self.head, self.schema, self._model = settings, STORED if head == STORED else head, schema, model
        self.prepared = False
        self.is_current: bool | None = None  # whether this release gives its models the same schema, once that is known

    def prepare(self, plan: Plan | None) -> None:
        self.plan, self.prepared = plan, True
        self.model = self._model if isinstance(self._model, bytes) else self._model(plan) if plan else b""


class Descriptions:
    def __init__(self, store: StateStore, schema: int) -> None:
        self._store, self._schema = store, schema
        self._read: dict[bytes, Description] = {}
        self._made: dict[tuple[bytes, bytes], tuple[bytes, bytes]] = {}
        self._users: Counter[bytes] = Counter()  # how the number of each one's tenants has changed in this batch
        self._texts: dict[bytes, bytes] = {}

    def read(self, digest: bytes, name: bytes) -> Description:
        if digest in self._read:
            return self._read[digest]
        (stored,) = self._store.need([TENANT_PREFIX + name if digest == OWN else b"e" + digest])
        first, model = bytes(stored).split(b"\n", 1)
        preamble = msgspec.json.decode(first, type=_Preamble)
        found = Description(_settings(bytes(preamble.settings)), preamble.head, preamble.schema, model)
        return found if digest == OWN else _remember(self._read, digest, found)

    def read_format_1(self, digest: bytes, name: bytes) -> Description:
        if b"1" + digest in self._read:
            return self._read[b"1" + digest]
        (stored,) = self._store.need([TENANT_PREFIX + name])
        columns, text = bytes(stored).split(b"\n", 1)
        names, by_features = msgspec.json.decode(columns, type=tuple[tuple[str, ...], bool])
        found = Description(
            _settings(text), FORMAT_1_HEAD, FORMAT_1, lambda plan: format_1_schema(plan, names, by_features)
        )
        return _remember(self._read, b"1" + digest, found) if len(stored) < WHOLE_BYTES else found

    def describe(self, tenant: Tenant) -> None:
        """Bring ``tenant.description`` up to date, and store what it names."""
        model = tenant.model
        settings = model.plan.text if model else tenant.settings.model_dump_json(exclude_none=True).encode()
        parts = settings, model.schema() if model else b""
        if parts in self._made:
            digest, text = self._made[parts]
        else:
            text = msgspec.json.encode(_Preamble(msgspec.Raw(settings), STORED, self._schema))
            text += b"\n" + parts[1]
            digest = OWN if len(text) > WHOLE_BYTES // 2 else _digest(text)
            if digest != OWN:
                _remember(self._made, parts, (digest, text))
        if tenant.description == UNWRITTEN:
            self._store.get(TENANT_PREFIX + tenant.key)  # A large value must be read before it is replaced.
        if digest == OWN or tenant.description in (None, UNWRITTEN, OWN):
            self._store.put(TENANT_PREFIX + tenant.key, text if digest == OWN else b"")
        self._users[tenant.description or OWN] -= 1
        self._users[digest] += 1
        tenant.description, tenant.described, self._texts[digest] = digest, True, text

    def adopt(self, text: bytes) -> bytes:
        """Count one more tenant for a shared description from another partition, and return its digest."""
        digest = _digest(text)
        self._users[digest] += 1
        self._texts[digest] = text
        return digest

    def release(self, tenant: Tenant) -> None:
        """Forget a tenant that is being deleted."""
        with suppress(DamagedStateError):
            self._store.get(TENANT_PREFIX + tenant.key)
        self._store.delete(TENANT_PREFIX + tenant.key)
        self._users[tenant.description or OWN] -= 1

    def save(self) -> None:
        for digest, change in self._users.items():
            if change and digest != OWN:
                before = int.from_bytes(self._store.get(b"n" + digest) or b"")
                if before + change <= 0:
                    self._store.delete(b"n" + digest)
                    self._store.delete(b"e" + digest)
                    continue
                self._store.put(b"n" + digest, (before + change).to_bytes(8))
                if change > 0:  # Each newcomer writes it, which also mends a copy that is damaged.
                    self._store.put(b"e" + digest, self._texts[digest])
        self._users.clear()
        self._texts.clear()


def renumbered(text: bytes, schemas: dict[int, int]) -> bytes:
    """Another partition's description, with this one's number for its schema. Any other text stays as it is."""
    first, _, model = text.partition(b"\n")
    try:
        preamble = msgspec.json.decode(first, type=_Preamble)
        preamble.schema = schemas[preamble.schema]
    except (ValueError, KeyError):
        return text
    return msgspec.json.encode(preamble) + b"\n" + model


def _digest(text: bytes) -> bytes:
    return blake2b(text, digest_size=DIGEST).digest()


def _settings(text: bytes) -> TenantSettings:
    with explained():
        return TenantSettings.model_validate_json(text)


def _remember(cache: dict[Any, T], key: Any, value: T) -> T:
    if len(cache) >= CACHED:
        cache.clear()
    cache[key] = value
    return value
