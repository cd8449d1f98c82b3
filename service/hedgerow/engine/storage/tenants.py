"""A partition's tenants: those in memory, within a budget, and the way to and from the store."""

import logging
from array import array
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from hedgerow.engine import compiler
from hedgerow.engine.feeds import Feed
from hedgerow.engine.head import AT, SAVED_AT, codes_at
from hedgerow.engine.join.timers import Timers
from hedgerow.engine.storage import journal
from hedgerow.engine.storage.checkpoints import Checkpoints
from hedgerow.engine.storage.int_map import IntMap
from hedgerow.engine.storage.log import PER_WEIGHT, Log
from hedgerow.engine.storage.schemas import Schemas
from hedgerow.engine.storage.store import OWNED, RESTORED_PREFIX, RESTORING_PREFIX, TENANT_PREFIX, StateStore
from hedgerow.engine.tenant import Tenant
from hedgerow.errors import CompilingError, DamagedStateError, HedgerowError, InputError, StateError
from hedgerow.events.config import EngineConfig
from hedgerow.events.settings import TenantSettings
from hedgerow.jit import Words
from hedgerow.learners.draws import tenant_code
from hedgerow.model.model import Model
from hedgerow.model.plan import Plan
from hedgerow.model.scoring import scorer_for

log = logging.getLogger(__name__)

OVERHEAD = 1400  # bytes of Python objects for one tenant
_COUNTED = SAVED_AT + AT["pending"]  # in a head: the pending questions that the partition's total has of it
_UNFINISHED = "its restore from a backup is not finished. If that was interrupted, run `hedgerow restore` again"


class Saved(NamedTuple):
    """The tenants that a batch has changed."""

    news: set[int]  # those that were not ``noted`` in their heads, and now are
    whole: list[Tenant]  # those with a new checkpoint, such as any that is new or has a feed


class Tenants:
    """Finding a tenant raises ``CompilingError`` if its learner is not ready, unless the engine may ``block``.

    A tenant that cannot be loaded is quarantined. If its state is damaged and ``restorable``, the error is raised.
    One that is ``restoring`` from a backup has a stand-in, which is quarantined too; see ``backup.restoring``.
    """

    def __init__(
        self,
        store: StateStore,
        schemas: Schemas,
        timers: Timers,
        config: EngineConfig,
        budget: int,
        *,
        block: bool,
        restorable: bool,
        trace: Callable[[str], bool] | None,
    ) -> None:
        self._store, self._timers, self._config, self.budget = store, timers, config, budget
        self._block, self._restorable, self.trace = block, restorable, trace
        self.log = Log(store, PER_WEIGHT * budget)
        self.checkpoints = Checkpoints(store, self.log, schemas, config.limits, self.prepare)
        self.count = self.pending = self.bytes = 0
        self.resident: dict[str, Tenant] = {}
        self.heads = IntMap()  # the addresses of their heads, by Python's hash of the name, whose key is secret
        self.changed = array("q")  # the addresses of the heads that are ``touched``
        self.quarantined: set[int] = set()  # those found since this was last emptied
        self.restoring = {int.from_bytes(key[1:]) for key in store.keys(RESTORING_PREFIX)}
        self.restore: Future[None] = Future()  # Their events wait until it is done.
        self._by_code: dict[int, Tenant] = {}
        self._created: list[Tenant] = []
        self._recent, self._trim_at = array("q"), budget  # the last ``changed``, and the bytes that call for a trim
        self._defaults = cache(config.settings_for)
        self._blank = cache(lambda pattern: self._new_model(self._defaults(pattern)))

    def warm_up(self) -> None:
        for pattern in (None, *self._config.tenants):
            compiler.prepare(self._defaults(pattern), self._config.limits, block=True)

    def prepare(self, settings: TenantSettings) -> Plan | None:
        return compiler.prepare(settings, self._config.limits, self._block)

    def defaults_for(self, name: str) -> TenantSettings:
        return self._defaults(self._config.pattern_for(name))

    def find(self, name: str) -> Tenant | None:
        tenant = self.resident.get(name) or self.by_code(tenant_code(name), name)
        return tenant if tenant and tenant.name == name else None

    def by_code(self, code: int, name: str | None = None) -> Tenant | None:
        return self._by_code.get(code) or self._load(code, name)

    def open(self, name: str) -> Tenant:
        """A tenant, new if need be. A new one is kept only if some event changes it."""
        tenant = self.resident.get(name) or self.by_code(tenant_code(name), name)
        if tenant:
            if tenant.name != name:
                raise InputError("tenant: this name has the same hash as another tenant's; choose another")
            return tenant
        if self.count >= (limit := self._config.limits.tenants):
            raise InputError(f"tenant: the partition already holds {limit}, which is limits.tenants", "limit")
        tenant, pattern = Tenant(name), self._config.pattern_for(name)
        if blank := self._blank(pattern):
            self.equip(tenant, blank.plan.settings, blank.copy())
        else:
            self.equip(tenant, self._defaults(pattern), None, self.new_feed(tenant, self._defaults(pattern)))
        self.count += 1
        self._created.append(tenant)
        return self._admit(tenant)

    def new_feed(self, tenant: Tenant, settings: TenantSettings) -> Feed:
        return Feed.new(self._store, tenant.code, settings, self._config.limits)

    def equip(self, tenant: Tenant, settings: TenantSettings, model: Model | None, feed: Feed | None = None) -> None:
        if feed:  # With the defaults spelt out, as a plan has them, and as they will be when loaded.
            settings = TenantSettings.model_validate_json(settings.model_dump_json(exclude_none=True))
        tenant.equip(settings, model, feed)
        self._start_trace(tenant)

    def touch(self, tenant: Tenant, time: int | None = None) -> None:
        """Have a tenant stored. With a time, that is the time of a change, which makes a new tenant exist."""
        if time is not None:
            tenant["time"], tenant["exists"] = max(time, tenant["time"]) if tenant.exists else time, 1
        if tenant.exists and not tenant["touched"]:
            tenant["touched"] = 1
            self.changed.append(tenant.address)

    def changed_codes(self) -> list[int]:
        return codes_at(np.frombuffer(self.changed, np.int64)).tolist()

    def delete(self, tenant: Tenant) -> None:
        if tenant.feed:
            tenant.feed.drop()
        self.checkpoints.delete(tenant)
        self._forget_restore(tenant.code)
        if tenant["touched"]:
            del self.changed[int((np.frombuffer(self.changed, np.int64) == tenant.address).argmax())]
        self._evict(tenant)
        self._timers.drop(tenant.code)
        self.count, self.pending = self.count - 1, self.pending - tenant.head.item(_COUNTED)

    def save(self, entries: Words) -> Saved:
        """Put the changed tenants in the store, given the batch's journal buffer."""
        for tenant in self._created:
            if not tenant.exists and self._by_code.get(tenant.code) is tenant:
                self._evict(tenant)
                self.count -= 1
        for code in self.log.overdue():
            self.leave_log(code)
        changed, count = self.changed, len(self.changed)
        records, codes = np.empty(int(entries[0]) + journal.CLOSING_WORDS * count), np.empty((2, count), np.int64)
        size, wholes, unnoted, pending = journal.collect(entries, np.frombuffer(changed, np.int64), records, *codes)
        self.pending += pending
        whole = list(map(self._by_code.__getitem__, codes[0, :wholes].tolist())) if wholes else []
        for tenant in whole:
            if tenant.feed:
                tenant.feed.save()
            self._checkpoint(tenant)
        self.log.save(count, records[:size])
        self.checkpoints.descriptions.save()
        for code in self.changed_codes() if self._timers else ():
            self._timers.schedule(code)
        if count:
            self.changed, self._recent, self._trim_at = array("q"), changed, self.budget
        self._created = []
        return Saved(set(codes[1, :unnoted].tolist() if unnoted else ()), whole)

    def leave_log(self, code: int) -> None:
        """See to it that a tenant no longer needs its records in the log."""
        tenant = self._by_code.get(code)
        if not self.log.has(code):
            return
        if tenant and tenant.model:
            self._checkpoint(tenant)
        else:
            self.checkpoints.attach_journal(code)

    def stand_in(self, name: str) -> Tenant:
        """A quarantined tenant in place of the stored one, through which that can be deleted without being loaded."""
        tenant = self.checkpoints.outline(name)
        self.unload(tenant.code)
        tenant.equip(getattr(tenant, "settings", None) or self.defaults_for(name), None)
        tenant.quarantine, tenant["exists"] = _UNFINISHED, 1
        tenant.head[_COUNTED] *= tenant.code not in self.restoring
        return self._admit(tenant)

    def start_waiting(self) -> None:
        if self.restore.done():
            self.restore = Future()

    def stop_waiting(self) -> None:
        if not self.restore.done():
            self.restore.set_result(None)

    def wait_for_restore(self, tenant: Tenant) -> None:
        """Raises ``CompilingError`` if the tenant's events must wait, as they would for its learner."""
        if tenant.code in self.restoring and not self.restore.done():
            raise CompilingError("the tenant is being restored", self.restore)

    def unload(self, code: int) -> None:
        """Drop a tenant from memory, if it is there. It must have no change that is not saved."""
        if code in self._by_code:
            self._evict(self._by_code[code])

    def address_of(self, code: int) -> int:
        """That of a tenant's head, or 0 if it is not in memory."""
        return tenant.address if (tenant := self._by_code.get(code)) else 0

    def trim(self) -> None:
        """If the cache is over its budget, drop the longest resident, but none that the last batch changed."""
        if self.bytes > self._trim_at:
            recent = set(self._recent)
            for tenant in [tenant for tenant in self.resident.values() if tenant.address not in recent]:
                if self.bytes < 0.75 * self.budget:
                    break
                self._evict(tenant)
            self._trim_at = max(self.budget, self.bytes + self.budget // 8)  # The recent alone may be over the budget.

    def names(self, after: str, most: int) -> list[str]:
        keys = self._store.keys(TENANT_PREFIX, TENANT_PREFIX + after.encode())
        return [key[1:].decode() for key in islice(keys, most)]

    def _checkpoint(self, tenant: Tenant) -> None:
        if not tenant.described:
            self._weigh(tenant)
        self.checkpoints.write(tenant)
        self.pending += journal.restart(tenant.address)

    def _forget_restore(self, code: int) -> None:
        if code in self.restoring:  # No other part of the engine knows what the restore has written so far.
            self.restoring.remove(code)
            for prefix in {*OWNED, RESTORING_PREFIX} - {b"b"}:
                self._store.delete_all(prefix + code.to_bytes(8))
        if self._store.has(source := RESTORED_PREFIX + code.to_bytes(8)):
            self._store.delete(source)

    def _new_model(self, settings: TenantSettings) -> Model | None:
        plan = self.prepare(settings)
        return Model.new(plan, self._config.limits) if plan else None

    def _load(self, code: int, name: str | None) -> Tenant | None:
        if code in self.restoring:
            name = name or str(self._store.get(RESTORING_PREFIX + code.to_bytes(8)) or b"", "utf-8")
            return self.stand_in(name) if name else None
        tenant = None
        try:
            if (found := self.checkpoints.find(code)) is None:
                return None
            tenant = found.tenant
            self.checkpoints.restore(found)
        except Exception as error:
            is_ours = isinstance(error, StateError | InputError) or not isinstance(error, HedgerowError)
            if not is_ours or (self._restorable and isinstance(error, DamagedStateError)):
                raise
            if tenant is None and name is None:  # Not even its name can be read, so its rows are left alone.
                return None
            tenant = self._quarantine(tenant or Tenant(name or ""), error)
        if self._timers:
            tenant["timers"] = self._timers.address(code)
        self._start_trace(tenant)
        return self._admit(tenant)

    def _quarantine(self, tenant: Tenant, error: Exception) -> Tenant:
        assert not isinstance(error, CompilingError)
        log.error("the tenant %r is quarantined: %s", tenant.name, error, exc_info=not isinstance(error, HedgerowError))
        tenant.equip(getattr(tenant, "settings", None) or self.defaults_for(tenant.name), None)
        tenant.quarantine, tenant["exists"] = str(error)[:500].rstrip("."), 1
        self.quarantined.add(tenant.code)
        return tenant

    def _start_trace(self, tenant: Tenant) -> None:
        if self.trace:
            model = tenant.model if self.trace(tenant.name) else None
            tenant["scorer"] = scorer_for(model.plan) if model else 0
            tenant["traced"] = len(model.names) if model and not model.by_features else 0

    def _admit(self, tenant: Tenant) -> Tenant:
        self.resident[tenant.name] = self._by_code[tenant.code] = tenant
        self.heads.put(hash(tenant.name), tenant.address)
        self._weigh(tenant)
        return tenant

    def _weigh(self, tenant: Tenant) -> None:
        source = tenant.model or tenant.feed
        size = OVERHEAD + (source.nbytes if source else 0)
        self.bytes, tenant.size = self.bytes + size - tenant.size, size

    def _evict(self, tenant: Tenant) -> None:
        del self.resident[tenant.name], self._by_code[tenant.code]
        self.heads.put(hash(tenant.name), 0)
        self.bytes -= tenant.size
        if self._timers:
            self._timers.drop(tenant.code, only_if_empty=True)
