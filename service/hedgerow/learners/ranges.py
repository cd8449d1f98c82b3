"""Learning without a known range of losses (Cutkosky 2019).

BOA and Squint need a limit B on a round's regrets before they play it. So they play with the largest so far, and a
round that exceeds it is scaled down to fit. What is cut off is at most the rise in B, and so at most B in all.
"""

from hedgerow.jit import Words, kernel
from hedgerow.learners.medians import extremes


@kernel
def fit_within(regrets: Words, peak: float) -> float:
    """Scale ``regrets`` to lie within ``peak``, unless that is still 0, and return the new peak.

    >>> import numpy as np
    >>> regrets = np.array([1.0, -4.0])
    >>> fit_within(regrets, 2.0), regrets
    (4.0, array([ 0.5, -2. ]))
    """
    low, high = extremes(regrets)
    largest = max(-low, high)
    if largest > peak > 0:
        for i in range(len(regrets)):
            regrets[i] *= peak / largest
    return max(peak, largest)
