"""The codec for tables of numbers, which go through the engine with no JSON and no loop in Python."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from hedgerow.events.base import LARGEST, NAME_LENGTH
from hedgerow.events.batches import Inputs, Origin
from hedgerow.events.codec import decode_batch
from hedgerow.events.columns import EXPERTS, NUMERIC_LABEL, Events, Group
from hedgerow.events.config import Limits
from hedgerow.events.inputs import Kind


class Rounds(NamedTuple):
    """Rows, each a question and its label, and the order in which those arrive."""

    tenants: Sequence[str]  # distinct
    experts: Sequence[str]
    tenant: NDArray[np.int64]  # by row: a place in ``tenants``
    ids: Sequence[str]  # by row
    advice: NDArray[np.float64]  # by row and expert; NaN for a sleeper
    labels: NDArray[np.float64]  # by row
    kinds: NDArray[np.int64]  # by event: Kind.QUESTION or Kind.LABEL
    rows: NDArray[np.int64]  # by event
    times: NDArray[np.int64]  # by event
    origin: Callable[[int], Origin] = lambda position: ("input", 0, position)
    weights: NDArray[np.float64] | None = None  # by row

    def inputs(self) -> Inputs:
        """The same events as records. Each is written as JSON only if it is asked for."""
        return Inputs(self.kinds, _AsJson(self), self.times, self.origin)  # type: ignore[arg-type]

    def events(self, limits: Limits) -> Events:
        if not self._is_valid():  # The event models word the refusals.
            return decode_batch(self.inputs(), limits)
        experts, is_label = EXPERTS[tuple(self.experts)], self.kinds == Kind.LABEL
        return Events(
            inputs=self.inputs(),
            groups=[Group(tenant, names) for tenant in self.tenants for names in (experts, NUMERIC_LABEL)],
            group=2 * self.tenant[self.rows].astype(np.int64) + is_label,
            kinds=np.ascontiguousarray(self.kinds, np.int64),
            times=np.ascontiguousarray(self.times, np.int64),
            ids=np.array(self.ids, object)[self.rows].tolist(),
            starts=np.where(is_label, self.advice.size + self.rows, self.rows * len(self.experts)),
            numbers=np.concatenate([self.advice.ravel(), self.labels]),
            optional={} if self.weights is None else {"weight": self.weights[self.rows]},
        )

    def _is_valid(self) -> bool:
        named = all(all(names) and max(map(len, names), default=0) <= NAME_LENGTH for names in (self.ids, self.tenants))
        weighed = self.weights is None or ((self.weights >= 0) & (self.weights <= LARGEST)).all()
        return bool(named and weighed and self.experts)


class _AsJson(Sequence[bytes]):
    def __init__(self, rounds: Rounds) -> None:
        self._rounds = rounds

    def __len__(self) -> int:
        return len(self._rounds.kinds)

    def __getitem__(self, position: Any) -> Any:
        rounds = self._rounds
        row = rounds.rows[position]
        event: dict[str, Any] = {"tenant": rounds.tenants[rounds.tenant[row]], "id": rounds.ids[row]}
        if rounds.kinds[position] == Kind.LABEL:
            return msgspec.json.encode(event | {"label": finite(float(rounds.labels[row]))})
        if rounds.weights is not None:
            event["weight"] = finite(float(rounds.weights[row]))
        return msgspec.json.encode(event | {"advice": numbers_by_name(rounds.experts, rounds.advice[row].tolist())})


def numbers_by_name(names: Sequence[str], values: list[float]) -> dict[str, float]:
    """
    >>> numbers_by_name("abc", [1.0, math.nan, math.inf])
    {'a': 1.0, 'c': 1e+308}
    """
    if math.isfinite(sum(values)):
        return dict(zip(names, values, strict=True))
    return {name: finite(value) for name, value in zip(names, values, strict=True) if not math.isnan(value)}


def finite(value: float) -> float:
    """JSON has no infinity, and would have null for it."""
    return min(max(value, -1e308), 1e308)
