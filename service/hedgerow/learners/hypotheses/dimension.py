"""The Littlestone and VC dimensions of a table of hypotheses, each with a witness."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hedgerow.errors import InputError
from hedgerow.events.hypotheses import HypothesisTable
from hedgerow.learners.hypotheses import littlestone
from hedgerow.learners.hypotheses.bitsets import Bits, floor_log2, size
from hedgerow.learners.hypotheses.littlestone import NO, TOO_HARD, YES
from hedgerow.learners.hypotheses.table import TableClass, distinct_rows
from hedgerow.learners.hypotheses.vapnik import find_shattered


class Dimensions:
    """Each of the searches takes about ``limit`` steps at most, and reports them to ``advance``.

    >>> table = HypothesisTable(kind="table", names=list("abcd"), rows={"1": "1000", "2": "1100", "3": "1110"})
    >>> found = Dimensions(table, limit=10_000)
    >>> found.ldim(), found.shattered_set(2)
    (2, (['2'], True))
    >>> found.shattered_tree(1)
    {'instance': '2', '0': {'hypothesis': 'c'}, '1': {'hypothesis': 'a'}}
    """

    def __init__(
        self, declared: HypothesisTable, limit: int, advance: Callable[[float], None] = lambda _: None
    ) -> None:
        table = TableClass(declared)
        rows = distinct_rows(table.ones)
        self._names, self._instances = table.names, [table.instances[row] for row in rows]
        self._ones, self._space = table.ones[rows], table.representatives()
        self._limit, self._left, self._advance = limit, limit, advance
        self.distinct_hypotheses = size(self._space)

    def _spend(self, outcome: tuple[int, int]) -> int:
        self._left -= outcome[1]
        self._advance(outcome[1])
        return outcome[0]

    def too_hard(self, what: str) -> InputError:
        return InputError(f"too hard: {what} was not found in {self._limit:,} steps; raise --steps to go on", "limit")

    def ldim(self) -> int:
        self._left = self._limit
        depth = self._spend(littlestone.ldim(self._ones, self._space, self._left))
        if depth == TOO_HARD:
            raise self.too_hard(f"the Littlestone dimension, which is at most {floor_log2(self.distinct_hypotheses)},")
        return depth

    def shattered_tree(self, depth: int) -> dict[str, Any]:
        """A complete tree of instances. Each leaf names a hypothesis that gives the answers on the way to it."""
        self._left = self._limit * (depth + 1)  # Each level may repeat the search that found the depth.
        return self._subtree(self._space, depth)

    def _subtree(self, space: Bits, depth: int) -> dict[str, Any]:
        if depth == 0:
            word = int(np.flatnonzero(space)[0])
            members = int(space[word])
            return {"hypothesis": self._names[64 * word + (members & -members).bit_length() - 1]}
        used = np.flatnonzero(space)
        ones = np.bitwise_count(self._ones[:, used] & space[used]).sum(axis=1, dtype=np.int64)
        for x in np.argsort(np.abs(2 * ones - size(space)), kind="stable").tolist():
            sides = {"0": space & ~self._ones[x], "1": space & self._ones[x]}
            if all(self._shatters(side, depth - 1) for side in sorted(sides.values(), key=size)):
                below = {answer: self._subtree(side, depth - 1) for answer, side in sides.items()}
                return {"instance": self._instances[x], **below}
        raise ValueError(f"the class shatters no tree of depth {depth}")

    def _shatters(self, space: Bits, depth: int) -> bool:
        verdict = self._spend(littlestone.shatters(self._ones, space, depth, self._left))
        if verdict == TOO_HARD:
            raise self.too_hard("a shattered tree")
        return verdict == YES

    def shattered_set(self, ldim: int) -> tuple[list[str], bool]:
        """The largest shattered set of instances that was found, and whether it is proved that none is larger."""
        self._left, largest, verdict = self._limit, np.empty(0, np.int64), YES
        while verdict == YES and len(largest) < ldim:
            chosen = np.empty(len(largest) + 1, np.int64)
            verdict = self._spend(find_shattered(self._ones, self._space, chosen, self._left))
            largest = chosen if verdict == YES else largest
        return [self._instances[x] for x in sorted(largest.tolist())], verdict in (YES, NO)
