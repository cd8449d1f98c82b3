"""A small online regression that forgets, for any convex loss. It keeps a quadratic model of the past losses.

Its words are n gains, then n targets, then the n by n curvatures. All start at 0.
"""

from hedgerow.jit import Words, inner
from hedgerow.learners.losses import limit


def size(n: int) -> int:
    return n * (n + 2)


@inner
def forget(model: Words, n: int, fade: float) -> None:
    for at in range(n, n * (n + 2)):
        model[at] *= fade


@inner
def add(model: Words, inputs: Words, slope: float, curvature: float) -> None:
    """Add a loss, given its slope and its curvature in the output under the present gains."""
    n = len(inputs)
    for i in range(n):
        model[n + i] -= slope * inputs[i]
        for j in range(n):
            product = curvature * inputs[i] * inputs[j]
            model[(2 + i) * n + j] += product
            model[n + i] += product * model[j]


@inner
def improve(model: Words, n: int, i: int, ridge: float) -> float:
    """Set one gain to its best value, given the others. Returns the curvature in it."""
    target, curvature = model[n + i], model[(2 + i) * n + i] + ridge
    for j in range(n):
        target -= model[(2 + i) * n + j] * model[j] if j != i else 0.0
    model[i] = limit(target / curvature, 100.0)
    return curvature
