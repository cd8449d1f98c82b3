"""The trial of a newcomer: an expert that joins late has little say until labels support it.

A learner weighs a newcomer like any other expert, and so learns what it deserves. But in the prediction its weight is
multiplied by exp(-doubt). Each label lowers the doubt by the log likelihood ratio of the prediction with the newcomer's
full weight, against the prediction as it was. It also lowers it by a fixed step, so that the trial of a harmless
newcomer ends too. One whose weight would do harm stays on trial.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow.jit import kernel
from hedgerow.learners.interface import Memory

MOST_DOUBT = 7.0  # The weight is then about a thousandth of the full one.
SHORTEST, LONGEST = 50, 1000  # Labels that clear the most doubt with no evidence: as many as the tenant has learned.
SLIGHT = 1.0  # With more doubt than this, an expert does not widen the range within which a prediction is corrected.
STRONGEST = 1.0  # The most doubt that one label can clear.


@kernel
def first_doubt(learned: float) -> float:
    """A newcomer's, after so many labels. There is none while the others are as new."""
    return min(2 * math.log1p(learned), MOST_DOUBT)


@kernel
def fixed_step(learned: float) -> float:
    return MOST_DOUBT / min(max(learned, SHORTEST), LONGEST)


@kernel
def say(doubt: float) -> float:
    """What the weight of an expert on trial is multiplied by."""
    return math.exp(-min(doubt, 100.0))


@kernel
def full_weight(weight: float, doubt: float) -> float:
    """The share that an expert would have without its doubt.

    >>> round(full_weight(0.1, math.log(9)), 6)
    0.5
    """
    return min(weight / (weight + (1 - weight) * say(doubt)), 1.0)


@kernel
def judged(doubt: float, evidence: float, step: float, first: float) -> float:
    """The doubt after a label. ``evidence`` is the log likelihood ratio, and raises no doubt past the ``first``."""
    return max(min(doubt - min(evidence, STRONGEST), max(doubt, first)) - step, 0.0)


def on_trial(memory: Memory, is_doubted: NDArray[np.bool_]) -> dict[str, Any]:
    """The field of the regret record, if it has anything to list."""
    return {"on_trial": [memory.names[i] for i in np.flatnonzero(is_doubted).tolist()]} if is_doubted.any() else {}
