"""Takes a batch's operations through the join, in order, and hands their outcomes to the outbox.

Each group of events is looked up once, and given a route. Plain events, which hold only numbers, then need no Python.
``engine.intake`` makes the operation of any other event. Operations run together, for all tenants, when the batch ends
or an event depends on their outcome.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow.engine.backlog import Deferred
from hedgerow.engine.batch import GENERAL, NUMERIC, PLAIN, ROUTE, Batch, pack_route, recall_routes, route_plain
from hedgerow.engine.join import turns
from hedgerow.engine.join.operations import ANSWERED, DEFERRED, FORWARDED, OPERATION
from hedgerow.engine.join.view import Operation
from hedgerow.engine.outbox import Outbox
from hedgerow.engine.partition import Partition
from hedgerow.engine.tenant import Tenant
from hedgerow.engine.truths import Asked
from hedgerow.errors import CompilingError, InputError
from hedgerow.events.columns import NUMERIC_LABEL, Experts
from hedgerow.jit import Ints, address_of
from hedgerow.learners.draws import tenant_code

LOADING = 0.5  # CPU seconds for which a batch may load tenants, before it defers the events of the rest
LOADED_BYTES = 256 * 2**20  # likewise, unless the cache is larger


class Pipeline:
    def __init__(self, partition: Partition, batch: Batch, outbox: Outbox, now: int) -> None:
        self._partition, self.batch, self._outbox = partition, batch, outbox
        self.waiting: set[str | None] = set()  # the tenants whose events are deferred from here on
        self.left: dict[int, list[Deferred]] = defaultdict(list)  # of a resumed batch, by tenant code
        self.flushing, self.is_timed = 0, False  # The CPU nanoseconds of flushes, since it has been timed.
        self._done = 0
        self._inserted: list[tuple[int, Operation]] = []
        self._alive: list[Any] = []  # arrays whose addresses are in operations
        self._most_bytes = partition.tenants.bytes + max(partition.tenants.budget, LOADED_BYTES)
        self.turn = partition.take_turns * turns.TURN * (turns.FIRST_TURNS if batch.resumed is None else 1)
        partition.runner.begin_run(self.turn)
        if backlog := partition.backlog.chunks if batch.resumed is None else ():
            self.waiting = {name for name in batch.names if name and tenant_code(name) in backlog}
        self._packed_routes = bytearray(len(batch.names) * ROUTE.itemsize)
        self._routes = np.frombuffer(self._packed_routes, ROUTE)
        if batch.names:
            self._route_anew(self._recall_routes())
            batch.fill(self._routes, partition.clock, now)

    def next_general(self, start: int) -> int:
        """The position of the next event that needs the general path, or the batch's length."""
        return route_plain(self.batch.operations, self._routes, start)

    def reroute(self, name: str | None) -> None:
        """Look a tenant's groups up again, after a change to it."""
        (groups, codes), code = self._by_code, tenant_code(name or "")
        self._route_anew(groups[codes.searchsorted(code) : codes.searchsorted(code, "right")].tolist())

    def defer(self, name: str | None) -> None:
        """Defer a tenant's events that have not been made ready yet."""
        if name not in self.waiting:
            self.waiting.add(name)
            self.reroute(name)

    def operation(self, position: int) -> Operation:
        return Operation.from_buffer(self._bytes, position * OPERATION.itemsize)

    def has_run(self, position: int) -> bool:
        return position < self._done

    def point(self, op: Operation, data: bytes) -> None:
        """Give an operation its data."""
        self._alive.append(words := np.frombuffer(data))
        op.data, op.size, op.columns = address_of(words), len(words), 0

    def insert(self, position: int) -> Operation:
        """A new operation, to run before the one at ``position``."""
        self._inserted.append((position, operation := Operation()))
        return operation

    def run_again(self, position: int) -> None:
        """The operation at ``position`` has changed, and must run even if it has."""
        self._done = min(self._done, position)

    def flush(self, end: int) -> int:
        """Carry out the operations before ``end``. Returns the status of the last, if there is one."""
        operations, began = self.batch.operations[self._done : end], self.is_timed and time.thread_time_ns()
        if self._inserted:
            places, more = zip(*self._inserted, strict=True)
            whole = np.dtype((np.void, OPERATION.itemsize))  # NumPy would copy records field by field.
            inserted = np.frombuffer(b"".join(more), whole)
            operations = np.insert(operations.view(whole), np.array(places) - self._done, inserted).view(OPERATION)
        self._done, self._inserted, start = end, [], 0
        while start < len(operations):
            stop = self._partition.runner.join(operations, start, self.batch.tenants.__getitem__)
            self._deliver(operations[start:stop])
            if (start := stop) < len(operations):
                self._sweep_for(operations[stop])
        self.flushing += began and time.thread_time_ns() - began
        return int(operations[-1]["status"]) if len(operations) else -1

    def flush_before(self, op: Operation, position: int) -> None:
        """Carry out all that comes before ``op``, which is the operation at ``position`` or the last to be inserted."""
        last = [self._inserted.pop()] if op.source >= len(self.batch.operations) else []
        self.flush(position)
        self._inserted = last

    def catch_up(self, tenant: Tenant, clock: int) -> bool:
        """Make a tenant's counts exact for a time, and say whether that could be done within its turn."""
        stop = turns.nanoseconds() + turns.TURN if self._partition.take_turns else np.inf
        done = self._partition.deadlines.sweep(clock, stop, tenant)
        self._outbox.end_labels()
        return done

    def _sweep_for(self, op: Any) -> None:
        tenant = self.batch.tenants[op["group"]]
        if self.catch_up(tenant, int(op["clock"])):
            tenant["swept"] = op["clock"]
        else:
            tenant["deferred"] = 1

    def _deliver(self, operations: NDArray[Any]) -> None:
        batch, backlog = self.batch, self._partition.backlog
        if batch.targets:
            self._list_questions(operations[operations["status"] == ANSWERED])
        if not self._outbox.deliver(batch, operations)[DEFERRED]:
            return
        deferred, replies = operations[operations["status"] == DEFERRED], batch.events.inputs.replies
        for source, group, stamp, clock in deferred[["source", "group", "time", "clock"]].tolist():
            name, event = batch.names[group] or "", batch.record(source, stamp, clock)
            if source in replies:
                event.caller = backlog.remember(replies[source])
            if batch.resumed is None:
                backlog.append(tenant_code(name), event)
            else:
                self.left[tenant_code(name)].append(event)
            self.defer(name)

    def _list_questions(self, answered: NDArray[Any]) -> None:
        """List those that have a target under it, for its truth to find."""
        batch, truths = self.batch, self._partition.truths
        for source, group, stamp, clock, target in answered[["source", "group", "time", "clock", "target"]].tolist():
            if key := batch.targets.get(source):
                truths.add_question(batch.tenants[group], key, target, Asked(batch.ids[source], stamp), clock)

    @cached_property
    def _stop_loading(self) -> float:
        return time.thread_time() + LOADING

    @cached_property
    def _bytes(self) -> memoryview:
        return self.batch.operations.view(np.uint8).data

    @cached_property
    def _by_code(self) -> tuple[Ints, Ints]:
        """The groups in the order of their tenants' codes, and those codes."""
        groups = self._routes["code"].argsort()
        return groups, self._routes["code"][groups]

    def _recall_routes(self) -> Sequence[int]:
        """A tenant keeps the routes of its last plain question and label. Returns the groups that need others."""
        batch = self.batch
        if self.waiting or self._partition.gatherings.open:
            return range(len(batch.names))
        kinds = [experts.address if experts else 0 for _, experts, _ in batch.events.groups]
        keys = np.fromiter(chain(map(hash, batch.names), kinds), np.int64, 2 * len(kinds))
        missing = recall_routes(self._partition.tenants.heads.table, keys, self._routes)
        return keys[:missing].tolist() if missing else ()

    def _route_anew(self, groups: Sequence[int]) -> None:
        packed, size = self._packed_routes, ROUTE.itemsize
        for group in groups:
            packed[group * size : (group + 1) * size] = self._route(group)

    def _route(self, group: int) -> bytes:
        """A group's ROUTE."""
        name, experts, _ = self.batch.events.groups[group]
        tenant = self._partition.tenants.resident.get(name) or self._find(name, experts)  # type: ignore[arg-type]
        self.batch.tenants[group], code = tenant, tenant.code if tenant else tenant_code(name or "")
        hashes, size = (0, 1) if experts is None or experts is NUMERIC_LABEL else (experts.address, len(experts.names))
        if name in self.waiting:
            return pack_route(DEFERRED, 0, 0, hashes, size, code)
        if tenant is None:
            elsewhere = experts and name and self._partition.route(name) is not None
            return pack_route(FORWARDED if elsewhere else GENERAL, 0, 0, hashes, size, code)
        if not (experts and tenant.model) or tenant.settings.experts or code in self._partition.gatherings.open:
            return pack_route(GENERAL, 0, 0, hashes, size, code)
        if not hashes:
            tenant["plain_labels"] = experts.address
            return pack_route(PLAIN, tenant.address, NUMERIC, 0, 1, code)
        if tenant["experts"] != hashes:
            if (columns := tenant.model.columns_of(experts.names)) is None:
                return pack_route(GENERAL, 0, 0, hashes, size, code)
            self._alive.append(tenant.columns)  # Another group's route may point to them.
            tenant.experts, tenant.columns = experts, columns
            tenant["experts"], tenant["advisers"], tenant["columns"] = hashes, size, address_of(columns)
        return pack_route(PLAIN, tenant.address, tenant["columns"], hashes, size, code)

    def _find(self, name: str | None, experts: Experts | None) -> Tenant | None:
        """A tenant that is not in memory. Only a plain event makes a new one here."""
        partition = self._partition
        if name is None or name in self.waiting or partition.route(name) is not None:
            return None
        if partition.take_turns and (
            time.thread_time() > self._stop_loading or partition.tenants.bytes > self._most_bytes
        ):
            self.waiting.add(name)
            return None
        try:
            return partition.tenants.open(name) if experts else partition.tenants.find(name)
        except CompilingError as error:
            partition.backlog.block(tenant_code(name), error.job)
            self.waiting.add(name)
        except InputError:
            pass  # The general path meets it again, and rejects the event.
        return None
