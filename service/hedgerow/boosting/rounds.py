"""Boosting: exponential weights over examples, against a weak learner that answers each weighting with a tree.

With F the vote so far and y = ±1, an example weighs exp(−y F). If a tree with weighted error ε gets the vote a, the
weights' total is multiplied by Z = (1 − ε) exp(−a) + ε exp(a). A misclassified example weighs at least 1, so

    training error <= the product of the Z.

AdaBoost takes the a that minimises Z, which is ln((1 − ε) / ε) / 2. The non-adaptive rule always takes a = 2γ, which
is to multiply the weight of each example that the tree gets right by exp(−4γ). If every ε <= 1/2 − γ, the product
after t rounds is at most exp(−2tγ²). With weights capped at c times their mean, the bound is the larger of the
product and 1 / c.

Sources: Freund and Schapire, "A decision-theoretic generalization of on-line learning" (1997); for the cap, Barak,
Hardt and Kale, "The uniform hardcore lemma via approximate Bregman projections" (2009).
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow.boosting.trees import NODE, Binned, grow_tree
from hedgerow.jit import Words, kernel
from hedgerow.learners.exponential import exponentiate, normalise


class Step(NamedTuple):
    """One round of boosting."""

    tree: np.ndarray  # NODE records
    error: float  # weighted
    vote: float
    bound: float  # on the training error of the vote so far


def boosting_steps(binned: Binned, depth: int, gamma: float | None, cap: float | None) -> Iterator[Step]:
    """AdaBoost, or with ``gamma`` the non-adaptive rule. It ends if a tree is perfect, or no better than chance."""
    count = binned.codes.shape[1]
    margins, weights, wrong = np.zeros(count), np.full(count, 1 / count), np.empty(count, np.bool_)
    product, votes = 1.0, 0.0
    while True:
        tree = np.zeros(2 << depth, NODE)
        grow_tree(binned, weights, tree, gamma is not None, wrong)
        error, perfect = float(weights @ wrong), not wrong.any()
        if votes and error > 0.5 - 1e-9:
            return
        if perfect:
            vote = 1 + votes
        elif gamma is not None:
            vote = 2 * gamma
        else:
            vote = max(math.log((1 - error) / max(error, 1e-12)) / 2, 1e-9)
        votes += vote
        product = 0.0 if perfect else product * ((1 - error) * math.exp(-vote) + error * math.exp(vote))
        yield Step(tree, error, vote, min(1.0, max(product, 1 / cap if cap and not perfect else 0.0)))
        if perfect:
            return
        reweigh(margins, wrong, vote, (cap or math.inf) / count, weights)


@kernel
def reweigh(margins: Words, wrong: NDArray[np.bool_], vote: float, most: float, weights: Words) -> None:
    """Count the vote, and set the weights to min(most, c exp(−margin)), with the c that makes them sum to 1."""
    for i in range(len(margins)):
        margins[i] += -vote if wrong[i] else vote
    edge, capped = -math.inf, 0  # Margins up to the edge are capped.
    while True:
        for i in range(len(margins)):
            weights[i] = -margins[i] if margins[i] > edge else math.nan
        exponentiate(weights, 1.0)
        normalise(weights)
        rest, before, old_edge = 1 - capped * most if capped else 1.0, capped, edge
        for i in range(len(margins)):
            weights[i] = weights[i] * rest if margins[i] > old_edge else most
            if weights[i] > most:
                edge, capped = max(edge, margins[i]), capped + 1
        if capped == before:
            return
