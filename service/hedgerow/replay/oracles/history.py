"""The rounds that each tenant learned from, kept in a temporary file."""

import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from tempfile import SpooledTemporaryFile
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from hedgerow.engine import work
from hedgerow.engine.columns import Rounds
from hedgerow.engine.intake import LABEL, QUESTION
from hedgerow.events.batches import Inputs, Result
from hedgerow.events.decoding import DECLINED
from hedgerow.jit import Words
from hedgerow.replay.oracles.mixes import Oracles, find_oracles

IN_MEMORY = 2**24  # bytes


class _Numeric(msgspec.Struct):
    tenant: str
    id: str | int
    advice: dict[str, float | bool | None] | None = None
    label: float | bool | None = None


_decode = msgspec.json.Decoder(_Numeric).decode


class History:
    """It follows the ``named`` tenants, and the first that come until it has ``most``."""

    def __init__(self, most: float, named: Sequence[str] = ()) -> None:
        self._most = most
        self._file = SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        self._pieces: dict[str, list[tuple[int, int, int]]] = {tenant: [] for tenant in named}  # start, rows, width
        self._experts: dict[str, Sequence[str]] = {}
        self._halves: dict[tuple[str, str], Any] = {}  # the advice or the label of an id that waits for the other

    @property
    def tenants(self) -> list[str]:
        return list(self._pieces)

    def close(self) -> None:
        self._file.close()

    def add_rounds(self, rounds: Rounds, outs: NDArray[Any]) -> None:
        rows = rounds.rows[outs["status"] == work.APPLIED]
        rows = rows[rounds.tenant[rows].argsort(kind="stable")]
        block = np.column_stack([rounds.labels[rows], rounds.advice.take(rows, axis=0)])
        edges = rounds.tenant[rows].searchsorted(np.arange(len(rounds.tenants) + 1)).tolist()
        for tenant, start, stop in zip(rounds.tenants, edges, edges[1:], strict=False):
            if start < stop and self._follows(tenant):
                self._append(tenant, rounds.experts, block[start:stop])

    def add_events(self, inputs: Inputs, result: Result) -> None:
        """``result`` must hold a reply to every input."""
        learned: dict[str, list[tuple[float, dict[str, Any]]]] = defaultdict(list)
        for position, kind in enumerate(inputs.kinds):
            if kind not in (QUESTION, LABEL) or result.replies[position].status in ("duplicate", "rejected"):
                continue
            try:
                event = _decode(inputs.values[position] or b"")
            except DECLINED:
                continue
            half, key = event.advice if kind == QUESTION else event.label, (event.tenant, str(event.id))
            other = self._halves.pop(key, None)
            if other is not None and half is not None and isinstance(other, dict) != (kind == QUESTION):
                learned[event.tenant].append((other, half) if kind == QUESTION else (half, other))  # type: ignore[arg-type]
            elif half is not None and self._follows(event.tenant):
                self._halves[key] = half
        for tenant, pairs in learned.items():
            names = list(
                dict.fromkeys([*self._experts.get(tenant, ()), *(name for _, advice in pairs for name in advice)])
            )
            self._append(tenant, names, np.array([[label, *map(advice.get, names)] for label, advice in pairs], float))

    def oracles(self, tenant: str, loss: int, quantile: float) -> Oracles | None:
        if not (pieces := self._pieces.get(tenant)):
            return None
        experts = self._experts[tenant]
        if 8 * len(experts) * sum(rows for _, rows, _ in pieces) > IN_MEMORY:
            return find_oracles(experts, lambda: self._blocks(tenant), loss, quantile)
        whole = np.concatenate(list(self._blocks(tenant)))
        return find_oracles(experts, lambda: [whole], loss, quantile)

    def _follows(self, tenant: str) -> bool:
        if len(self._pieces) < self._most:
            self._pieces.setdefault(tenant, [])
        return tenant in self._pieces

    def _append(self, tenant: str, experts: Sequence[str], block: Words) -> None:
        self._experts[tenant] = experts
        self._pieces[tenant].append((self._file.seek(0, io.SEEK_END), len(block), block.shape[1]))
        self._file.write(block.tobytes())

    def _blocks(self, tenant: str) -> Iterator[Words]:
        for start, rows, width in self._pieces[tenant]:
            self._file.seek(start)
            block = np.full((rows, 1 + len(self._experts[tenant])), np.nan)
            block[:, :width] = np.frombuffer(self._file.read(8 * rows * width)).reshape(rows, width)
            yield block
