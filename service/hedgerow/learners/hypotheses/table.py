"""A class that is spelt out: a column for each hypothesis, a row for each instance."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from hedgerow.errors import InputError
from hedgerow.events.hypotheses import HypothesisTable
from hedgerow.jit import Words, kernel, rows, span
from hedgerow.learners.hypotheses.bitsets import BITS, Bits, has, pack, width_of


@kernel
def advise(constants: Words, inputs: Words, advice: Words) -> None:
    width = width_of(len(advice))
    row = int(inputs[0]) if len(inputs) and 0 <= inputs[0] < len(constants) // width else 0  # It may be a saved one.
    ones = rows(span(constants, row * width, width), BITS)
    for i in range(len(advice)):
        advice[i] = has(ones, i)


class TableClass:
    """
    >>> table = TableClass(HypothesisTable(kind="table", names=["a", "b"], rows={"x": "01", "7": "11"}))
    >>> table.encode("x", None), table.encode(7.0, None), table.answers.tolist()
    ([0], [1], [[False, True], [True, True]])
    """

    advise = staticmethod(advise)

    def __init__(self, declared: HypothesisTable) -> None:
        self.names, self.instances = declared.names, list(declared.rows)
        cells = np.frombuffer("".join(declared.rows.values()).encode(), np.uint8)
        self.ones = pack(cells.reshape(len(self.instances), -1) == ord("1"))
        self.constants = self.ones.view(np.float64).ravel()
        self._rows: dict[str | float, int] = {name: row for row, name in enumerate(self.instances)}
        for row, name in enumerate(self.instances):
            with suppress(ValueError):  # The number 7 names the row "7", or failing that "7.0" or "007".
                number = float(name)
                self._rows[number] = self._rows.get(f"{number:.17g}", self._rows.get(number, row))

    @property
    def answers(self) -> NDArray[np.bool_]:
        return np.unpackbits(self.ones.view(np.uint8), axis=1, count=len(self.names), bitorder="little").view(bool)

    def encode(self, instance: str | float | None, features: Mapping[str, float] | None) -> Sequence[float]:
        if instance is None:
            raise InputError("instance: this tenant holds a table of hypotheses, so name one of its rows")
        if instance not in self._rows:
            raise InputError(f"instance: the tenant's table has no row {instance!r}")
        if not isinstance(instance, str) and abs(instance) >= 2**53:
            raise InputError("instance: a number this large may have been rounded, so send it as a string")
        return [self._rows[instance]]

    def behaviours(self, most: int) -> Bits | None:
        """The distinct ways in which instances split the class, or None if there are more than ``most``."""
        distinct = self.ones[distinct_rows(self.ones)]
        return distinct if len(distinct) <= most else None

    def representatives(self) -> Bits:
        """The first of each group of equal hypotheses."""
        first = np.zeros(len(self.names), bool)
        first[distinct_rows(pack(self.answers.T))] = True
        return pack(first)


def distinct_rows(sets: Bits) -> list[int]:
    """Where each distinct row first stands."""
    first: dict[bytes, int] = {}
    for place, row in enumerate(sets):
        first.setdefault(row.tobytes(), place)
    return list(first.values())
