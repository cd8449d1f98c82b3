"""The extremes and the median of a round's values, leaving out the NaN of experts that sleep."""

import math

from hedgerow.jit import Words, compiled, kernel, span


@kernel
def extremes(values: Words) -> tuple[float, float]:
    """The least and the greatest of the values that are not NaN."""
    low, high = math.inf, -math.inf
    for value in values:
        low, high = min(low, value), max(high, value)
    return low, high


@compiled()
def select(values: Words, rank: int) -> float:
    """The value of this rank, by Hoare's method. It is left at that index, with none smaller after it.

    >>> import numpy as np
    >>> select(np.array([5.0, 1.0, 9.0, 3.0]), 1)
    3.0
    """
    first, last = 0, len(values) - 1
    while first < last:
        pivot, left, right = values[rank], first, last
        while left <= right:
            while values[left] < pivot:
                left += 1
            while values[right] > pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        first, last = left if right < rank else first, right if rank < left else last
    return values[rank]


@compiled()
def consensus(advice: Words, level: float, spare: Words) -> tuple[float, float]:
    """The median of the advice, and the median distance from it.

    Of two middle values it is the one nearer ``level``, or their mean if that is NaN.
    """
    count = 0
    for value in advice:
        spare[count] = value
        count += not math.isnan(value)
    values, middle = span(spare, 0, count), (count - 1) // 2
    centre = select(values, middle)
    if count % 2 == 0:
        upper = extremes(span(spare, middle + 1, count - middle - 1))[0]
        halfway = (centre + upper) / 2
        centre = centre if level < halfway else upper if level > halfway else halfway
    for i in range(count):
        values[i] = abs(values[i] - centre)
    return centre, select(values, middle)
