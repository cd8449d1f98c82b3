"""What an imported state must satisfy. It may come from anywhere, and one wrong word could spoil every prediction."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from hedgerow.learners.interface import Memory, Setup

# A weighted loss is below 1e152. The fields that hold squares of those, or sums of such squares, are named here.
LARGEST_SUM = 1e170
SIGNED = ("level", "regret", "unlearned", "least")
SQUARED = (
    "squares",
    "squared_ranges",
    "squared_leads",
    "overshoot",
    "moments",
    "gaps",
    "peak",
    "noises",
    "cell",
    "blend",
)


def within_limits(
    state: np.dtype[Any], expert: np.dtype[Any], signed: Collection[str] = SIGNED
) -> Callable[[Setup, Memory], bool]:
    """A ``Learner.check``: no field is larger than learning could make it, and only the ``signed`` are below 0."""

    def fits(name: str, values: Any) -> bool:
        largest = np.finfo(float).max if name in SQUARED else LARGEST_SUM
        return bool(np.all((values <= largest) & (values >= (-largest if name in signed else 0))))

    def check(setup: Setup, memory: Memory) -> bool:
        parts = memory.records(state, expert)
        return all(fits(name, part[name]) for part in parts for name in part.dtype.names or ())

    return check
