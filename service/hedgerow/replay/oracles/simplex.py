"""The least value of a convex quadratic over weights that are not negative and sum to 1.

An active-set method, after Lawson and Hanson's for non-negative least squares. It is exact, and as quick with nearly
identical experts as with any, which gradient methods are not.
"""

import numpy as np

from hedgerow.jit import Words

RIDGE = 1e-11  # of each diagonal entry, so that identical experts leave the system solvable


def minimise(slope: Words, curvature: Words, start: Words) -> Words:
    """The weights w with the least ``slope @ w + w @ curvature @ w / 2``, searching from ``start``.

    The differences that matter should be of about the size 1.

    >>> minimise(np.array([0.0, 0.0, 9.0]), np.diag([1.0, 3.0, 1.0]), np.array([0.0, 0.0, 1.0])).round(3)
    array([0.75, 0.25, 0.  ])
    """
    curvature = curvature + 1  # As the weights sum to 1 this moves nothing, and no diagonal entry is now near 0.
    scale = 1 / np.sqrt(curvature.diagonal())  # A wild expert must not cost the others their digits.
    matrix = curvature * scale * scale[:, None] + RIDGE * np.eye(len(slope))
    slope, point, free = slope * scale, start / scale, start > 0
    for _ in range(4 * len(slope) + 20):
        target, price = _on_face(matrix, slope, scale, free)
        if (falling := free & (target < 0)).any():
            reach = np.where(falling, point / np.where(falling, point - target, 1), np.inf)
            point = np.maximum(point + reach.min() * (target - point), 0)
            point[reach.argmin()], free[reach.argmin()] = 0, False
            continue
        point = target
        gain = np.where(free, 0, slope + matrix @ point + price * scale)
        if gain.min() >= -1e-9 * (abs(price) + np.abs(matrix @ point).max()):
            break
        free[gain.argmin()] = True
    return point * scale / (point @ scale)


def _on_face(matrix: Words, slope: Words, scale: Words, free: np.ndarray) -> tuple[Words, float]:
    """The least point at which only ``free`` entries differ from 0, of any sign, and the multiplier of their sum."""
    pull, push = np.linalg.solve(matrix[np.ix_(free, free)], np.column_stack([slope[free], scale[free]])).T
    price = -(1 + scale[free] @ pull) / (scale[free] @ push)
    point = np.zeros(len(slope))
    point[free] = -pull - price * push
    return point, float(price)
