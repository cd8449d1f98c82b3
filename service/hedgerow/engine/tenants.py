"""Tenants, in the store and in a bounded cache."""

import struct
from collections.abc import Iterable
from functools import cache
from hashlib import blake2b
from itertools import islice
from typing import Any

import msgspec
import numpy as np

from hedgerow.engine.feeds import Feed
from hedgerow.engine.storage.store import TENANT_PREFIX, StateStore
from hedgerow.engine.work import COUNTS, HEAD, HEAD_WORDS, STORED_FIELDS
from hedgerow.errors import InputError, StateError
from hedgerow.events.base import explained
from hedgerow.events.config import EngineConfig
from hedgerow.events.settings import TenantSettings
from hedgerow.jit import address_of
from hedgerow.learners.draws import tenant_code
from hedgerow.model.columns import Columns
from hedgerow.model.model import Model
from hedgerow.model.plan import Plan, plan_for
from hedgerow.model.schema import describe

STORED = len(STORED_FIELDS)
OVERHEAD = 1200  # bytes of Python objects for one tenant
(PENDING, EARLY_LABELS, EXPIRED, ORPHANED, EPOCH, TIME, TOUCHED, CODE) = (
    list(HEAD.names or ()).index(name)
    for name in ("pending", "early_labels", "expired", "orphaned", "epoch", "time", "touched", "code")
)
_WIRING = struct.Struct(f"={HEAD_WORDS - CODE}q")
DIGEST = 16
_Description = tuple[TenantSettings, Plan | None, tuple[str, ...], bool]


class Tenant:
    """It has a ``model``, or else a ``feed`` of page-replacement policies."""

    __slots__ = (
        "address",
        "code",
        "counted",
        "description",
        "feed",
        "head",
        "key",
        "model",
        "name",
        "settings",
        "size",
        "stored",
    )

    model: Model | None
    feed: Feed | None
    settings: TenantSettings
    description: bytes  # a digest of its stored settings and columns, or nothing if those have changed since

    def __init__(self, name: str) -> None:
        self.name, self.key, self.code = name, name.encode(), tenant_code(name)
        self.head = np.zeros(HEAD_WORDS, np.int64)
        self.address: int = address_of(self.head)
        self.stored = False
        self.size = self.counted = 0  # its bytes and its pending questions, as the cache's totals have them

    def equip(self, settings: TenantSettings, model: Model | None, feed: Feed | None = None) -> None:
        """Show the kernels these settings and this model. Call it again when the model's columns have grown."""
        self.settings, self.model, self.feed, self.description = settings, model, feed, b""
        arrays = (0, 0, 0, 0)
        if model:
            arrays = (model.plan.address, len(model.plan.words), address_of(model.state), len(model.state))
        waits = round(1000 * settings.label_timeout), round(1000 * settings.dedupe_window)
        _WIRING.pack_into(self.head.data, 8 * CODE, self.code, *waits, *arrays)

    @property
    def exists(self) -> bool:
        """False while all its events have been refused."""
        return self.stored or bool(self.head[TOUCHED])

    def counts(self) -> dict[str, int]:
        return dict(zip(COUNTS, self.head.tolist(), strict=False))

    def policy(self) -> dict[str, Any]:
        assert self.feed
        return {"tenant": self.name, "time": self.head.item(TIME), **self.feed.policy()}

    def record(self) -> dict[str, Any]:
        """Its regret record."""
        labels, delays, _, time = self.head[len(COUNTS) : STORED].tolist()
        source = self.model or self.feed
        assert source
        return {
            "tenant": self.name,
            "time": time,
            **source.report(),
            **self.counts(),
            "label_delay": delays / labels / 1000 if labels else None,
        }


class Tenants:
    def __init__(self, table: StateStore, config: EngineConfig, count: int, pending: int, budget: int) -> None:
        self._table, self._config, self._budget = table, config, budget
        self.count, self.pending = count, pending  # The second is the sum of the tenants' ``counted``.
        self.resident: dict[str, Tenant] = {}
        self.changed: dict[int, Tenant] = {}
        self._by_code: dict[int, Tenant] = {}
        self._created: list[Tenant] = []
        self._recent: set[int] = set()
        self._bytes = 0
        self._descriptions: dict[bytes, _Description] = {}
        self._blank = cache(lambda plan: Model.new(plan, config.limits))
        self._defaults = {pattern: config.settings_for(pattern) for pattern in (None, *config.tenants)}
        self._plans = {pattern: plan_for(s) for pattern, s in self._defaults.items() if s.task != "paging"}

    def warm_up(self) -> None:
        for plan in self._plans.values():
            address_of(self._blank(plan).state)
            self._blank(plan).report()

    def find(self, name: str) -> Tenant | None:
        tenant = self.resident.get(name) or self.by_code(tenant_code(name))
        return tenant if tenant and tenant.name == name else None

    def by_code(self, code: int) -> Tenant | None:
        return self._by_code.get(code) or self._load(code)

    def open(self, name: str) -> Tenant:
        """A tenant, new if need be. A new one is kept only if some event changes it."""
        tenant = self.resident.get(name) or self.by_code(tenant_code(name))
        if tenant:
            if tenant.name != name:
                raise InputError("tenant: this name has the same hash as another tenant's; choose another")
            return tenant
        if self.count >= (limit := self._config.limits.tenants):
            raise InputError(f"tenant: the partition already holds {limit}, which is limits.tenants", "limit")
        tenant, pattern = Tenant(name), self._config.pattern_for(name)
        if plan := self._plans.get(pattern):
            tenant.equip(plan.settings, self._blank(plan).copy())
        else:
            self.restart(tenant, self._defaults[pattern])
        self.count += 1
        self._created.append(tenant)
        return self._admit(tenant)

    def restart(self, tenant: Tenant, settings: TenantSettings, model: Model | None = None) -> None:
        """Give a tenant a new learner, or this one. If the settings are refused, nothing has changed."""
        feed, limits = None, self._config.limits
        if settings.task == "paging":
            feed = Feed.new(self._table, tenant.code, settings, limits)
        else:
            model = model or Model.new(plan_for(settings), limits)
            settings = model.plan.settings
        if old := getattr(tenant, "feed", None):
            old.drop()
        tenant.equip(settings, model, feed)
        head = tenant.head
        head[EXPIRED], head[PENDING], head[EPOCH] = head[EXPIRED] + head[PENDING], 0, (head[EPOCH] + 1) % 2**31

    def touch(self, tenant: Tenant, time: int) -> None:
        tenant.head[TOUCHED], tenant.head[TIME] = 1, max(time, tenant.head[TIME])
        self.changed[tenant.code] = tenant

    def note_changed(self, codes: Iterable[int]) -> None:
        self.changed.update({code: self._by_code[code] for code in codes if code in self._by_code})

    def delete(self, tenant: Tenant) -> None:
        if tenant.feed:
            tenant.feed.drop()
        self._table.delete(TENANT_PREFIX + tenant.key)
        self._table.delete(b"s" + tenant.code.to_bytes(8))
        self.changed.pop(tenant.code, None)
        self._evict(tenant)
        self.count, self.pending = self.count - 1, self.pending - tenant.counted

    def save(self) -> dict[int, Tenant]:
        """Put the changed tenants in the table, and return them."""
        for tenant in self._created:
            if not tenant.exists and self._by_code.get(tenant.code) is tenant:
                self._evict(tenant)
                self.count -= 1
        changed, put = self.changed, self._table.put
        for code, tenant in changed.items():
            model = tenant.model
            if tenant.feed:
                tenant.feed.save()
                self._weigh(tenant)
            if not tenant.description:
                settings = model.plan.text if model else tenant.settings.model_dump_json(exclude_none=True).encode()
                text = (
                    msgspec.json.encode((model.names, model.by_features) if model else ((), False)) + b"\n" + settings
                )
                tenant.description = blake2b(text, digest_size=DIGEST).digest()
                put(TENANT_PREFIX + tenant.key, text)
                self._weigh(tenant)
            pending = tenant.head.item(PENDING)
            self.pending, tenant.counted = self.pending + pending - tenant.counted, pending
            tenant.head[TOUCHED], tenant.stored = 0, True
            state = model.state.data if model else b""
            parts = len(tenant.key).to_bytes(2), tenant.key, tenant.description, tenant.head[:STORED].data, state
            put(b"s" + code.to_bytes(8), b"".join(parts))
        self.changed, self._created = {}, []
        self._recent = set(changed) or self._recent
        return changed

    def trim(self) -> None:
        """If the cache is over its budget, drop the longest resident, but none that the last batch changed."""
        if self._bytes > self._budget:
            for tenant in [tenant for tenant in self.resident.values() if tenant.code not in self._recent]:
                if self._bytes < 0.75 * self._budget:
                    break
                self._evict(tenant)

    def names(self, after: str, most: int) -> list[str]:
        return [
            key[1:].decode() for key, _ in islice(self._table.scan(TENANT_PREFIX, TENANT_PREFIX + after.encode()), most)
        ]

    def _load(self, code: int) -> Tenant | None:
        stored = self._table.get(b"s" + code.to_bytes(8))
        if stored is None:
            return None
        cut = 2 + int.from_bytes(stored[:2])
        tenant = Tenant(str(stored[2:cut], "utf-8"))
        digest, cut = bytes(stored[cut : cut + DIGEST]), cut + DIGEST
        settings, plan, names, by_features = self._descriptions.get(digest) or self._describe(tenant, digest)
        tenant.head[:STORED] = np.frombuffer(stored, np.int64, STORED, cut)
        state = np.frombuffer(stored, np.float64, offset=cut + 8 * STORED).copy()
        if plan is None:
            tenant.equip(settings, None, Feed.load(self._table, code, settings, self._config.limits))
        else:
            tenant.equip(settings, Model.load(plan, describe(plan, Columns(names), by_features), state))
        tenant.stored, tenant.description, tenant.counted = True, digest, tenant.head.item(PENDING)
        return self._admit(tenant)

    def _describe(self, tenant: Tenant, digest: bytes) -> _Description:
        """Most tenants share their description, which spares a read, and the strings that name their experts."""
        (stored,) = self._table.need([TENANT_PREFIX + tenant.key])
        columns, text = bytes(stored).split(b"\n", 1)
        names, by_features = msgspec.json.decode(columns, type=tuple[tuple[str, ...], bool])
        try:
            with explained():
                settings = TenantSettings.model_validate_json(text)
            found = settings, None if settings.task == "paging" else plan_for(settings), names, by_features
        except InputError as error:
            raise StateError(f"the stored tenant {tenant.name!r} cannot be run here: {error}") from None
        if len(self._descriptions) >= 256:
            self._descriptions.clear()
        if len(stored) < 2**16:
            self._descriptions[digest] = found
        return found

    def _admit(self, tenant: Tenant) -> Tenant:
        self.resident[tenant.name] = self._by_code[tenant.code] = tenant
        self._weigh(tenant)
        return tenant

    def _weigh(self, tenant: Tenant) -> None:
        source = tenant.model or tenant.feed
        size = OVERHEAD + (source.nbytes if source else 0)
        self._bytes, tenant.size = self._bytes + size - tenant.size, size

    def _evict(self, tenant: Tenant) -> None:
        del self.resident[tenant.name], self._by_code[tenant.code]
        self._bytes -= tenant.size
