"""Loss functions. Each is convex in the prediction, which every bound relies on."""

import math

from hedgerow.events.base import LARGEST
from hedgerow.jit import kernel

# ZERO_ONE is the expected loss of predicting 1 with the given chance. Under LINEAR the prediction is the loss.
SQUARE, ABSOLUTE, LOG, PINBALL, ZERO_ONE, LINEAR = range(6)
CODES = {"square": SQUARE, "absolute": ABSOLUTE, "log": LOG, "pinball": PINBALL, "zero-one": ZERO_ONE}
LEAST_CHANCE = 1e-15


@kernel
def loss_of(loss: int, quantile: float, prediction: float, label: float) -> float:
    """
    >>> loss_of(SQUARE, 0.5, 3.0, 1.0), loss_of(PINBALL, 0.75, 3.0, 1.0), loss_of(PINBALL, 0.75, 1.0, 3.0)
    (4.0, 0.5, 1.5)
    """
    error = prediction - label
    if loss == SQUARE:
        return error * error
    if loss == LOG:
        chance = min(max(prediction, LEAST_CHANCE), 1 - LEAST_CHANCE)
        if label == 1:
            return -math.log(chance)
        return -(1 - label) * math.log1p(-chance) - (label * math.log(chance) if label else 0.0)
    if loss == PINBALL:
        return error * (1 - quantile) if error > 0 else -error * quantile
    return prediction if loss == LINEAR else abs(error)


@kernel
def slope_of(loss: int, quantile: float, prediction: float, label: float) -> float:
    """A subgradient of the loss in the prediction."""
    error = prediction - label
    if loss == SQUARE:
        return 2 * error
    if loss == LOG:
        chance = min(max(prediction, LEAST_CHANCE), 1 - LEAST_CHANCE)
        return (chance - label) / (chance * (1 - chance))
    if loss == LINEAR:
        return 1.0
    if loss == ZERO_ONE:
        return 1 - 2 * label
    if error == 0:
        return 0.0
    if loss == PINBALL:
        return 1 - quantile if error > 0 else -quantile
    return 1.0 if error > 0 else -1.0


@kernel
def admits(loss: int, value: float) -> bool:
    """Whether the loss is defined for this advice or label. NaN never passes."""
    if loss == LOG or loss == ZERO_ONE:  # noqa: SIM109
        return 0 <= value <= 1
    return abs(value) <= LARGEST


@kernel
def as_advice(loss: int, value: float) -> float:
    """Advice as the loss reads it: a vote for zero-one, and never quite certain for log. NaN stays NaN."""
    if math.isnan(value):
        return value
    if loss == ZERO_ONE:
        return 1.0 if value >= 0.5 else 0.0
    if loss == LOG:
        return min(max(value, LEAST_CHANCE), 1 - LEAST_CHANCE)
    return value


@kernel
def limit(value: float, most: float) -> float:
    return max(-most, min(most, value))
