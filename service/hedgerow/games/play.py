"""Two ways for exponential weights to play a zero-sum game against itself. Payoffs lie in [0, 1].

Each keeps the average of its strategies and of the losses they caused. The game is linear, so those average losses
are the losses of the average strategies, and the gap is known at every round for free.

Sources: Freund and Schapire, "Adaptive game playing using multiplicative weights" (1999); Rakhlin and Sridharan,
"Optimization, learning, and games with predictable sequences" (2013).
"""

from math import expm1, inf, log, log1p
from typing import NamedTuple

import numpy as np

from hedgerow.jit import Words, compiled, kernel, record
from hedgerow.learners.experts.adahedge import mixability_gap
from hedgerow.learners.exponential import exponentiate, normalise

SAFE_STEP = 0.5  # Optimistic updates converge with this step on any game.
LONGEST_STEP = 1e9
DEPTH = 40.0  # No log-weight falls further behind the leader's, so a dropped strategy can come back quickly.
RESTART = 0.1  # The average starts afresh when the gap has shrunk by this factor.

helper = compiled(no_cpython_wrapper=True)  # Not inlined, which halves the time to compile.
PROGRESS = record(rounds=int, gap=float, step=float, mass=float, mixability=float, restart_gap=float)


class Play(NamedTuple):
    """Each vector holds the row player's entries, then the column player's."""

    progress: np.ndarray  # One PROGRESS record.
    best: Words  # The strategies with the smallest gap so far.
    scores: Words  # Weights are proportional to exp(-scores).
    strategy: Words
    loss: Words
    hint: Words  # The last step times the last change of the loss: the guess at the next change.
    strategy_sum: Words
    loss_sum: Words


def new_play(rows: int, columns: int) -> Play:
    """The state before the first round."""
    progress = np.zeros(1, PROGRESS)
    progress["gap"] = progress["restart_gap"] = inf
    progress["step"] = 1.0
    return Play(progress, *np.zeros((len(Play._fields) - 1, rows + columns)))


@kernel
def play_optimistic(payoffs: Words, play: Play, target: float, rounds: int) -> None:
    """Both players run Hedge, and count the last change of their losses twice, as if it will repeat.

    The step grows for as long as the error of that guess costs less than the move itself earns. That is the one
    inequality the O(1/t) proof needs, and on most games it allows steps far above the worst case's.
    """
    m, size = len(payoffs), len(play.best)
    now = play.progress[0]
    scores, strategy, loss, move, hint = np.empty(size), np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    if now.rounds == 0:
        _respond(payoffs, play.scores, play.strategy, play.loss)
    for _ in range(rounds):
        now.rounds += 1
        for i in range(size):
            move[i] = now.step * play.loss[i] + play.hint[i]
            scores[i] = play.scores[i] + move[i]
        _respond(payoffs, scores, strategy, loss)
        for i in range(size):
            hint[i] = now.step * (loss[i] - play.loss[i])
        earned = _cumulant(strategy[:m], move[:m], -1.0) + _cumulant(strategy[m:], move[m:], -1.0)
        cost = _cumulant(strategy[:m], hint[:m], 2.0) + _cumulant(strategy[m:], hint[m:], 2.0)
        if not cost <= earned and now.step > SAFE_STEP:
            now.step = max(SAFE_STEP, now.step / 2)
            continue
        for i in range(size):
            play.scores[i], play.strategy[i], play.loss[i], play.hint[i] = scores[i], strategy[i], loss[i], hint[i]
        _keep_if_best(play, m, strategy, loss, 1.0)
        gap = _average(play, m, now.step)
        if now.gap <= target:
            return
        now.step = min(LONGEST_STEP, now.step * 1.05)
        if gap <= RESTART * now.restart_gap:
            _restart_from_average(payoffs, play)
            now.restart_gap = gap


@kernel
def play_best_response(payoffs: Words, play: Play, target: float, rounds: int) -> None:
    """The row player runs Hedge at AdaHedge's rate, and the column player answers with its best column."""
    m, size = len(payoffs), len(play.best)
    now = play.progress[0]
    for _ in range(rounds):
        now.rounds += 1
        temperature = (now.mixability + 1e-9) / log(m + 1)
        for i in range(m):
            play.scores[i] = play.loss_sum[i] / temperature
        _respond(payoffs, play.scores, play.strategy, play.loss)
        answer = m
        for j in range(m, size):
            play.strategy[j] = 0.0
            if play.loss[j] < play.loss[answer]:
                answer = j
        play.strategy[answer] = 1.0
        for i in range(m):
            play.loss[i] = payoffs[i, answer - m]
        now.mixability += mixability_gap(play.strategy[:m], play.loss[:m], temperature, 1.0)
        _average(play, m, 1.0)
        if now.gap <= target:
            return


@helper
def _respond(payoffs: Words, scores: Words, strategy: Words, loss: Words) -> None:
    """Turn both players' scores into strategies, and those into each other's losses."""
    m = len(payoffs)
    _weigh(scores[:m], strategy[:m])
    _weigh(scores[m:], strategy[m:])
    _multiply(payoffs, strategy[:m], strategy[m:], loss[:m], loss[m:])


@helper
def _weigh(scores: Words, weights: Words) -> None:
    least = inf
    for score in scores:
        least = min(least, score)
    for i in range(len(scores)):
        scores[i] = min(scores[i] - least, DEPTH)
        weights[i] = -scores[i]
    exponentiate(weights, 1.0)
    normalise(weights)


@compiled(fastmath={"reassoc", "contract"}, no_cpython_wrapper=True)
def _multiply(payoffs: Words, row: Words, column: Words, row_loss: Words, column_loss: Words) -> None:
    """Mq and −pᵀM in one pass, as reading a large matrix is most of the work."""
    for j in range(len(column)):
        column_loss[j] = 0.0
    for i in range(len(row)):
        total, share = 0.0, row[i]
        for j in range(len(column)):
            total += payoffs[i, j] * column[j]
            column_loss[j] -= payoffs[i, j] * share
        row_loss[i] = total


@helper
def _cumulant(weights: Words, losses: Words, rate: float) -> float:
    """ln E exp(−rate (loss − E loss)), in a form that stays accurate when the losses barely differ."""
    mean = excess = 0.0
    for i in range(len(weights)):
        mean += weights[i] * losses[i]
    for i in range(len(weights)):
        lead = min(rate * (mean - losses[i]), 500.0)
        excess += weights[i] * (lead * lead / 2 if abs(lead) < 1e-2 else expm1(lead) - lead)
    return log1p(excess)


@helper
def _average(play: Play, m: int, weight: float) -> float:
    """Add this round to the average, and return the average's gap."""
    play.progress[0].mass += weight
    for i in range(len(play.best)):
        play.strategy_sum[i] += weight * play.strategy[i]
        play.loss_sum[i] += weight * play.loss[i]
    return _keep_if_best(play, m, play.strategy_sum, play.loss_sum, play.progress[0].mass)


@helper
def _keep_if_best(play: Play, m: int, strategy: Words, loss: Words, mass: float) -> float:
    row_least = column_least = inf
    for i in range(m):
        row_least = min(row_least, loss[i])
    for j in range(m, len(loss)):
        column_least = min(column_least, loss[j])
    gap = -(row_least + column_least) / mass
    if gap < play.progress[0].gap:
        play.progress[0].gap = gap
        for i in range(len(strategy)):
            play.best[i] = strategy[i] / mass
    return gap


@helper
def _restart_from_average(payoffs: Words, play: Play) -> None:
    """Play circles the equilibrium and its average lies near the centre, so going on from there is far quicker."""
    now = play.progress[0]
    floor = 3 * now.gap / len(play.best)  # What the average has dropped may still be needed.
    for i in range(len(play.best)):
        play.scores[i] = -log(play.strategy_sum[i] / now.mass + floor)
        play.strategy_sum[i] = play.loss_sum[i] = play.hint[i] = 0.0
    now.mass = 0.0
    _respond(payoffs, play.scores, play.strategy, play.loss)
