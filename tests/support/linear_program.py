"""The exact value of a zero-sum game, from SciPy's HiGHS."""

import numpy as np
from scipy.optimize import linprog


def game_value(payoffs, method="highs", **options):
    """The least v such that some mix of the rows pays at most v in every column; None if the solver gave up."""
    low, extent = payoffs.min(), np.ptp(payoffs) or 1
    rows, columns = payoffs.shape
    solved = linprog(
        np.r_[np.zeros(rows), 1],
        A_ub=np.c_[(payoffs.T - low) / extent, -np.ones(columns)],
        b_ub=np.zeros(columns),
        A_eq=[np.r_[np.ones(rows), 0]],
        b_eq=[1],
        method=method,
        options=options,
    )
    return low + extent * solved.fun if solved.success else None
