"""Equilibria of zero-sum games. The row player pays the entry of the matrix, and so wants it small.

For strategies p and q, the row player pays at most max_j (pᵀM)_j and the column player gets at least min_i (Mq)_i.
The value of the game lies between the two, so their difference, the gap, certifies both strategies.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.errors import InputError
from hedgerow.events.base import LARGEST
from hedgerow.games.play import new_play, play_best_response, play_optimistic
from hedgerow.jit import Words

DEFAULT_GAP = 1e-3  # of the range of the payoffs
METHODS = {"optimistic": play_optimistic, "hedge": play_best_response}
WORK_LIMIT = 2 * 10**11  # Cells read, by default: a few minutes.
WORK_BETWEEN_REPORTS = 10**8


@dataclass(frozen=True)
class Equilibrium:
    """Two strategies, and how far from optimal they can be."""

    value: float
    """What the row player pays on average. The exact value is within half of ``gap``."""
    gap: float
    """Neither player can gain more than this by changing strategy."""
    row: dict[str, float]
    column: dict[str, float]
    rounds: int
    converged: bool
    """False if the rounds ran out first. ``gap`` is then larger than was asked, but still true."""

    def settings(self) -> dict[str, Any]:
        """Tenant settings whose prior is ``row``, but for a thousandth that is shared out so that all can recover."""
        share = DEFAULT_GAP / len(self.row)
        return {"prior": {name: (1 - DEFAULT_GAP) * weight + share for name, weight in self.row.items()}}


def solve_game(
    payoffs: ArrayLike,
    *,
    rows: Sequence[str] | None = None,
    columns: Sequence[str] | None = None,
    gap: float | None = None,
    method: Literal["optimistic", "hedge"] = "optimistic",
    maximise: bool = False,
    max_rounds: int | None = None,
    on_progress: Callable[[float], None] = lambda _: None,
) -> Equilibrium:
    """Play the game until the gap, in the units of the payoffs, is at most ``gap``: by default 1e-3 of their range.

    With ``maximise`` the entries are the row player's gains. ``on_progress`` gets shares of the work as they are done.

    >>> pennies = solve_game([[3, -1], [-1, 1]], rows=["heads", "tails"], gap=1e-6)
    >>> round(pennies.value, 4), {name: round(share, 4) for name, share in pennies.row.items()}
    (0.3333, {'heads': 0.3333, 'tails': 0.6667})
    """
    matrix = _checked(payoffs)
    m, n = matrix.shape
    row_names, column_names = _names(rows, m, "row"), _names(columns, n, "column")
    if method not in METHODS:
        raise InputError(f"method: choose {' or '.join(METHODS)}")
    if not (gap is None or 0 < gap < math.inf) or not (max_rounds is None or max_rounds > 0):
        raise InputError("gap and max_rounds must be finite and above 0")
    low, high = float(matrix.min()), float(matrix.max())
    extent = high - low or 1.0
    wanted = DEFAULT_GAP * extent if gap is None else gap
    losses = np.ascontiguousarray(high - matrix if maximise else matrix - low)
    losses /= extent

    work = matrix.size + 100 * (m + n)  # of one round
    limit, target = max_rounds or max(WORK_LIMIT // work, 1000), 0.999 * wanted / extent  # Leave room for rounding.
    play, done = new_play(m, n), 0.0
    now = play.progress[0]
    while now["gap"] > target and now["rounds"] < limit:
        METHODS[method](losses, play, target, min(limit - int(now["rounds"]), 1 + WORK_BETWEEN_REPORTS // work))
        reached = max(now["rounds"] / limit, target / max(now["gap"], target, 1e-300))
        on_progress(reached - done)
        done = reached

    p, q = play.best[:m] / play.best[:m].sum(), play.best[m:] / play.best[m:].sum()
    most, least = float((p @ losses).max()), float((losses @ q).min())
    middle, certified = extent * (most + least) / 2, extent * max(most - least, 0.0)
    return Equilibrium(
        value=high - middle if maximise else low + middle,
        gap=certified,
        row=dict(zip(row_names, p.tolist(), strict=True)),
        column=dict(zip(column_names, q.tolist(), strict=True)),
        rounds=int(now["rounds"]),
        converged=certified <= wanted,
    )


def _checked(payoffs: ArrayLike) -> Words:
    try:
        matrix = np.asarray(payoffs, np.float64)
    except (TypeError, ValueError):
        raise InputError("the payoffs must be numbers, in rows of equal length") from None
    if matrix.ndim != 2 or matrix.size == 0:
        raise InputError("the payoffs must be a matrix with at least one row and one column")
    if not -LARGEST <= matrix.min() <= matrix.max() <= LARGEST:
        row, column = np.argwhere(~(np.abs(matrix) <= LARGEST))[0] + 1
        raise InputError(f"row {row}, column {column}: every payoff must be a number within ±{LARGEST:g}")
    return matrix


def _names(given: Sequence[str] | None, count: int, what: str) -> list[str]:
    names = [str(name) for name in (range(count) if given is None else given)]
    if len(names) != count:
        raise InputError(f"there are {len(names)} names for {count} {what}s")
    name, times = Counter(names).most_common(1)[0]
    if times > 1:
        raise InputError(f"each {what} needs a name of its own, but {times} are named {name[:60]!r}")
    return names
