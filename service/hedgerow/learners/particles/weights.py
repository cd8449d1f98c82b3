"""What the particle filters share: Hedge on the particles' log losses, and systematic resampling.

Hedge with the log loss and eta = 1 is Bayes' rule. Left alone, its weight collapses onto one particle. So when too
few particles carry the weight, the heavy ones are copied over the light ones (Kitagawa 1996).
"""

from typing import Any

from pydantic import Field

from hedgerow.events.base import LARGEST, Settings
from hedgerow.jit import Ints, Words, inner, kernel
from hedgerow.learners.exponential import exponentiate, normalise


class SwarmParameters(Settings):
    resample: float = Field(
        0.5, ge=0, le=1, description="Resample when the effective share of particles falls below this. 0 never does."
    )
    move: bool = Field(True, description="Whether particles are moved, so that they stay varied.")


WEIGHT_FIELDS = {"mean_weight": float, "weighed": float}  # The second counts the rounds in that mean, up to 500.


@inner
def relative_weight(state: Any, weight: float) -> float:
    """A round's weight over the recent mean, which takes it in. So only the ratios of weights matter."""
    state.weighed = min(state.weighed + 1, 500.0)
    state.mean_weight += (weight - state.mean_weight) / state.weighed
    return min(max(weight / state.mean_weight, 1e-9), 500.0)


def is_weighing(state: Any) -> bool:
    """For imports: whether the particles' weights are shares, or still all 0, and the rounds' mean is possible."""
    weights = state["weights"]
    are_shares = weights.min() >= 0 and (weights.sum() == 0 or abs(weights.sum() - 1) < 1e-6)
    return bool(are_shares and 0 <= state["weighed"] <= 500 and 0 <= state["mean_weight"] <= 2 * LARGEST)


@kernel
def weigh(scores: Words, weights: Words) -> None:
    """Weights in proportion to exp(score), where a score is minus a particle's log loss."""
    for i in range(len(scores)):
        weights[i] = scores[i]
    exponentiate(weights, 1.0)
    normalise(weights)


@kernel
def effective_share(weights: Words) -> float:
    """The effective sample size over the number of particles.

    >>> import numpy as np
    >>> effective_share(np.array([0.5, 0.5, 0, 0]))
    0.5
    """
    squares = 0.0
    for weight in weights:
        squares += weight * weight
    return 1 / (squares * len(weights))


@kernel
def choose_parents(weights: Words, draw: float, parents: Ints) -> None:
    """Systematic resampling: n evenly spaced points, shifted by ``draw``, fall on the weights.

    A survivor is its own parent, so particles can be copied in place and in any order.

    >>> import numpy as np
    >>> parents = np.empty(4, int)
    >>> choose_parents(np.array([0, 0.75, 0, 0.25]), 0.5, parents)
    >>> parents
    array([1, 1, 1, 3])
    """
    count = len(weights)
    reach, points = 0.0, 0
    for i in range(count):  # For now, a survivor holds minus its number of children.
        reach += weights[i] * count
        upto = count if i == count - 1 else min(count, int(reach + draw))
        parents[i], points = points - upto, upto
    vacant = 0
    for i in range(count):
        for _ in range(-parents[i] - 1):
            while parents[vacant] != 0:
                vacant += 1
            parents[vacant] = i + 1
    for i in range(count):
        parents[i] = i if parents[i] < 0 else parents[i] - 1
