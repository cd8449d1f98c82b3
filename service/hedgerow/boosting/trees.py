"""The weak learner of boosting: a shallow tree, grown level by level from weighted histograms.

Features are sorted once and cut into bins, so a level costs one addition for each cell of the table.
Nodes are numbered as in a heap: the root is 1, and the children of n are 2n (low) and 2n + 1 (high).
"""

from math import inf
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow.jit import Ints, Words, kernel, record

BINS = 1024
MISSING = 0  # The bin of an absent value.
LEAF = -1  # The feature of a node that does not split.
NODE = record(feature=int, last_low_bin=int, missing_high=int, answer=int)


class Binned(NamedTuple):
    """Examples with each value replaced by its bin."""

    codes: NDArray[np.uint16]  # By feature and example: twice the bin, plus the label.
    bins: Ints  # How many bins each feature uses.
    lowest: Words  # By feature and bin: the least value in it,
    highest: Words  # and the greatest.


def into_bins(features: Words, labels: NDArray[np.bool_]) -> Binned:
    """Give each distinct value a bin, or cut a feature that has too many into bins of about equal count."""
    count, width = features.shape
    binned = Binned(np.empty((width, count), np.uint16), np.empty(width, np.int64), *np.zeros((2, width, BINS)))
    for feature in range(width):
        values = np.ascontiguousarray(features[:, feature])
        present = np.flatnonzero(~np.isnan(values))
        binned.codes[feature] = labels
        _fill_bins(values, present[np.argsort(values[present])], binned, feature)
    return binned


@kernel
def _fill_bins(values: Words, order: Ints, binned: Binned, feature: int) -> None:
    distinct = 1
    for place in range(1, len(order)):
        distinct += values[order[place]] != values[order[place - 1]]
    current, room = MISSING, 0
    for place in range(len(order)):
        value = values[order[place]]
        if place == 0 or value != binned.highest[feature, current]:
            if room <= 0:
                free = BINS - 1 - current
                current += 1
                room = 1 if distinct <= free else -((place - len(order)) // free)
                binned.lowest[feature, current] = value
            binned.highest[feature, current] = value
            distinct -= 1
        binned.codes[feature, order[place]] += 2 * current
        room -= 1
    binned.bins[feature] = current + 1


@kernel
def grow_tree(binned: Binned, weights: Words, tree: np.ndarray, exact: bool, wrong: NDArray[np.bool_]) -> None:
    """Fill ``tree`` with a fit to the weighted examples, and mark those that it gets ``wrong``.

    Splits lower the Gini impurity. With ``exact`` the last level lowers the error itself, so no stump does better.
    """
    node_of = np.ones(len(weights), np.uint8)
    histogram = np.empty(len(tree) // 4 * 2 * BINS)
    least = np.full(len(tree), inf)
    for node in range(len(tree)):
        tree[node].feature = LEAF
    first = 1
    while 2 * first < len(tree):
        by_error = exact and 4 * first == len(tree)
        for feature in range(len(binned.bins)):
            size = 2 * binned.bins[feature]
            _count(binned.codes[feature], weights, node_of, first, size, histogram)
            for node in range(first, 2 * first):
                start = (node - first) * size
                least[node] = _split(histogram[start : start + size], feature, tree, node, least[node], by_error)
        for i in range(len(weights)):
            parent = tree[node_of[i]]
            high = False  # Examples at a leaf go down with its answer, so that all stay on one level.
            if parent.feature != LEAF:
                place = binned.codes[parent.feature, i] >> 1
                high = parent.missing_high == 1 if place == MISSING else place > parent.last_low_bin
            node_of[i] = 2 * node_of[i] + high
        first *= 2
    for i in range(len(weights)):
        wrong[i] = tree[node_of[i]].answer != binned.codes[0, i] & 1


@kernel
def _count(
    codes: NDArray[np.uint16], weights: Words, node_of: NDArray[np.uint8], first: int, size: int, histogram: Words
) -> None:
    """Sum the weights by node, bin and label."""
    for place in range(first * size):
        histogram[place] = 0.0
    if first == 1:
        for i in range(len(codes)):
            histogram[codes[i]] += weights[i]
    else:
        for i in range(len(codes)):
            histogram[np.uint64((node_of[i] - first) * size + codes[i])] += weights[i]


@kernel
def _split(histogram: Words, feature: int, tree: np.ndarray, node: int, least: float, by_error: bool) -> float:
    """Split ``node`` on this feature if that costs less than ``least``. Return the lower of the two costs."""
    zeros = ones = 0.0
    for place in range(len(histogram) // 2):
        zeros += histogram[2 * place]
        ones += histogram[2 * place + 1]
    low, high = tree[2 * node], tree[2 * node + 1]
    if least == inf:
        tree[node].answer = low.answer = high.answer = ones >= zeros
    tolerance = 1e-12 * (zeros + ones)  # Rounding must not decide between equal splits.
    any_missing = histogram[0] + histogram[1] > 0
    for missing_high in range(1 + any_missing):
        low_zeros, low_ones = (0.0, 0.0) if missing_high else (histogram[0], histogram[1])
        for place in range(1, len(histogram) // 2):
            if histogram[2 * place] + histogram[2 * place + 1] == 0:
                continue
            low_zeros += histogram[2 * place]
            low_ones += histogram[2 * place + 1]
            high_zeros, high_ones = zeros - low_zeros, ones - low_ones
            cost = _cost(low_zeros, low_ones, by_error) + _cost(high_zeros, high_ones, by_error)
            if cost < least - tolerance and high_zeros + high_ones > tolerance:
                least = cost
                tree[node].feature, tree[node].last_low_bin = feature, place
                heavier_high = high_zeros + high_ones > low_zeros + low_ones
                tree[node].missing_high = missing_high == 1 if any_missing else heavier_high
                low.answer, high.answer = low_ones >= low_zeros, high_ones >= high_zeros
    return least


@kernel
def _cost(zeros: float, ones: float, by_error: bool) -> float:
    if zeros <= 0 or ones <= 0:
        return 0.0
    return min(zeros, ones) if by_error else zeros * ones / (zeros + ones)
