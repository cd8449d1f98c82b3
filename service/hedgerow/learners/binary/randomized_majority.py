"""Randomized weighted majority (Littlestone and Warmuth 1994): predict 1 with the share of weight that says 1.

Weights are prior * exp(-eta * mistakes). With ``horizon`` T, eta = sqrt(8 ln d / T), and up to round T

    regret <= sqrt(T ln d / 2).

With none, eta = sqrt(4 ln d / n) in the n-th round on which the experts disagree, and regret <= sqrt(n ln d).
The bound that is published is the one of ``exponential``, which also covers priors and experts that join late.

>>> from hedgerow import Predictor
>>> learner = Predictor("randomized-weighted-majority", horizon=100)
>>> learner.answer("q1", {"a": 0, "b": 1})["probability"]
0.5
>>> learner.learn("q1", 1)
>>> round(learner.answer("q2", {"a": 0, "b": 1})["probability"], 4), round(learner.record()["bound"], 2)
(0.5586, 5.89)
"""

import math

from hedgerow.jit import fields, kernel, record
from hedgerow.learners.binary.votes import binary_learner
from hedgerow.learners.exponential import EXPERT, add_regrets, complexity, follow, hooks, log_experts
from hedgerow.learners.interface import Round, Shape, pack

CONSTANTS = record(horizon=float)
STATE = record(
    temperature=float,  # 1 / eta, which never falls
    gaps=float,  # eta / 8, summed over the rounds
    disputed=float,  # rounds on which the experts disagreed, each as the square of its weight
    skipped=float,  # rounds that a hybrid played by its other rule
)


@kernel
def temperature(r: Round) -> float:
    horizon, state = fields(r.constants, CONSTANTS).horizon, fields(r.state, STATE)
    tuned_for = 2 * (state.disputed + 1) if math.isnan(horizon) else max(1.0, horizon - state.skipped)
    return max(state.temperature, math.sqrt(tuned_for / (8 * log_experts(r))))


@kernel
def predict(r: Round) -> float:
    return follow(r, r.experts, 1 / temperature(r))


@kernel
def learn(r: Round, label: float, prediction: float) -> None:
    state, now = fields(r.state, STATE), temperature(r)
    if add_regrets(r, r.experts, label, prediction) > 0:
        state.temperature = now
        state.gaps += r.weight**2 / (8 * now)
        state.disputed += r.weight**2


@kernel
def bound(r: Round) -> float:
    horizon, state = fields(r.constants, CONSTANTS).horizon, fields(r.state, STATE)
    if math.isnan(horizon):
        return complexity(r) * state.temperature + state.gaps
    if r.rounds > horizon:
        return math.nan
    now = temperature(r)
    return complexity(r) * now + state.gaps + max(horizon - state.skipped - state.disputed, 0.0) / (8 * now)


RANDOMIZED_WEIGHTED_MAJORITY = binary_learner(
    predict=predict,
    learn=learn,
    bound=bound,
    constants=lambda setup: pack(CONSTANTS, horizon=setup.parameters.horizon),
    shape=lambda _: Shape(state=STATE, expert=EXPERT),
    **hooks(STATE),
)
