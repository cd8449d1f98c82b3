"""The rounds that each tenant learned from, kept in a temporary file."""

import io
from collections.abc import Iterable, Iterator, Sequence
from tempfile import SpooledTemporaryFile

import numpy as np

from hedgerow.events.batches import Learned
from hedgerow.jit import Words
from hedgerow.model.scoring import LABEL
from hedgerow.replay.oracles.mixes import ADVICE, Oracles, find_oracles

IN_MEMORY = 2**24  # bytes


class LearnedRounds:
    """It follows the ``named`` tenants, and the first that come until it has ``most``."""

    def __init__(self, most: float, named: Sequence[str] = ()) -> None:
        self._most = most
        self._file = SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        self._pieces: dict[str, list[tuple[int, int, int]]] = {tenant: [] for tenant in named}  # start, rows, width
        self._experts: dict[str, Sequence[str]] = {}

    def close(self) -> None:
        self._file.close()

    def add(self, learned: Iterable[Learned]) -> None:
        for tenant, experts, scored, plan, _ in learned:
            if not (experts and plan.plain and self._follows(tenant)):
                continue
            rounds = scored[:, LABEL:]
            names, block = list(dict.fromkeys([*self._experts.get(tenant, ()), *experts])), rounds
            if names != list(experts):  # Some have retired or moved.
                places = {name: place for place, name in enumerate(names, ADVICE)}
                block = np.full((len(rounds), ADVICE + len(names)), np.nan)
                block[:, [*range(ADVICE), *map(places.__getitem__, experts)]] = rounds
            self._append(tenant, names, block)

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
            block = np.full((rows, ADVICE + len(self._experts[tenant])), np.nan)
            block[:, :width] = np.frombuffer(self._file.read(8 * rows * width)).reshape(rows, width)
            yield block
