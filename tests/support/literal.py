"""The binary learners and the dimensions as the textbooks state them, with no thought for speed.

A hypothesis is a tuple of answers, one for each instance. A rule gets the history, as (advice, label) pairs, and the
advice at hand, and gives the chance of predicting 1.
"""

import math
from fractions import Fraction
from functools import cache
from itertools import combinations


@cache
def ldim(space: frozenset):
    if not space:
        return -1
    sides = ([frozenset(h for h in space if h[x] == y) for y in (0, 1)] for x in range(len(min(space))))
    return max((1 + min(map(ldim, pair)) for pair in sides if all(pair)), default=0)


def vcdim(space):
    instances = range(len(min(space)))
    subsets = (subset for k in range(len(instances) + 1) for subset in combinations(instances, k))
    return max(
        len(subset) for subset in subsets if len({tuple(h[x] for x in subset) for h in space}) == 2 ** len(subset)
    )


def mistakes(history, d):
    return [sum(advice[i] != label for advice, label in history) for i in range(d)]


def leaders(history, d):
    """The version space while there is one."""
    counts = mistakes(history, d)
    return [i for i in range(d) if counts[i] == min(counts)]


def consistent(history, advice):
    return advice[leaders(history, len(advice))[0]]


def halving(history, advice):
    votes = [advice[i] for i in leaders(history, len(advice))]
    return int(2 * sum(votes) >= len(votes))


def soa(hypotheses):
    def rule(history, advice):
        if min(mistakes(history, len(advice))):
            return halving(history, advice)
        space = leaders(history, len(advice))
        zeros, ones = (ldim(frozenset(hypotheses[i] for i in space if advice[i] == y)) for y in (0, 1))
        return int(ones >= zeros)

    return rule


def weighted_majority(beta, prior, conservative=False):
    def vote(weights, advice):
        return int(sum(weight * (2 * answer - 1) for weight, answer in zip(weights, advice, strict=True)) >= 0)

    def rule(history, advice):
        weights = [Fraction(share) for share in prior]
        for past, label in history:
            if not conservative or vote(weights, past) != label:
                weights = [weight * (Fraction(beta) if past[i] != label else 1) for i, weight in enumerate(weights)]
        return vote(weights, advice)

    return rule


def share_of_ones(counts, answers, eta):
    weights = [math.exp(-eta * count) for count in counts]
    return sum(weight * answer for weight, answer in zip(weights, answers, strict=True)) / sum(weights)


def randomized_weighted_majority(horizon):
    def rule(history, advice):
        d = len(advice)
        if horizon is None:
            rate = math.sqrt(4 * math.log(d) / (1 + sum(len(set(past)) > 1 for past, _ in history)))
        else:
            rate = math.sqrt(8 * math.log(d) / horizon)
        return share_of_ones(mistakes(history, d), advice, rate)

    return rule


def hybrid(realizable, horizon):
    def rule(history, advice):
        d = len(advice)
        t0 = next((t for t in range(len(history) + 1) if min(mistakes(history[:t], d))), None)
        if t0 is None:
            return realizable(history, advice)
        return share_of_ones(mistakes(history, d), advice, math.sqrt(8 * math.log(d) / max(1, horizon - t0)))

    return rule


def agnostic_soa(hypotheses, horizon):
    copies = [own for k in range(ldim(frozenset(hypotheses)) + 1) for own in combinations(range(horizon), k)]

    def answer(space, advice):
        zeros, ones = (ldim(frozenset(hypotheses[i] for i in space if advice[i] == y)) for y in (0, 1))
        return int(ones >= zeros)

    def play(own, history, advice):
        space, count = range(len(advice)), 0
        for t, (past, label) in enumerate(history):
            wrong = answer(space, past) != label
            count += wrong
            if wrong and t in own:
                space = [i for i in space if past[i] == label]
        return count, answer(space, advice)

    def rule(history, advice):
        counts, answers = zip(*(play(own, history, advice) for own in copies), strict=True)
        return share_of_ones(counts, answers, math.sqrt(8 * math.log(len(copies)) / horizon))

    return rule


def perceptron(examples):
    """The predictions for (x, label) pairs."""
    w = [0] * len(examples[0][0])
    for x, label in examples:
        prediction = int(sum(a * b for a, b in zip(w, x, strict=True)) >= 0)
        w = [a + (label - prediction) * b for a, b in zip(w, x, strict=True)]
        yield prediction


def winnow(examples):
    """Likewise, for whole-numbered x and a factor of 2."""
    up, down = ([Fraction(1)] * len(examples[0][0]) for _ in range(2))
    for x, label in examples:
        prediction = int(sum((a - b) * c for a, b, c in zip(up, down, x, strict=True)) >= 0)
        up = [a * Fraction(2) ** ((label - prediction) * c) for a, c in zip(up, x, strict=True)]
        down = [b * Fraction(2) ** ((prediction - label) * c) for b, c in zip(down, x, strict=True)]
        yield prediction
