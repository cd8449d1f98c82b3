"""The parts of one partition's engine, put together."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from hedgerow.engine.backlog import Backlog
from hedgerow.engine.deadlines import Deadlines
from hedgerow.engine.gathering import Gatherings
from hedgerow.engine.history.curves import Curves
from hedgerow.engine.history.overview import Overview
from hedgerow.engine.history.rejections import Rejections
from hedgerow.engine.join.runner import Runner
from hedgerow.engine.join.timers import Timers
from hedgerow.engine.regret import regret_record
from hedgerow.engine.storage.blocks import Blocks
from hedgerow.engine.storage.rows import NEVER
from hedgerow.engine.storage.schemas import Schemas
from hedgerow.engine.storage.store import StateStore, Store
from hedgerow.engine.storage.tenants import Saved, Tenants
from hedgerow.engine.tenant import Tenant
from hedgerow.engine.truths import Truths
from hedgerow.events.config import EngineConfig
from hedgerow.jit import Ints


class _Totals(msgspec.Struct):
    clock: int = -NEVER
    origins: int = 0
    tenants: int = 0
    pending: int = 0
    format_1_tenants: int = 0


class Partition:
    """See ``Engine`` for the arguments."""

    def __init__(
        self,
        store: Store,
        config: EngineConfig,
        route: Callable[[str], int | None],
        take_turns: bool,
        restorable: bool,
        record_bytes: int,
        trace: Callable[[str], bool] | None,
        history: bool,
    ) -> None:
        self.limits, self.take_turns, self.record_bytes = config.limits, take_turns, record_bytes
        self.route = lru_cache(maxsize=2**16)(route)
        self.store, self._has_format_1_totals = StateStore(store), False
        self._budget, totals = config.cache_mb * 2**20, self._read_totals()
        self.schemas, self.timers = Schemas(self.store), Timers()
        self.blocks = Blocks(self.store, self.schemas)
        self.tenants = tenants = Tenants(
            self.store,
            self.schemas,
            self.timers,
            config,
            self._budget - self._budget // 8,
            block=not take_turns,
            restorable=restorable,
            trace=trace,
        )
        self.curves, self.rejections = Curves(self.store, history), Rejections(self.store, history)
        self.runner = Runner(self.blocks, self.schemas, tenants, self.timers, self.curves, config.limits.pending)
        self.backlog, self.gatherings = Backlog(self.store), Gatherings(self.store)
        self.truths = Truths(self.store, tenants)
        self.deadlines = Deadlines(
            self.store, self.blocks, tenants, self.timers, self.runner, self.backlog, self.gatherings
        )
        self.clock, self.runner.tally["origins"] = totals.clock, totals.origins
        tenants.count, tenants.pending = totals.tenants, totals.pending
        tenants.checkpoints.format_1 = totals.format_1_tenants
        self.overview = Overview(self.store, tenants, self.record_of, history)
        self.nobody = Tenant("")  # It owns the ids of control events, which outlive the tenants that they name.
        self.nobody.equip(config.defaults, None)
        self.nobody["touched"] = 1  # So it is never listed as changed.

    def record_of(self, tenant: Tenant, now: int | None = None) -> dict[str, Any]:
        """Its regret record. Its health is judged at ``now``, or else at the time of its last change."""
        return regret_record(tenant, self.gatherings.count(tenant.code), self.truths.waiting(tenant.code), now)

    def trim(self) -> None:
        """Keep to the cache's budget. Rows get a quarter of it, or an eighth if the tenants need the room."""
        self.tenants.trim()
        self.blocks.trim(max(min(self._budget - self.tenants.bytes, self._budget // 4), self._budget // 8))

    def erase(self, codes: Ints) -> Iterator[list[int]]:
        """Remove every trace of some tenants from the blocks and the log, which they share with others.

        The codes are sorted. After each step it yields the origins of the early labels that it met.
        """
        block: int | None = 0
        while block is not None:
            block, origins = self.blocks.erase(codes, block)
            self.blocks.trim(self._budget // 8)
            yield origins
        for code in codes.tolist():
            self.tenants.leave_log(code)
        for _ in self.tenants.log.erase(codes):
            yield []

    def save(self) -> Saved:
        """Put all that has changed in the store, but for the totals. Returns the tenants that have changed."""
        self.blocks.save()
        self.backlog.save()
        self.gatherings.save()
        self.deadlines.save()
        self.rejections.save()
        return self.tenants.save(self.runner.work.journal)

    def take_changes(self) -> dict[bytes, bytes | None]:
        if self.store.changed:
            tenants, origins = self.tenants, int(self.runner.tally["origins"])
            totals = _Totals(self.clock, origins, tenants.count, tenants.pending, tenants.checkpoints.format_1)
            self.store.put(b"a", msgspec.msgpack.encode(totals))
            self.schemas.save()
            if self._has_format_1_totals:
                self.store.delete(b"c")
                self._has_format_1_totals = False
        return self.store.take_changes()

    def _read_totals(self) -> _Totals:
        old = self.store.get(b"c")
        self._has_format_1_totals = old is not None
        if old is not None:
            clock, origins, tenants, pending = np.frombuffer(old, np.int64).tolist()
            return _Totals(clock, origins, tenants, pending, tenants)
        stored = self.store.get(b"a")
        return msgspec.msgpack.decode(stored, type=_Totals) if stored else _Totals()
