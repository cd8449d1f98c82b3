"""Consistent and Halving, and their hybrids with randomized weighted majority (Sharma and Murthy, arXiv 1903.10870).

The version space V holds the experts with no mistake yet. Consistent follows its first member, and each mistake
removes one. Halving follows its majority, and each mistake removes half. So while V is not empty,

    mistakes <= B,   where B is d - 1 for Consistent and log2 d for Halving.

Once V is empty, a plain learner follows the experts with the fewest mistakes, and has no bound. A hybrid plays
randomized weighted majority on the mistakes counted from the start, tuned for the rounds that are left. Then

    regret <= B + sqrt((T - B) ln d / 2),   where B is d for Consistent.

Only the awake members of V vote. Halving's B grows by 1 for a round in which some slept, and by the log2 of the
growth of V when experts join, but never past d - 1. If all slept, the round is played as though V were empty.
With weighted rounds, B is multiplied by the largest weight.

>>> from hedgerow import Predictor
>>> learner = Predictor("halving-wm", horizon=100)
>>> for id, label in enumerate([0, 1]):
...     _ = learner.predict(id, {"a": 0, "b": 1, "c": 1})
...     learner.learn(id, label)
...     print({field: learner.record()[field] for field in ("phase", "version_space", "best_hypotheses")})
{'phase': 'realizable', 'version_space': 1, 'best_hypotheses': ['a']}
{'phase': 'agnostic', 'version_space': 0, 'best_hypotheses': ['a', 'b', 'c']}
"""

import math
from functools import partial
from typing import Any

import numpy as np

from hedgerow.jit import Words, fields, kernel
from hedgerow.learners.binary import randomized_majority
from hedgerow.learners.binary.votes import binary_learner, standings
from hedgerow.learners.exponential import EXPERT, add_regrets, hooks
from hedgerow.learners.interface import Learner, Memory, Round, Setup, Shape, extend, pack

CONSISTENT_RULE, HALVING_RULE, SOA_RULE = range(3)

CONSTANTS = extend(randomized_majority.CONSTANTS, rule=int, hybrid=int, ldim=int)
STATE = extend(
    randomized_majority.STATE,
    emptied_at=float,  # the label that emptied V, counting from 1, or 0
    halvings=float,  # Halving's B
    blind=float,  # rounds in which all of V slept
    heaviest=float,  # the largest weight other than 1 of a round that V was still to answer, or 0
)


@kernel
def speaks(r: Round, i: int) -> bool:
    """Whether expert i is in V, and awake."""
    return r.accounts[i].loss == 0 and not math.isnan(r.advice[i])


@kernel
def realizable(r: Round) -> bool:
    """Whether V can answer this round."""
    if not fields(r.state, STATE).emptied_at:
        for i in range(len(r.advice)):
            if speaks(r, i):
                return True
    return False


@kernel
def predict(r: Round) -> float:
    given, by_version_space = fields(r.constants, CONSTANTS), realizable(r)
    if given.hybrid and not by_version_space:
        return randomized_majority.predict(r)
    best = -math.inf  # The fewer an expert's mistakes, the larger our regret against it.
    for i in range(len(r.advice)):
        if not math.isnan(r.advice[i]):
            best = max(best, r.experts[i])
    voters = ones = 0
    for i in range(len(r.advice)):
        votes = speaks(r, i) if by_version_space else r.experts[i] == best and not math.isnan(r.advice[i])
        votes = votes and not (voters and given.rule == CONSISTENT_RULE)
        r.weights[i], voters, ones = votes, voters + votes, ones + (votes and r.advice[i] == 1)
    for i in range(len(r.advice)):
        r.weights[i] /= voters
    return 1.0 if 2 * ones >= voters else 0.0


@kernel
def learn(r: Round, label: float, prediction: float) -> None:
    state, by_version_space = fields(r.state, STATE), realizable(r)
    if fields(r.constants, CONSTANTS).hybrid and not by_version_space:
        randomized_majority.learn(r, label, prediction)
    else:
        add_regrets(r, r.experts, label, prediction)
        state.skipped += 1
    if state.emptied_at:
        return
    if r.weight != 1:
        state.heaviest = max(state.heaviest, r.weight)
    known = joined = asleep = right = 0
    for i in range(len(r.advice)):
        if r.accounts[i].loss == 0:
            awake, new = not math.isnan(r.advice[i]), r.accounts[i].rounds == 0
            known, joined = known + (not new), joined + (new and awake)
            asleep, right = asleep + (not new and not awake), right + (r.advice[i] == label)
    if joined:
        state.halvings += math.log2((known + joined) / max(known, 1))
    state.halvings += by_version_space and asleep > 0
    state.blind += not by_version_space
    if asleep + right == 0:
        state.emptied_at = r.rounds + 1


@kernel
def bound(r: Round) -> float:
    given, state, d = fields(r.constants, CONSTANTS), fields(r.state, STATE), max(len(r.accounts) + r.dropped, 1)
    mistakes = d - 1.0
    if given.rule == HALVING_RULE:
        mistakes = min(mistakes, state.halvings) if r.rounds else math.log2(d)
    elif given.rule == SOA_RULE:
        mistakes = given.ldim
    dearest = max(state.heaviest, 1.0)  # What a mistake can have cost.
    if not given.hybrid:
        return math.nan if state.emptied_at else dearest * (mistakes + state.blind)
    stated = d if given.rule == CONSISTENT_RULE else mistakes
    if not (state.emptied_at or state.blind):
        return dearest * stated
    # The mistake that empties V is one more, but every expert has made one by then. That cancels only if
    # the rounds weighed the same, and V was never asleep.
    last = state.blind > 0 or state.heaviest > 0
    proved = dearest * (min(mistakes, state.skipped - 1) + last) + randomized_majority.bound(r)
    if math.isnan(given.horizon) or math.isnan(proved):
        return proved
    return max(proved, stated + math.sqrt(max(0.0, given.horizon - stated) * math.log(d) / 2))


def constants(rule: int, hybrid: bool, setup: Setup, ldim: int = 0) -> Words:
    return pack(CONSTANTS, horizon=setup.parameters.horizon, rule=rule, hybrid=hybrid, ldim=ldim)


def describe(hybrid: bool, setup: Setup, memory: Memory) -> dict[str, Any]:
    emptied_at = int(np.frombuffer(memory.state, STATE, 1)["emptied_at"][0])
    if not emptied_at:
        return {"phase": "realizable", "emptied_at": None, **standings(setup, memory)}
    phase = "agnostic" if hybrid else "failed"
    return {"phase": phase, "emptied_at": emptied_at, **standings(setup, memory), "version_space": 0}


def _learner(rule: int, hybrid: bool) -> Learner:
    return binary_learner(
        predict=predict,
        learn=learn,
        bound=bound,
        constants=partial(constants, rule, hybrid),
        shape=lambda _: Shape(state=STATE, expert=EXPERT),
        describe=partial(describe, hybrid),
        **hooks(STATE),
    )


CONSISTENT = _learner(CONSISTENT_RULE, hybrid=False)
HALVING = _learner(HALVING_RULE, hybrid=False)
CONSISTENT_WM = _learner(CONSISTENT_RULE, hybrid=True)
HALVING_WM = _learner(HALVING_RULE, hybrid=True)
