"""A partition's side of backups and restores. Requests come between the engine's calls, and see committed state."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

from hedgerow.engine.backup.pieces import Piece, pack, unpack
from hedgerow.engine.backup.reading import read_pieces
from hedgerow.engine.backup.requests import (
    Activity,
    Begin,
    Check,
    Close,
    Progress,
    Read,
    Request,
    Standings,
    Step,
    Watch,
)
from hedgerow.engine.backup.restoring import Parts, Pause, Pauses, Restorer, standing_of
from hedgerow.engine.join import turns
from hedgerow.engine.partition import Partition
from hedgerow.engine.storage.rows import NEVER
from hedgerow.engine.storage.store import Snapshots, Store
from hedgerow.errors import InputError

READ_PATIENCE = 300 * 10**9  # nanoseconds without a request, after which a snapshot is let go
RESTORE_PATIENCE = 60 * 10**9  # likewise for a restore. Its tenants' events then stop waiting, and are rejected.


@dataclass
class _Reading:
    pieces: Iterator[Piece]
    number: int = -1  # of the piece that was given last
    packed: bytes = b""
    asked: int = 0


@dataclass
class _Run:
    id: bytes
    restorer: Restorer
    done: int = 1  # steps, of which ``Begin`` is the first
    work: Pauses | None = None
    failure: InputError | None = None


class Transfers:
    """It outlives the partition, which the engine opens again after a restore."""

    def __init__(self, store: Store) -> None:
        self._store, self._life = store, secrets.token_bytes(8)
        self._readings: dict[str, _Reading] = {}
        self._run: _Run | None = None
        self._past_runs: set[bytes] = set()
        self._asked = turns.nanoseconds()  # by a restore. One that a restart has interrupted gets time to come back.
        self.events = 0  # that the engine has been given
        self.must_reopen = False

    @property
    def overdue(self) -> bool:
        return bool(self._run and self._run.work)

    def answer(self, partition: Partition, packed: bytes) -> bytes:
        match unpack(packed, Request):
            case Read(backup, number):
                return self._read(partition, backup, number)
            case Close(backup):
                self._readings.pop(backup, None)
            case Watch():
                gatherings = partition.gatherings
                owes = bool(partition.backlog.chunks) or any(gatherings.due(code) < NEVER for code in gatherings.open)
                return pack(Activity(partition.clock, owes, self._life + self.events.to_bytes(8)))
            case Check(names, source):
                standings = [standing_of(partition.store, name, source) for name in names]
                return pack(Standings(standings, partition.limits.tenants - partition.tenants.count))
            case Step() as step:
                return pack(Progress(self._take(partition, step)))
        return b""

    def is_active(self, partition: Partition) -> bool:
        return bool(self._readings or self._run or partition.tenants.restoring)

    def advance(self, parts: Parts) -> None:
        """Give a restore its turn, and let go of what nobody asks for any more. Call it before a batch's events."""
        now, run = turns.nanoseconds(), self._run
        self._readings = {id: it for id, it in self._readings.items() if now < it.asked + READ_PATIENCE}
        if run and run.work:
            self._asked, run.restorer.parts = now, parts
            self._work(run, run.work, now + turns.TURN)
            del run.restorer.parts
        elif now > self._asked + RESTORE_PATIENCE:
            self._run = None
            parts.partition.tenants.stop_waiting()

    def _read(self, partition: Partition, backup: str, number: int) -> bytes:
        reading = self._readings.pop(backup, None)  # One that fails must not come back, and seem to have ended.
        if reading is None and number == 0:
            snapshot = cast(Snapshots, self._store).snapshot()
            reading = _Reading(read_pieces(snapshot, partition.clock, partition.limits))
        if reading is None:
            raise InputError("a shard moved or started over during the backup: take it again", "unavailable")
        if number > reading.number:
            piece = next(reading.pieces, None)
            reading.number, reading.packed = number, pack(piece) if piece else b""
        reading.asked, self._readings[backup] = turns.nanoseconds(), reading
        return reading.packed

    def _take(self, partition: Partition, step: Step) -> int | None:
        """A new run takes over from the one before, between two of its steps."""
        if isinstance(step.work, Begin) and step.run not in self._past_runs:
            if self.overdue:
                return 0
            self._past_runs.add(step.run)
            self._run = _Run(step.run, Restorer(step.work))
            partition.tenants.start_waiting()
        run = self._run
        if run is None or run.id != step.run:
            return None
        if run.failure:
            raise run.failure
        self._asked = turns.nanoseconds()
        if step.number == run.done and not (run.work or step.work is None or isinstance(step.work, Begin)):
            run.work = run.restorer.carry_out(step.work)
        return run.done

    def _work(self, run: _Run, work: Pauses, stop: int) -> None:
        try:
            for pause in work:
                self.must_reopen = pause is Pause.REOPEN
                if pause is not Pause.OPTIONAL or turns.nanoseconds() > stop:
                    return
            run.done += 1
        except InputError as error:
            run.failure = error.with_traceback(None)
        run.work = None
