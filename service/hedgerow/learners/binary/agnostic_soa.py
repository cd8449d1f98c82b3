"""Agnostic SOA (Ben-David, Pál and Shalev-Shwartz 2009): randomized weighted majority over copies of SOA.

There is a copy for each set of at most Ldim of the T rounds, N in all. A copy shrinks its version space only on its
own rounds, and only if it was wrong. For any hypothesis, some copy makes at most Ldim more mistakes. So, with
eta = sqrt(8 ln N / T),

    regret <= Ldim + sqrt(T ln N / 2).

Copies with the same version space that have used as many of their rounds have the same futures, and share one weight.
A round thus takes time in proportion to the number of version spaces, whatever N is.

>>> from hedgerow import Predictor
>>> learner = Predictor("agnostic-soa", horizon=1000, hypotheses={"kind": "thresholds", "cuts": list(range(16))})
>>> for id in range(1000):
...     _ = learner.predict(id, instance=id % 16)
...     learner.learn(id, id % 16 >= 5)
>>> record = learner.record()
>>> record["best_hypotheses"], record["regret"] < record["bound"], round(record["bound"], 1)
(['x >= 5'], True, 114.6)
"""

import math
from functools import lru_cache
from typing import cast

import numpy as np
from pydantic import Field

from hedgerow.events.base import Settings
from hedgerow.jit import Ints, Words, fields, kernel, record, rows, span, words
from hedgerow.learners.binary.votes import binary_learner
from hedgerow.learners.exponential import follow
from hedgerow.learners.hypotheses.automaton import automaton_of
from hedgerow.learners.hypotheses.bitsets import BITS, where, width_of
from hedgerow.learners.hypotheses.subclasses import ldim_in, outline_of
from hedgerow.learners.hypotheses.table import TableClass
from hedgerow.learners.interface import Round, Setup, Shape, extend, pack


class Parameters(Settings):
    horizon: int = Field(ge=1, le=10**12, description="The number of rounds.")


# The constants are followed by the class's automaton. The state is followed, for each version space and each number
# of rounds used, by the log of the sum of exp(-eta * mistakes) over the ways to have got there.
CONSTANTS = record(horizon=int, ldim=int, eta=float, bound=float, spaces=int, instances=int)
STATE = record(heaviest=float, squares=float)  # How far weights were above 1: the most, and the sum of w^2 - 1.
CONSTANTS_WORDS, STATE_WORDS = words(CONSTANTS), words(STATE)
MOVE = np.dtype(np.int64)
NO_COPY = -1e300


@kernel
def _moves(r: Round) -> Ints:
    """The automaton's moves for the instance that gives this advice. Advice that none gives, gets the last."""
    given, width = fields(r.constants, CONSTANTS), width_of(len(r.advice))
    says = where(r.advice, 1.0, rows(span(r.work, 0, width), BITS))
    instances = rows(span(r.constants, CONSTANTS_WORDS, given.instances * width), BITS)
    x = word = 0
    while word < width and x + 1 < given.instances:
        x, word = (x, word + 1) if instances[x * width + word] == says[word] else (x + 1, 0)
    return rows(span(r.constants, CONSTANTS_WORDS + len(instances) + x * given.spaces, given.spaces), MOVE)


@kernel
def _logs(r: Round) -> Words:
    return span(r.state, STATE_WORDS, len(r.state) - STATE_WORDS)


@kernel
def predict(r: Round) -> float:
    given, moves, logs = fields(r.constants, CONSTANTS), _moves(r), _logs(r)
    for i in range(len(r.advice)):  # The copies are not the hypotheses, so report the weights that those would have.
        r.weights[i] = -r.accounts[i].loss
    follow(r, r.weights, given.eta)
    if r.rounds == 0:
        return float(moves[0] & 1)
    levels, left = given.ldim + 1, max(given.horizon - r.rounds, 0)
    futures, choices, total = span(r.work, 0, levels), 1.0, 0.0  # By rounds used: ln of the ways to pick the others.
    for more in range(levels):
        total += choices
        futures[given.ldim - more] = math.log(total)
        choices *= max(left - more, 0) / (more + 1)
    best = NO_COPY
    for space in range(given.spaces):
        for used in range(levels):
            best = max(best, logs[space * levels + used] + futures[used])
    ones = total = 0.0
    for space in range(given.spaces):
        for used in range(levels):
            behind = logs[space * levels + used] + futures[used] - best
            if behind > -50:
                weight = math.exp(behind)
                ones, total = ones + weight * (moves[space] & 1), total + weight
    return ones / total


@kernel
def learn(r: Round, label: float, prediction: float) -> None:
    given, moves, logs = fields(r.constants, CONSTANTS), _moves(r), _logs(r)
    state, levels = fields(r.state, STATE), given.ldim + 1
    state.heaviest = max(state.heaviest, r.weight - 1)
    state.squares += max(r.weight**2 - 1, 0.0)
    if r.rounds == 0:
        for group in range(len(logs)):
            logs[group] = NO_COPY if group else 0.0
    for used in range(given.ldim, -1, -1):  # Downwards, so that no copy moves twice.
        for space in range(given.spaces):
            group, wrong = space * levels + used, moves[space] & 1 != label
            if logs[group] > NO_COPY:
                logs[group] -= given.eta * r.weight * wrong
                if used < given.ldim and r.rounds < given.horizon:  # This round is the own round of some of them.
                    target = (moves[space] >> 1 if wrong else space) * levels + used + 1
                    high, low = max(logs[target], logs[group]), min(logs[target], logs[group])
                    logs[target] = high + math.log1p(math.exp(low - high)) if low - high > -50 else high


@kernel
def bound(r: Round) -> float:
    given, state = fields(r.constants, CONSTANTS), fields(r.state, STATE)
    for_weights = given.ldim * state.heaviest + given.eta * state.squares / 8
    return given.bound + for_weights if r.rounds <= given.horizon else math.nan


def constants(setup: Setup) -> Words:
    return _constants(cast(TableClass, setup.hypotheses), setup.parameters.horizon)


@lru_cache(maxsize=1)  # The shape is asked for next.
def _constants(hypotheses: TableClass, horizon: int) -> Words:
    outline = outline_of(hypotheses)
    ldim = ldim_in(outline)
    instances, moves = automaton_of(hypotheses, outline, min(ldim, horizon))
    log_copies = math.log(sum(math.comb(horizon, k) for k in range(ldim + 1)))
    head = pack(
        CONSTANTS,
        horizon=horizon,
        ldim=ldim,
        eta=math.sqrt(8 * log_copies / horizon),
        bound=ldim + math.sqrt(horizon * log_copies / 2),
        spaces=moves.shape[1],
        instances=len(instances),
    )
    return np.concatenate([head, instances.view(np.float64).ravel(), moves.view(np.float64).ravel()])


def shape(setup: Setup) -> Shape:
    given = np.frombuffer(constants(setup), CONSTANTS, 1)[0]
    return Shape(state=extend(STATE, logs=(float, (int(given["spaces"] * (given["ldim"] + 1)),))), work_per_expert=1)


AGNOSTIC_SOA = binary_learner(
    predict=predict,
    learn=learn,
    bound=bound,
    parameters=Parameters,
    constants=constants,
    shape=shape,
    weighs=True,
    retune=lambda old, new, memory: old.parameters == new.parameters,
)
