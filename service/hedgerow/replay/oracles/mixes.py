"""Fixed mixes of experts, scored and fitted on history that is read a block at a time.

A mix predicts the weighted mean of the experts who are awake. The best one is found by repeatedly minimising a
quadratic model of its loss: the loss itself if that is square, Newton's model if it is log, and the majoriser of
Hunter and Lange, "Quantile regression via an MM algorithm" (2000), for the absolute and pinball losses. With sleepers
the loss is not convex in the weights, and the result is a local optimum. Every loss reported is a mix's true loss.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from hedgerow.jit import Words, kernel
from hedgerow.learners.losses import ABSOLUTE, LOG, PINBALL, SQUARE, ZERO_ONE, as_advice, loss_of, slope_of
from hedgerow.replay.oracles.simplex import minimise

SAMPLE_CELLS = 2**20  # On more history than this, all but the last steps use a sample.
STEPS = 60
TRACE = 1e-100  # The weight of an expert with none, which counts only when all the others sleep.

Blocks = Callable[[], Iterable[Words]]
"""Gives the history from its start. A row is a round, laid out as in ``model.scoring``, from its label on."""
LABEL, WEIGHT, ADVICE = 0, 1, 3  # places in a row; a sleeper's advice is NaN


class Oracles(NamedTuple):
    """Losses are totals, in which each round counts by its weight."""

    rounds: int
    total_weight: float
    expert_rounds: dict[str, int]
    expert_total_weights: dict[str, float]  # of the rounds on which each gave advice
    expert_losses: dict[str, float]
    uniform_loss: float
    convex_loss: float
    convex_weights: dict[str, float]


@kernel
def blend(loss: int, row: Words, weights: Words) -> tuple[float, float]:
    """A mix's prediction, and the weight of those awake."""
    total = mass = 0.0
    for i in range(len(weights)):
        if not math.isnan(row[ADVICE + i]):
            total += (weights[i] + TRACE) * as_advice(loss, row[ADVICE + i])
            mass += weights[i] + TRACE
    return total / mass, mass


@kernel
def score_mix(loss: int, quantile: float, block: Words, weights: Words) -> float:
    total = 0.0
    for t in range(len(block)):
        total += block[t, WEIGHT] * loss_of(loss, quantile, blend(loss, block[t], weights)[0], block[t, LABEL])
    return total


@kernel
def score_experts(loss: int, quantile: float, block: Words, rounds: Words, weights: Words, losses: Words) -> None:
    for t in range(len(block)):
        for i in range(len(rounds)):
            if not math.isnan(block[t, ADVICE + i]):
                advice = as_advice(loss, block[t, ADVICE + i])
                rounds[i] += 1
                weights[i] += block[t, WEIGHT]
                losses[i] += block[t, WEIGHT] * loss_of(loss, quantile, advice, block[t, LABEL])


@kernel
def linearise(
    loss: int, quantile: float, block: Words, weights: Words, near: float, slope: Words, roots: Words
) -> None:
    """Add to the model's ``slope``, and fill ``roots``, whose Gram matrix is its curvature.

    Errors below ``near`` count as that large, which rounds off the corner of the absolute and pinball losses.
    """
    for t in range(len(block)):
        label, (prediction, mass) = block[t, LABEL], blend(loss, block[t], weights)
        rise, bend = slope_of(loss, quantile, prediction, label), 2.0
        if loss == LOG:
            bend = label / prediction**2 + (1 - label) / (1 - prediction) ** 2
        elif loss != SQUARE:
            bend = (1.0 if loss == ABSOLUTE else 0.5) / max(abs(prediction - label), near)
            rise = bend * (prediction - label) + (0.5 - quantile if loss == PINBALL else 0.0)
        rise, root = rise * block[t, WEIGHT], math.sqrt(bend * block[t, WEIGHT])
        for i in range(len(weights)):
            advice = as_advice(loss, block[t, ADVICE + i])
            pull = 0.0 if math.isnan(advice) else (advice - prediction) / max(mass, 1e-9)
            slope[i] += rise * pull
            roots[t, i] = root * pull


def find_oracles(experts: Sequence[str], blocks: Blocks, loss: int, quantile: float) -> Oracles | None:
    """None if no round has any weight.

    >>> found = find_oracles("ab", lambda: [np.array([[1.0, 1, 0, 0, 4], [2, 1, 0, 1, 5]])], SQUARE, 0.5)
    >>> found.uniform_loss, round(found.convex_loss, 9), round(found.convex_weights["a"], 9)
    (2.0, 0.0, 0.75)
    """
    (counts, awake, losses), rounds, total_weight = np.zeros((3, len(experts))), 0, 0.0
    for block in blocks():
        score_experts(loss, quantile, block, counts, awake, losses)
        rounds, total_weight = rounds + len(block), total_weight + float(block[:, WEIGHT].sum())
    if not awake.any():
        return None
    whole, uniform = _Fit(blocks, total_weight, loss, quantile), (counts > 0) / np.count_nonzero(counts)
    single = np.eye(1, len(experts), int(np.divide(losses, awake, out=losses + np.inf, where=awake > 0).argmin()))[0]
    uniform_loss, sleepers = whole.score(uniform), bool((counts[counts > 0] < rounds).any())
    found = [(uniform_loss, uniform), (whole.score(single), single)]
    if loss != ZERO_ONE:  # That loss is linear in the weights, so no mix beats the best expert.
        start, steps = (single, 1) if loss == SQUARE and not sleepers else (uniform, STEPS)
        if loss == SQUARE and sleepers and found[1][0] < uniform_loss / 100:
            start = 0.999 * single + 0.001 * uniform  # Some expert is wild.
        stride = rounds // max(SAMPLE_CELLS // len(experts), 20 * len(experts))
        if stride > 1 and steps > 1:
            sample = np.concatenate([block[::stride].copy() for block in blocks()])
            start, steps = _Fit(lambda: [sample], sample[:, WEIGHT].sum(), loss, quantile).descend(start, steps)[1], 2
        found.append(whole.descend(start, steps))
    convex_loss, weights = min(found, key=lambda pair: pair[0])
    seen = [(place, name) for place, name in enumerate(experts) if counts[place]]
    return Oracles(
        rounds=rounds,
        total_weight=total_weight,
        expert_total_weights={name: float(awake[place]) for place, name in seen},
        expert_rounds={name: int(counts[place]) for place, name in seen},
        expert_losses={name: float(losses[place]) for place, name in seen},
        uniform_loss=uniform_loss,
        convex_loss=convex_loss,
        convex_weights={name: float(weights[place]) for place, name in seen},
    )


class _Fit(NamedTuple):
    blocks: Blocks
    total_weight: float
    loss: int
    quantile: float

    def score(self, weights: Words) -> float:
        return sum(score_mix(self.loss, self.quantile, block, weights) for block in self.blocks())

    def descend(self, weights: Words, steps: int) -> tuple[float, Words]:
        """Take up to so many steps, each of which lowers the loss."""
        total, cornered = self.score(weights), self.loss in (ABSOLUTE, PINBALL)
        target, rounding = np.eye(1, len(weights), int(weights.argmax()))[0], 0.1 if steps > 2 else 1e-3
        for _ in range(steps):
            if not total:
                break
            slope, curvature = self._model(weights, rounding * total / self.total_weight)
            if not curvature.max() < 1e200 * total:
                break
            target, before = minimise(slope / total, curvature / total, target), total
            for length in 0.25 ** np.arange(8 if steps > 2 else 2):
                if (score := self.score(trial := weights + length * (target - weights))) < total:
                    total, weights = score, trial
                    break
            if before - total < (1e-5 if cornered else 1e-9) * before:
                if not cornered or rounding < 1e-4:
                    break
                rounding /= 10
        return total, weights

    def _model(self, weights: Words, near: float) -> tuple[Words, Words]:
        slope, curvature = np.zeros(len(weights)), np.zeros((len(weights), len(weights)))
        for block in self.blocks():
            roots = np.empty((len(block), len(weights)))
            linearise(self.loss, self.quantile, block, weights, near, slope, roots)
            curvature += roots.T @ roots
        return slope, curvature
