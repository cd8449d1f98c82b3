"""The VC dimension of a table, by search.

k instances are *shattered* if they cut the hypotheses into 2^k cells, none of them empty. On the way to k, each of
the cells cut by the first j must keep at least 2^(k-j) members, which rules out most instances early.
Of those that are left, the one that cuts the cells most evenly is tried first.
"""

import numpy as np

from hedgerow.jit import Ints, compiled
from hedgerow.learners.hypotheses.bitsets import Bits, popcount
from hedgerow.learners.hypotheses.littlestone import NO, TOO_HARD, YES


@compiled()
def find_shattered(ones: Bits, space: Bits, chosen: Ints, limit: int) -> tuple[int, int]:
    """Fill ``chosen`` with instances that ``space`` shatters. Gives YES, NO or TOO_HARD, and the steps taken.

    >>> chosen = np.zeros(2, np.int64)
    >>> find_shattered(np.array([[0b0001], [0b0011], [0b0101]], np.uint64), np.array([15], np.uint64), chosen, 999)[0]
    1
    >>> chosen.tolist()
    [1, 2]
    """
    target, width = len(chosen), len(space)
    cells = np.empty((1 << target, width), np.uint64)  # A heap: cell c is cut into cells 2c and 2c + 1.
    options = np.empty((target + 1, len(ones)), np.int64)  # Row j: what may follow the first j - 1 chosen.
    skews = np.empty((target + 1, len(ones)), np.int64)
    counts, places = np.zeros(target + 1, np.int64), np.zeros(target + 1, np.int64)
    for word in range(width):
        cells[1, word] = space[word]
    for instance in range(len(ones)):
        options[0, instance] = instance
    counts[0] = len(ones)

    level, steps, fresh = 0, 0, True
    while level >= 0:
        if steps > limit:
            return TOO_HARD, steps
        if fresh:
            counts[level + 1] = places[level + 1] = 0
            needed = 1 << (target - level - 1)
            for place in range(places[level], counts[level]):
                instance, cuts_all, skew = options[level, place], True, 0
                for cell in range(1 << level, 2 << level):
                    inside = outside = 0
                    for word in range(width):
                        inside += popcount(cells[cell, word] & ones[instance, word])
                        outside += popcount(cells[cell, word] & ~ones[instance, word])
                    steps, skew = steps + 3 + width, skew + (inside - outside) ** 2
                    if min(inside, outside) < needed:
                        cuts_all = False
                        break
                options[level + 1, counts[level + 1]], skews[level + 1, counts[level + 1]] = instance, skew
                counts[level + 1] += cuts_all
        fresh = counts[level + 1] - places[level + 1] >= target - level
        if not fresh:
            level -= 1
            continue
        first = best = places[level + 1]
        for place in range(first, counts[level + 1]):
            best = place if skews[level + 1, place] < skews[level + 1, best] else best
        steps += counts[level + 1] - first
        instance = chosen[level] = options[level + 1, best]
        options[level + 1, best], skews[level + 1, best] = options[level + 1, first], skews[level + 1, first]
        places[level + 1] += 1
        if level + 1 == target:
            return YES, steps
        for cell in range(1 << level, 2 << level):
            for word in range(width):
                cells[2 * cell, word] = cells[cell, word] & ~ones[instance, word]
                cells[2 * cell + 1, word] = cells[cell, word] & ones[instance, word]
        steps += (3 + width) << level
        level += 1
    return NO, steps
