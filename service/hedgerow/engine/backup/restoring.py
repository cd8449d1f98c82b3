"""Writes a backup's pieces into a partition, a little in each call of the engine.

A roster *claims* its tenants: what they had is deleted, and a stored mark hides each of them, so that no event,
deadline or query ever meets a part of one. Their values and rows then go straight into the store. At the end the marks
are taken off, and the engine opens the partition again, which builds all that it keeps in memory as at any start.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import NamedTuple

import msgspec
import numpy as np

from hedgerow.engine.backlog import Deferred, decode_chunk
from hedgerow.engine.backup import rows
from hedgerow.engine.backup.pieces import CONTROL_IDS, Listed, Piece, Roster, Rows, Values, owner_of
from hedgerow.engine.backup.requests import Begin, Finish, Standing
from hedgerow.engine.control import Controller
from hedgerow.engine.join.operations import OPERATION
from hedgerow.engine.outbox import Outbox
from hedgerow.engine.partition import Partition
from hedgerow.engine.storage.descriptions import DIGEST, renumbered
from hedgerow.engine.storage.store import NAMED, RESTORED_PREFIX, RESTORING_PREFIX, TENANT_PREFIX, StateStore
from hedgerow.errors import CompilingError, InputError
from hedgerow.events.inputs import Kind
from hedgerow.learners.draws import tenant_code

ANNOUNCED = 500  # tenants that are made whole between two pauses


class Pause(Enum):
    """A point in some work at which the state may be committed."""

    OPTIONAL = auto()
    NEEDED = auto()  # The work cannot go on yet.
    REOPEN = auto()  # It goes on once the partition has been opened again.


Pauses = Iterator[Pause]


class Parts(NamedTuple):
    """What a restore uses of the engine, during one call."""

    partition: Partition
    controller: Controller
    outbox: Outbox
    announce: Callable[[set[int]], object]  # has these tenants published after the next opening


def standing_of(store: StateStore, name: str, source: bytes) -> Standing:
    code = tenant_code(name).to_bytes(8)
    if store.has(RESTORING_PREFIX + code):
        return Standing.UNFINISHED
    if bytes(store.get(RESTORED_PREFIX + code) or b"").startswith(source):
        return Standing.RESTORED
    return Standing.EXISTS if store.has(TENANT_PREFIX + name.encode()) else Standing.ABSENT


def needs_force(names: list[str], count: int) -> InputError:
    listed = ", ".join(map(repr, names)) + (f" and {count - len(names)} more" if count > len(names) else "")
    detail = f"the service already has {listed}, which the backup would replace. Add force to go ahead"
    return InputError(detail, "needs_force")


class Restorer:
    """One run of a restore, in one partition. If it is dropped before its end, its tenants stay hidden."""

    parts: Parts

    def __init__(self, begin: Begin) -> None:
        self._begin = begin
        self._claimed: list[tuple[Listed, int]] = []  # each with the clock of its partition
        self._replaced: list[int] = []  # the codes of the tenants whose old rows are still to be erased
        self._kept: list[int] = []  # of those that an earlier run has finished since they were checked
        self._deferred: dict[int, list[Deferred]] = defaultdict(list)
        self._paging: set[int] = set()

    def carry_out(self, work: list[Piece] | Finish) -> Pauses:
        """All rosters come first. Raises ``InputError`` for a tenant that has appeared since it was checked."""
        if isinstance(work, Finish):
            yield from self._erase_replaced()
            yield from self._reveal()
            yield Pause.REOPEN
            yield from self._publish_policies()
            return
        for piece in work:
            if isinstance(piece, Roster):
                yield from self._claim(piece)
                continue
            yield from self._erase_replaced()
            piece = piece.only(~np.isin(piece.owners(), self._kept)) if self._kept else piece
            if isinstance(piece, Values):
                self._write_values(piece)
            else:
                self._write_rows(piece)
            yield Pause.OPTIONAL

    def _claim(self, roster: Roster) -> Pauses:
        store, tenants = self.parts.partition.store, self.parts.partition.tenants
        for listed in roster.tenants:
            name, code = listed.name.encode(), tenant_code(listed.name)
            standing = standing_of(store, listed.name, self._begin.source)
            if standing == Standing.RESTORED:
                self._kept.append(code)
                continue
            if standing == Standing.EXISTS and not self._begin.force:
                raise needs_force([listed.name], 1)
            if any(store.has(prefix + name) for prefix in NAMED):
                tenants.count += not store.has(TENANT_PREFIX + name)  # Only its name is known, from rejections.
                self.parts.controller.discard(tenants.stand_in(listed.name), self.parts.outbox)
                self._replaced += [code] * (standing != Standing.ABSENT)
            store.put(RESTORING_PREFIX + code.to_bytes(8), name)
            store.put(TENANT_PREFIX + name, b"")
            tenants.restoring.add(code)
            tenants.count += 1
            self._claimed.append((listed, roster.clock))
            yield Pause.OPTIONAL

    def _erase_replaced(self) -> Pauses:
        codes, self._replaced = np.array(sorted(self._replaced), np.int64), []
        for origins in self.parts.partition.erase(codes) if len(codes) else ():
            for origin in origins:
                self.parts.outbox.forget_origin(origin)
            yield Pause.OPTIONAL

    def _write_values(self, piece: Values) -> None:
        partition = self.parts.partition
        store, checkpoints = partition.store, partition.tenants.checkpoints
        numbers = partition.schemas.adopt(piece.schemas)
        texts = {digest: renumbered(text, numbers) for digest, text in piece.descriptions.items()}
        for entry in piece.values:
            key, value, kind, code = entry.key, entry.value, entry.key[:1], owner_of(entry.key)
            partition.tenants.unload(code)  # Its stand-in would not know of this value.
            if entry.damaged:
                store.put_damaged(key, value)
            elif kind == b"b":
                self._deferred[code] += decode_chunk(value)
            elif entry.description:
                store.put(key, checkpoints.descriptions.adopt(texts[entry.description]) + value[DIGEST:])
            else:
                store.put(key, renumbered(value, numbers) if kind == TENANT_PREFIX else value)
            checkpoints.format_1 += kind == b"s"
            if kind == b"g":
                self._paging.add(code)

    def _write_rows(self, piece: Rows) -> None:
        """The id of a control event does not show its tenant, so every partition gets it, and may have it already."""
        partition, is_new = self.parts.partition, piece.owners() != CONTROL_IDS
        if not is_new.all():
            operations = np.zeros(np.count_nonzero(~is_new), OPERATION)
            operations["head"], operations["key"] = partition.nobody.address, rows.heads_of(piece)["key"][~is_new]
            partition.runner.peek(operations)
            is_new[~is_new] = operations["status"] < 0
            piece = piece.only(is_new)
        rows.put_in(partition, piece)

    def _reveal(self) -> Pauses:
        """From here on each tenant is whole in the store. It stays hidden until the partition is opened again."""
        partition = self.parts.partition
        store, tenants = partition.store, partition.tenants
        for start in range(0, len(self._claimed), ANNOUNCED):
            codes = set()
            for listed, clock in self._claimed[start : start + ANNOUNCED]:
                codes.add(code := tenant_code(listed.name))
                store.delete(RESTORING_PREFIX + code.to_bytes(8))
                store.put(RESTORED_PREFIX + code.to_bytes(8), self._begin.source)
                tenants.pending += listed.pending
                if not listed.exists:
                    store.delete(TENANT_PREFIX + listed.name.encode())
                    tenants.count -= 1
                if events := self._deferred.pop(code, []) + self._longer_timeout(listed, clock):
                    partition.backlog.put_back(code, events)
                    partition.backlog.block(code, tenants.restore)
            self.parts.announce(codes)
            yield Pause.OPTIONAL

    def _longer_timeout(self, listed: Listed, clock: int) -> list[Deferred]:
        """A control event from the time of the backup. Until that is taken, the tenant's deadlines stand still."""
        if not (listed.pending and (seconds := self._begin.label_timeout)):
            return []
        settings = getattr(self.parts.partition.tenants.checkpoints.outline(listed.name), "settings", None)
        if settings is None or settings.label_timeout >= seconds:
            return []
        event = {"tenant": listed.name, "action": "configure", "settings": {"label_timeout": seconds}}
        return [Deferred(int(Kind.CONTROL), msgspec.json.encode(event), clock, clock, ("restore", 0, 0))]

    def _publish_policies(self) -> Pauses:
        """A paging tenant's policy record goes out whenever the tenant is stored."""
        tenants, codes = self.parts.partition.tenants, list(self._paging)
        while codes:
            try:
                if (tenant := tenants.by_code(codes[-1])) and tenant.feed:
                    tenants.touch(tenant)
                codes.pop()
            except CompilingError:
                yield Pause.NEEDED
            yield Pause.OPTIONAL
