"""Deadlines that no event has met: the sweep for those that only count or forget, and changes of timeouts."""

from collections import defaultdict

import numpy as np

from hedgerow.engine.backlog import Backlog
from hedgerow.engine.gathering import Gatherings
from hedgerow.engine.join import kernels, turns
from hedgerow.engine.join.runner import Runner
from hedgerow.engine.join.timers import Timers, find_stored
from hedgerow.engine.storage.blocks import Blocks
from hedgerow.engine.storage.store import StateStore
from hedgerow.engine.storage.tenants import Tenants
from hedgerow.engine.tenant import Tenant
from hedgerow.errors import CompilingError

SWEEP_BLOCKS = 64  # in one step


class Deadlines:
    """A tenant is *behind* while it has deferred events, or timers or gatherings that are due, or cannot be loaded.

    A sweep postpones its rows, and comes back to them once it has caught up.
    """

    def __init__(
        self,
        store: StateStore,
        blocks: Blocks,
        tenants: Tenants,
        timers: Timers,
        runner: Runner,
        backlog: Backlog,
        gatherings: Gatherings,
    ) -> None:
        self._store, self._blocks, self._tenants, self._timers = store, blocks, tenants, timers
        self._runner, self._backlog, self._gatherings = runner, backlog, gatherings
        self._postponed: dict[int, set[int]] = defaultdict(set)  # by tenant code: the blocks to come back to
        # The tenants whose waiting rows may state too late a deadline, with the last serial number among those rows.
        self._retimed = {int.from_bytes(key[1:]): int.from_bytes(value) for key, value in store.scan(b"r")}
        codes = np.array(sorted(self._retimed), np.int64)
        serials = np.array([self._retimed[code] for code in codes.tolist()], np.int64)
        found = [find_stored(blocks.rowset, run, codes, serials) for run in blocks.index_stored()]
        timers.restore(np.concatenate([codes[:0], *found]))
        blocks.cursor["due"] = blocks.rowset.due.min()

    def is_overdue(self, until: int) -> bool:
        return int(self._blocks.cursor["due"]) < until

    def may_be_due(self, until: int) -> bool:
        """Whether a sweep has anything to look at."""
        return bool(self._postponed) or self.is_overdue(until)

    def sweep(self, until: int, stop: float, exempt: Tenant | None = None) -> bool:
        """Apply deadlines before ``until``, and say whether all are done. The ``exempt`` tenant is not behind.

        It takes at least one step, and none after ``turns.nanoseconds()`` has passed ``stop``.
        """
        blocks = self._blocks
        for code in [code for code in self._postponed if self._owner(code, until, exempt)]:
            blocks.reconsider(np.fromiter(self._postponed.pop(code), np.int64))
        while self.is_overdue(until):
            due = blocks.overdue(until, SWEEP_BLOCKS)
            watched = np.array(sorted({*self._retimed, *self._backlog.chunks, *self._gatherings.open}), np.int64)
            codes = np.unique(kernels.owners(blocks.rowset, due, until, watched))
            owners = [self._owner(code, until, exempt) for code in codes.tolist()]
            for code, owner in zip(codes.tolist(), owners, strict=True):
                if owner is None:
                    self._postponed[code].update(due.tolist())
            blocks.cursor["postponed"] = bool(self._postponed)
            self._runner.sweep(due, until, codes, owners)
            blocks.cursor["due"] = blocks.rowset.due.min()
            if turns.nanoseconds() > stop:
                break
        return not self.is_overdue(until)

    def retime(self, tenant: Tenant) -> None:
        """The tenant's settings now bring some deadlines forward, or give them an action. No row is rewritten."""
        live = np.flatnonzero(self._blocks.rowset.live)
        self._blocks.reconsider(live)
        if tenant["default"] or tenant["held"]:
            tenant["timers"] = self._timers.reconsider(tenant.code, live)
        self._retimed[tenant.code] = tenant["serial"] % 2**32
        self._store.put(b"r" + tenant.code.to_bytes(8), self._retimed[tenant.code].to_bytes(8))

    def save(self) -> None:
        for code in self._retimed.keys() & self._tenants.changed_codes() if self._retimed else ():
            if (tenant := self._tenants.by_code(code)) and not (tenant["pending"] or tenant["early_labels"]):
                self._end_retiming(code)

    def forget(self, code: int) -> None:
        """A tenant is deleted."""
        self._postponed.pop(code, None)
        self._end_retiming(code)

    def _end_retiming(self, code: int) -> None:
        if self._retimed.pop(code, None) is not None:
            self._store.delete(b"r" + code.to_bytes(8))

    def _owner(self, code: int, until: int, exempt: Tenant | None) -> Tenant | None:
        """A tenant, unless it is behind."""
        if exempt and exempt.code == code:
            return exempt
        if code in self._backlog.chunks or min(self._timers.first(code), self._gatherings.due(code)) < until:
            return None
        try:
            tenant = self._tenants.by_code(code)
        except CompilingError:
            return None
        return None if tenant is None or tenant.quarantine else tenant
