"""Bernstein aggregation as ``auto`` uses it, over experts and over members.

It follows ``boa``, but carries no theorem, and so can be bolder. It needs no range. Each variance is padded with
the weighted mean variance, so that a newcomer's rate is finite. No choice falls more than a fixed distance behind,
so that a long history does not slow its return.
"""

import math

from hedgerow.jit import Words, compiled, fields, kernel, record, span, words
from hedgerow.learners.checks import LARGEST_SUM

CELL = record(regret=float, squares=float, weight=float)  # One choice. Its weight is 0 until it has been scored.
CELL_WORDS = words(CELL)

TINY = 1e-300
LEAST_WEIGHT = 1e-100
CAUTION = 1.5  # The rate is 1 / sqrt(CAUTION * variance).
FARTHEST = 8.0  # behind the best, in the exponent


def are_sound(cells: Words) -> bool:
    """Whether learning could have left these CELLs, which are being imported."""
    regrets, squares, weights = cells.reshape(-1, CELL_WORDS).T
    fit = (abs(regrets) <= LARGEST_SUM) & (squares >= 0) & (squares < math.inf) & (weights >= 0) & (weights <= 1)
    return bool(fit.all())


@kernel
def decay(x: float) -> float:
    """Nearly exp(-x) for x >= 0, at a fraction of its cost.

    >>> decay(0.0), round(decay(1.0), 2), decay(math.inf)
    (1.0, 0.36, 0.0)
    """
    value = max(1 - x / 16, 0.0)
    value *= value
    value *= value
    value *= value
    return value * value


@compiled()
def update(cells: Words, stride: int, regrets: Words, fade: float) -> None:
    """Add a round to the CELLs that lie ``stride`` words apart, and weigh them anew. It overwrites ``regrets``."""
    padding = mass = 0.0
    for i in range(len(regrets)):
        cell = fields(span(cells, i * stride, CELL_WORDS), CELL)
        cell.squares = fade * fade * cell.squares + regrets[i] ** 2
        padding += (cell.weight + LEAST_WEIGHT) * cell.squares
        mass += cell.weight + LEAST_WEIGHT
    padding /= mass
    if padding < TINY:
        return
    top_rate, best = 1 / math.sqrt(CAUTION * padding), -math.inf
    for i in range(len(regrets)):
        cell = fields(span(cells, i * stride, CELL_WORDS), CELL)
        cell.weight = math.sqrt(padding / (cell.squares + padding))
        rate = top_rate * cell.weight
        cell.regret = fade * cell.regret + regrets[i] * (1 - rate * regrets[i])
        regrets[i] = rate * cell.regret
        best = max(best, regrets[i])
    for i in range(len(regrets)):
        cell = fields(span(cells, i * stride, CELL_WORDS), CELL)
        if best - regrets[i] > FARTHEST and cell.weight:
            cell.regret = (best - FARTHEST) / (top_rate * cell.weight)
        cell.weight *= decay(min(best - regrets[i], FARTHEST))


@compiled()
def scale(cells: Words, stride: int, factor: float) -> None:
    """Multiply all past regrets by ``factor``."""
    for start in range(0, len(cells), stride):
        cell = fields(span(cells, start, CELL_WORDS), CELL)
        cell.regret, cell.squares = factor * cell.regret, factor * factor * cell.squares
