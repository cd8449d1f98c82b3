"""Runs the join's kernels: gives them the blocks and the room that they stop for, and collects what they leave."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow.engine.history.curves import Curves
from hedgerow.engine.join import kernels, turns
from hedgerow.engine.join import operations as ops
from hedgerow.engine.join.timers import Timers
from hedgerow.engine.storage import journal, rows
from hedgerow.engine.storage.blocks import Blocks
from hedgerow.engine.storage.schemas import Schemas
from hedgerow.engine.storage.tenants import Tenants
from hedgerow.engine.tenant import Tenant
from hedgerow.events.batches import Learned
from hedgerow.jit import Ints, words

READ_AHEAD = 64  # timers whose blocks are loaded together
TRACE_WORDS = 2**21


class Runner:
    """``endings`` and ``learned`` grow until their reader empties them."""

    def __init__(
        self, blocks: Blocks, schemas: Schemas, tenants: Tenants, timers: Timers, curves: Curves, cap: int
    ) -> None:
        self._blocks, self._schemas, self._tenants, self._timers = blocks, schemas, tenants, timers
        self.work = ops.Workspace(
            tally=np.zeros(words(ops.TALLY)),
            endings=np.empty(4096, ops.ENDING),
            touched=np.empty(4096, np.int64),
            scratch=np.empty(1024),
            staging=np.empty(1024),
            journal=np.zeros(journal.BUFFER_WORDS),
            trace=np.empty(TRACE_WORDS if tenants.trace else 1024),
        )
        self.tally = self.work.tally.view(ops.TALLY)[0]
        self.tally["cap"], self._curves = cap, curves
        self.tally["sampler"], self.tally["point_buffer"] = curves.sampler, curves.buffer.ctypes.data
        self.endings: list[tuple[int, int, int, int, int]] = []
        self.learned: list[Learned] = []

    def begin_run(self, turn: int) -> None:
        """Give every tenant a new turn of so many nanoseconds, or with 0 of any length."""
        self.tally["run"] += 1
        self.tally["spent"], self.tally["turn"] = 0, turn

    def join(self, operations: NDArray[Any], start: int, tenant_of: Callable[[int], Tenant]) -> int:
        """Carry out operations from ``start``. Returns where it stopped, which is early only if one needs a sweep."""
        tally, blocks = self.tally, self._blocks
        blocks.fetch(operations)
        tally["last"] = turns.nanoseconds()
        while True:
            start = kernels.join(self.work, blocks.rowset, operations, start)
            done = start == len(operations) or tally["needs"] == ops.NEEDS_SWEEP
            self._collect(done)
            if done:
                return start
            self._provide(tenant_of(operations[start]["group"]))

    def sweep(self, due: Ints, until: int, codes: Ints, owners: list[Tenant | None]) -> None:
        heads, done = np.array([tenant.address if tenant else 0 for tenant in owners], np.int64), 0
        while done < len(due):
            done = kernels.sweep(self.work, self._blocks.rowset, due, done, until, codes, heads)
            self._collect()
            if done < len(due):
                self._make_room()

    def peek(self, operations: NDArray[Any]) -> None:
        self._blocks.fetch(operations)
        kernels.peek(self._blocks.rowset, operations)

    def _provide(self, tenant: Tenant) -> None:
        needs, need = self.tally["needs"], int(self.tally["need"])
        if needs == ops.NEEDS_ROOM:
            self._make_room()
        elif needs == ops.NEEDS_TIMERS:
            tenant["timers"] = self._timers.make_room(tenant.code)
        elif needs == ops.NEEDS_BLOCK:
            wanted = self._timers.first_blocks(tenant.code, READ_AHEAD)
            self._blocks.load(wanted[self._blocks.rowset.live[wanted] != 0])
        else:
            assert tenant.model
            schema, start, size, row_size = rows.stored_ticket(self._blocks.rowset, need)
            ticket = self._schemas.upgrade_ticket(self._blocks.read(start, size), schema, tenant.model)
            self._blocks.make_room(len(ticket) + row_size)
            if tenant["default"] or tenant["held"]:
                tenant["timers"] = self._timers.make_room(tenant.code)
            kernels.replace_ticket(self._blocks.rowset, tenant.address, need, ticket)

    def _make_room(self) -> None:
        need = int(self.tally["need"])
        self._blocks.make_room(need)
        if need > len(self.work.scratch):
            self.work = self.work._replace(scratch=np.empty(2 * need), staging=np.empty(2 * need))
        if need > len(self.work.trace):
            self.work = self.work._replace(trace=np.empty(2 * need))

    def _collect(self, done: bool = True) -> None:
        """The trace costs something for each tenant in it, so it is left until the kernel is done or it is full."""
        tally, work = self.tally, self.work
        endings, touched, traced, points = tally.item()[:4]
        if touched:
            self._tenants.changed.frombytes(work.touched[:touched].tobytes())
        if endings:
            self.endings += work.endings[:endings].tolist()
        if traced and (done or traced + tally["need"] > len(work.trace)):
            self._collect_trace(traced)
            tally["traced"] = 0
        if points:
            self._curves.collect(points, self._tenants.by_code)
        tally["endings"] = tally["touched"] = tally["points"] = 0

    def _collect_trace(self, size: int) -> None:
        trace = self.work.trace[:size]
        starts = kernels.trace_starts(trace)
        codes = trace.view(np.int64)[starts]
        cells, at = kernels.trace_rows(trace, starts[codes.argsort(kind="stable")]), 0
        for code, count in zip(*(it.tolist() for it in np.unique(codes, return_counts=True)), strict=True):
            tenant = self._tenants.by_code(code)
            assert tenant and tenant.model
            experts = tenant.model.names[: tenant["traced"]]
            rounds = cells[at : (at := at + count * (ops.TRACE_HEAD - 2 + len(experts)))].reshape(count, -1)
            before = int(tenant.model.ledger["rounds"]) - count
            self.learned.append(Learned(tenant.name, experts, rounds, tenant.model.plan, before))
