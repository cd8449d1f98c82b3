"""Runs the join kernel: gives it pages and room, and books the rows that end on the way."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow.engine import join, rows, work
from hedgerow.engine.outbox import Outbox
from hedgerow.engine.pages import Pages
from hedgerow.engine.tenants import EARLY_LABELS, EPOCH, EXPIRED, ORPHANED, PENDING, Tenant, Tenants
from hedgerow.errors import DamagedStateError
from hedgerow.jit import words

SWEEP_PAGES = 256  # The most pages that one batch sweeps, so that a mass expiry holds nothing up for long.


class Joiner:
    def __init__(self, pages: Pages, tenants: Tenants, cap: int) -> None:
        self._pages, self._tenants = pages, tenants
        self._desk = join.Desk(
            np.zeros(words(join.TALLY)), np.empty(4096, join.ENDING), np.empty(4096, np.int64), np.empty(1024)
        )
        self.tally = self._desk.tally.view(join.TALLY)[0]
        self.tally["cap"] = cap

    def run(self, ops: work.Ops, positions: Sequence[int], outbox: Outbox) -> NDArray[Any]:
        """Carry out operations, and return their outcomes."""
        outs, done = np.empty(len(positions), work.OUT), 0
        self._pages.fetch(ops.keys)
        while done < len(outs):
            start, done = done, join.join(self._desk, self._pages.book, ops, done, outs)
            outbox.account(outs[start:done], positions[start:done])
            self._collect(outbox)
            if done < len(outs) and self.tally["need"] < 0:
                self.sweep(outbox)
            elif done < len(outs):
                self._make_room()
        return outs

    @property
    def overdue(self) -> bool:
        return bool(self._pages.cursor["due"] < self._pages.cursor["clock"])

    def sweep(self, outbox: Outbox) -> None:
        """Apply deadlines that the clock has passed. It may leave some, and is then still ``overdue``."""
        if self.overdue:
            pages, done = self._pages.overdue(SWEEP_PAGES), 0
            while done < len(pages):
                done = join.sweep(self._desk, self._pages.book, pages, done)
                self._collect(outbox)
                self._make_room()
            self._pages.cursor["due"] = self._pages.book.due.min()

    def catch_up(self, time: int, outbox: Outbox) -> None:
        """Apply every deadline before an event's time, as if a batch had ended there."""
        self._pages.cursor["clock"] = max(self._pages.cursor["clock"], min(time, self.tally["now"]))
        while self.overdue:
            self.sweep(outbox)

    def warm_up(self) -> None:
        nothing, key = np.empty(0, np.int64), np.zeros(2, np.int64)
        self._pages.fetch(key)
        ops = work.Ops(nothing, nothing, nothing, nothing, nothing, np.empty(0))
        join.join(self._desk, self._pages.book, ops, 0, np.empty(0, work.OUT))
        join.sweep(self._desk, self._pages.book, nothing, 0)
        join.peek(self._pages.book, key, 0)
        rows.erase(self._pages.book, nothing, 0)
        rows.enter_pages(self._pages.book, nothing)
        rows.rehash(nothing, nothing)

    def _make_room(self) -> None:
        need = max(int(self.tally["need"]), 0)
        self._pages.make_room(need)
        if need > len(self._desk.scratch):
            self._desk = self._desk._replace(scratch=np.empty(2 * need))

    def _collect(self, outbox: Outbox) -> None:
        tally, tenants = self.tally, self._tenants
        tenants.note_changed(self._desk.touched[: tally["touched"]].tolist())
        expired: dict[tuple[int, int], list[int]] = defaultdict(list)
        for code, epoch, time, serial, status, fault in self._desk.endings[: tally["endings"]].tolist():
            if status == work.WAITING:
                expired[code, epoch].append(time)
                continue
            tenant = self._owner(code)
            tenant.head[EARLY_LABELS] -= 1
            outbox.end_early_label(serial, status, fault, time)
            if status == work.ORPHAN:  # Otherwise its question has just changed the tenant.
                tenant.head[ORPHANED] += 1
                tenants.touch(tenant, time)
        for (code, epoch), times in expired.items():
            tenant = self._owner(code)
            if epoch == tenant.head[EPOCH]:
                tenant.head[PENDING] -= len(times)
                tenant.head[EXPIRED] += len(times)
                tenants.touch(tenant, max(times))
        tally["touched"] = tally["endings"] = 0

    def _owner(self, code: int) -> Tenant:
        tenant = self._tenants.by_code(code)
        if tenant is None:
            raise DamagedStateError("a stored question belongs to no stored tenant")
        return tenant
