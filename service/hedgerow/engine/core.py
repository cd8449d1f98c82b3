"""The engine of one partition."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow.engine import join, rows
from hedgerow.engine.columns import ColumnIntake, Rounds
from hedgerow.engine.control import Controller
from hedgerow.engine.intake import Intake
from hedgerow.engine.joiner import Joiner
from hedgerow.engine.outbox import Outbox, encode
from hedgerow.engine.pages import Pages
from hedgerow.engine.storage.store import StateStore, Store
from hedgerow.engine.tenants import EPOCH, Tenants
from hedgerow.errors import InputError
from hedgerow.events.batches import Inputs, Result
from hedgerow.events.config import EngineConfig
from hedgerow.events.settings import Snapshot
from hedgerow.learners.draws import question_key
from hedgerow.model.packing import read_answer
from hedgerow.model.snapshots import to_snapshot

_STATES = {
    rows.PENDING: "pending",
    rows.EARLY: "early_label",
    rows.LABELLED: "labelled",
    rows.EXPIRED: "expired",
    rows.SEEN: "answered",
}


class Engine:
    """Events and the time in; outputs and changes of state out.

    The driver commits each result, and writes its changes to the store, before it calls any method again. If a call
    or a commit fails, the engine is ahead of the store: drop it and open another.

    ``route`` gives the partition of a tenant that belongs elsewhere, and None for one that belongs here.
    """

    def __init__(
        self,
        store: Store,
        config: EngineConfig | None = None,
        route: Callable[[str], int | None] = lambda _: None,
        *,
        take_turns: bool = False,
        record_bytes: int = 1_000_000,
    ) -> None:
        self.config = config = config or EngineConfig()
        self._table = table = StateStore(store)
        self._route = lru_cache(maxsize=2**16)(route)
        clock, serial, tenants, pending = np.frombuffer(table.get(b"c") or bytes(32), np.int64).tolist()
        budget = config.cache_mb * 2**20
        self._pages = Pages(table, budget // 4)
        self._tenants = Tenants(table, config, tenants, pending, budget - budget // 4)
        self._joiner = Joiner(self._pages, self._tenants, config.limits.pending)
        self._controller = Controller(self._tenants, self._pages, config)
        self._pages.cursor["clock"], self._joiner.tally["serial"] = clock, serial
        notes = dict(table.scan(b"u"))
        self._notes = list(notes)
        self._unpublished = {code for note in notes.values() for code in np.frombuffer(note, np.int64).tolist()}

    def process(self, inputs: Inputs, now: int, publish: bool = False) -> Result:
        """Take a batch, which may be empty.

        All input from before ``now`` must have been given by the end of this batch, as deadlines up to then are
        applied. With ``publish``, every tenant that has changed since the last such call gets a regret record.
        """
        intake = self._begin(inputs, now)
        intake.take_all()
        return self._finish(intake.outbox, now, publish)

    def process_rounds(self, rounds: Rounds, now: int, publish: bool = False) -> tuple[Result, NDArray[Any]]:
        """``process`` for columns of numbers. In place of predictions it returns a ``work.OUT`` for each event."""
        intake = self._begin(rounds.inputs(), now)
        outs = ColumnIntake(rounds, intake).take_all()
        return self._finish(intake.outbox, now, publish), outs

    def warm_up(self) -> None:
        """Compile or load the kernels that the default settings need, so that no event waits for that."""
        self._tenants.warm_up()
        self._joiner.warm_up()

    @property
    def overdue(self) -> bool:
        """Whether deadlines were left for the next call, which should then come at once."""
        return self._joiner.overdue

    @property
    def full(self) -> bool:
        """Whether so many events are deferred that the next batch should be empty."""
        return False

    @property
    def clock(self) -> int:
        """The time up to which deadlines have been applied."""
        return int(self._pages.cursor["clock"])

    def rewind(self, now: int) -> None:
        """Take the clock back to ``now``, after the driver has learned that earlier times were wrong."""
        self._pages.cursor["clock"] = min(self.clock, now)

    @property
    def tenant_count(self) -> int:
        return self._tenants.count

    @property
    def pending_count(self) -> int:
        return self._tenants.pending

    def tenants(self, after: str = "", most: int = 100) -> list[str]:
        """Names in the order of their UTF-8 bytes."""
        return self._tenants.names(after, most)

    def record(self, name: str) -> dict[str, Any] | None:
        self._tenants.trim()
        tenant = self._tenants.find(name)
        return tenant.record() if tenant else None

    def settings(self, name: str) -> dict[str, Any] | None:
        tenant = self._tenants.find(name)
        return tenant.settings.given() if tenant else None

    def policy(self, name: str) -> dict[str, Any] | None:
        tenant = self._tenants.find(name)
        return tenant.policy() if tenant and tenant.feed else None

    def export(self, name: str) -> Snapshot | None:
        tenant = self._tenants.find(name)
        if tenant and tenant.feed:
            raise InputError("tenant: a paging tenant cannot be exported; its shadows warm up from the accesses")
        return to_snapshot(tenant.model) if tenant and tenant.model else None

    def question(self, name: str, id: str) -> dict[str, Any] | None:
        """What is known of an id: its ``state``, its ``time``, ``until`` when that holds, and its prediction."""
        tenant = self._tenants.find(name)
        if tenant is None or tenant.model is None:
            return None
        key = np.frombuffer(question_key(tenant.code, id), np.int64).copy()
        self._pages.trim()
        self._pages.fetch(key)
        state, time, deadline, epoch, answer = join.peek(self._pages.book, key, tenant.code)
        if state < 0:
            return None
        if state == rows.PENDING and epoch != tenant.head[EPOCH]:
            state = rows.EXPIRED
        found = {"tenant": name, "id": id, "state": _STATES[state], "time": time, "until": deadline}
        extras = tenant.model.plan.learner.extras
        return found if state == rows.EARLY else found | read_answer(self._pages.words_at(answer), extras)

    def _begin(self, inputs: Inputs, now: int) -> Intake:
        self._pages.trim()
        self._tenants.trim()
        self._joiner.tally["now"] = now
        outbox = Outbox(self._table, self._pages, inputs)
        return Intake(inputs, outbox, self._tenants, self._joiner, self._controller, self._route, self.config.limits)

    def _finish(self, outbox: Outbox, now: int, publish: bool) -> Result:
        result, table, cursor, tally = outbox.result, self._table, self._pages.cursor, self._joiner.tally
        cursor["clock"] = max(cursor["clock"], now)
        self._joiner.sweep(outbox)
        outbox.save()
        self._pages.save()
        changed = self._tenants.save()
        result.policies += [(tenant.key, encode(tenant.policy())) for tenant in changed.values() if tenant.feed]
        news = changed.keys() - self._unpublished
        self._unpublished |= news
        if publish:
            self._publish(result)
        elif news:
            tally["serial"] += 1
            self._notes.append(b"u" + int(tally["serial"]).to_bytes(8))
            table.put(self._notes[-1], np.fromiter(news, np.int64).data)
        if table.changed:
            table.put(b"c", np.array([cursor["clock"], tally["serial"], self.tenant_count, self.pending_count]).data)
        result.changes = table.take_changes()
        return result

    def _publish(self, result: Result) -> None:
        for code in self._unpublished:
            if tenant := self._tenants.by_code(code):
                result.regret.append((tenant.key, encode(tenant.record())))
                self._tenants.trim()
        for key in self._notes:
            self._table.delete(key)
        self._unpublished, self._notes = set(), []
