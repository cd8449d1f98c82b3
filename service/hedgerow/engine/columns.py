"""Numeric questions and labels as columns, so that a file goes through the join with no JSON and no loop in Python."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow.engine import work
from hedgerow.engine.intake import LABEL, QUESTION, Intake
from hedgerow.engine.outbox import encode
from hedgerow.engine.tenants import Tenant
from hedgerow.errors import InputError
from hedgerow.events.base import NAME_LENGTH
from hedgerow.events.batches import Inputs, Origin
from hedgerow.jit import Ints, Words, fields, kernel, span
from hedgerow.learners.draws import question_keys
from hedgerow.model.layout import OUTCOME, OUTCOME_WORDS, VALUE
from hedgerow.model.steps import pack_advice


class Rounds(NamedTuple):
    """Rows, each a question and its label, and the order in which those arrive."""

    tenants: Sequence[str]  # distinct
    experts: Sequence[str]
    tenant: Ints  # by row: a place in ``tenants``
    ids: Sequence[str]  # by row
    advice: Words  # by row and expert; NaN for a sleeper
    labels: Words  # by row
    kinds: Ints  # by event: Kind.QUESTION or Kind.LABEL
    rows: Ints  # by event
    times: Ints  # by event
    origin: Callable[[int], Origin] = lambda position: ("input", 0, position)
    answers: bool = False  # whether to write the prediction records

    def inputs(self) -> Inputs:
        """The same events for ``Engine.process``. Each is written as JSON only if it is asked for."""
        return Inputs(self.kinds, _AsJson(self), self.times, self.origin)  # type: ignore[arg-type]


class _AsJson(Sequence[bytes]):
    def __init__(self, rounds: Rounds) -> None:
        self._rounds = rounds

    def __len__(self) -> int:
        return len(self._rounds.kinds)

    def __getitem__(self, position: Any) -> Any:
        rounds = self._rounds
        row = rounds.rows[position]
        event: dict[str, Any] = {"tenant": rounds.tenants[rounds.tenant[row]], "id": rounds.ids[row]}
        if rounds.kinds[position] == LABEL:
            return encode(event | {"label": spelt(float(rounds.labels[row]))})
        return encode(event | {"advice": numbers_by_name(rounds.experts, rounds.advice[row].tolist())})


def numbers_by_name(names: Sequence[str], values: list[float]) -> dict[str, float]:
    """
    >>> numbers_by_name("abc", [1.0, math.nan, math.inf])
    {'a': 1.0, 'c': 1e+308}
    """
    if math.isfinite(sum(values)):
        return dict(zip(names, values, strict=True))
    return {name: spelt(value) for name, value in zip(names, values, strict=True) if not math.isnan(value)}


def spelt(value: float) -> float:
    """JSON has no infinity, and would have null for it."""
    return min(max(value, -1e308), 1e308)


@kernel
def pack_events(
    kinds: Ints,
    rows: Ints,
    tenant: Ints,
    advice: Words,
    labels: Words,
    columns: Ints,
    widths: Ints,
    ops: work.Ops,
    at: int,
) -> int:
    """Fill in the data of ``ops`` from ``at``. Returns where it stopped, at an event that needs the general path."""
    for i in range(at, len(kinds)):
        row = rows[i]
        width = widths[tenant[row]]
        size = OUTCOME_WORDS if kinds[i] == LABEL else 2 * advice.shape[1] + 2
        if width < 0 or not (width or kinds[i] == LABEL) or ops.starts[i] + size > len(ops.data):
            return i
        data = span(ops.data, ops.starts[i], size)
        if kinds[i] == LABEL:
            fields(data, OUTCOME).kind, fields(data, OUTCOME).value = VALUE, labels[row] + 0.0
        else:
            for expert in range(advice.shape[1]):
                if not math.isnan(advice[row, expert]) and columns[tenant[row], expert] < 0:
                    return i
            size = pack_advice(columns[tenant[row]], advice[row], data)
        ops.starts[i + 1] = ops.starts[i] + size
    return len(kinds)


class ColumnIntake:
    """Gives what ``Intake`` would give for the same events, and each one's outcome."""

    def __init__(self, rounds: Rounds, intake: Intake) -> None:
        self._rounds, self._intake = rounds, intake
        self._columns = np.full((len(rounds.tenants), len(rounds.experts)), -1)
        self._widths = np.full(len(rounds.tenants), -1)
        self._maps: dict[tuple[str, ...], Ints] = {}  # Most tenants have the same experts.
        self._tenants = [self._open(name) for name in rounds.tenants]
        for place in range(len(rounds.tenants)):
            self._map(place)

    def take_all(self) -> NDArray[Any]:
        rounds, intake, count = self._rounds, self._intake, len(self._rounds.kinds)
        if not all(rounds.ids) or max(map(len, rounds.ids), default=0) > NAME_LENGTH:
            self._widths[:], self._tenants = -1, [None] * len(self._tenants)
        codes = np.array([tenant.code if tenant else 0 for tenant in self._tenants])[rounds.tenant].tolist()
        keys = np.frombuffer(question_keys(codes, rounds.ids), np.int64).reshape(-1, 2)
        addresses = np.array([tenant.address if tenant else 0 for tenant in self._tenants])
        ops = work.Ops(
            kinds=np.where(rounds.kinds == QUESTION, work.ASK, work.TELL),
            heads=addresses[rounds.tenant[rounds.rows]],
            times=rounds.times,
            keys=keys.take(rounds.rows, axis=0).ravel(),
            starts=np.zeros(count + 1, np.int64),
            data=np.empty(count * (2 * len(rounds.experts) + 2)),
        )
        outs, done, at = np.zeros(count, work.OUT), 0, 0
        arrays = rounds.kinds, rounds.rows, rounds.tenant, rounds.advice, rounds.labels, self._columns, self._widths
        while done < count:
            at = pack_events(*arrays, ops, at)
            if at < count and self._introduce(at):
                continue
            run, pairs = slice(done, at), slice(2 * done, 2 * at)
            some = work.Ops(
                ops.kinds[run], ops.heads[run], ops.times[run], ops.keys[pairs], ops.starts[done:], ops.data
            )
            outs[done:at] = intake.joiner.run(some, range(done, at), intake.outbox)
            if rounds.answers:
                self._deliver(outs[done:at], rounds.rows[done:at], range(done, at))
            if at < count:
                outs[at] = intake.take_alone(at)
                self._map(rounds.tenant[rounds.rows[at]])
            done = at = at + 1
        if not rounds.answers:
            intake.outbox.result.predictions.clear()
        return outs

    def _deliver(self, outs: NDArray[Any], rows: Ints, positions: range) -> None:
        tenants: list[Any] = list(map(self._tenants.__getitem__, self._rounds.tenant[rows].tolist()))
        self._intake.outbox.deliver(outs, positions, tenants, list(map(self._rounds.ids.__getitem__, rows.tolist())))

    def _open(self, name: str) -> Tenant | None:
        try:
            return self._intake.tenants.open(name) if 0 < len(name) <= NAME_LENGTH else None
        except InputError:
            return None  # The general path words the refusal.

    def _map(self, place: int) -> None:
        tenant = self._tenants[place]
        if tenant and tenant.model and tenant.model.plan.plain and not tenant.model.by_features:
            names = tuple(tenant.model.names)
            if names not in self._maps:
                self._maps[names] = np.array([tenant.model.index.get(name, -1) for name in self._rounds.experts])
            self._columns[place], self._widths[place] = self._maps[names], len(names)

    def _introduce(self, position: int) -> bool:
        """Give a tenant the experts of its first question, which depends on no earlier event."""
        place = self._rounds.tenant[self._rounds.rows[position]]
        if self._widths[place] == 0 and self._intake.introduce(position):
            self._map(place)
            return True
        return False
