"""The Standard Optimal Algorithm (Littlestone 1988), and its hybrid with randomized weighted majority.

Split the version space V by its answers, and take the side with the larger Littlestone dimension. A mistake then
lowers Ldim(V), so while V is not empty

    mistakes <= Ldim(H),

and no deterministic learner can promise fewer. The rest is as in ``version_space``.

A part of a table can be harder to solve than the whole, so a question gets QUESTION_STEPS. Past them the learner falls
back on its *anchor*: a superset of V whose Ldim is known to be at most the mistakes that it has left. The proof of
that, which was found in time, holds an answer for every instance that keeps the bound.

>>> from hedgerow import Predictor
>>> learner = Predictor("soa", hypotheses={"kind": "thresholds", "cuts": {"low": 1, "high": 16, "count": 16}})
>>> for x in range(1, 17):
...     _ = learner.predict(x, instance=x)
...     learner.learn(x, x >= 11)
>>> {field: learner.record()[field] for field in ("mistakes", "bound", "best_hypotheses")}
{'mistakes': 1, 'bound': 4.0, 'best_hypotheses': ['x >= 11']}
"""

from functools import partial

import numpy as np

from hedgerow.jit import Words, fields, kernel, record, rows, span, words
from hedgerow.learners.binary import version_space
from hedgerow.learners.binary.votes import binary_learner, is_finite
from hedgerow.learners.exponential import EXPERT, hooks
from hedgerow.learners.hypotheses.bitsets import BITS, Bits, where, width_of
from hedgerow.learners.hypotheses.littlestone import TOO_HARD
from hedgerow.learners.hypotheses.subclasses import deeper_side, ldim_in, outline_of, safe_side
from hedgerow.learners.interface import Learner, Memory, Round, Setup, Shape, extend, pack

QUESTION_STEPS = 5_000_000

# The constants are followed by the class's outline, and the state by a word for each hypothesis: 0 if in the anchor.
CONSTANTS = extend(version_space.CONSTANTS, steps=int)
STATE = extend(version_space.STATE, lowered=float)  # The anchor's Ldim is at most Ldim(H) less this.
CONSTANTS_WORDS, STATE_WORDS = words(CONSTANTS), words(STATE)


@kernel
def _bitset(r: Round, place: int, values: Words, wanted: float) -> Bits:
    width = width_of(len(values))
    return where(values, wanted, rows(span(r.work, place * width, width), BITS))


@kernel
def _splits(r: Round) -> bool:
    """Whether V answers this round, and disagrees."""
    zeros = ones = False
    if not fields(r.state, STATE).emptied_at:
        for i in range(len(r.advice)):
            if r.accounts[i].loss == 0:
                zeros, ones = zeros or r.advice[i] == 0, ones or r.advice[i] == 1
    return zeros and ones


@kernel
def _choose(r: Round) -> tuple[int, int]:
    """The answer, and Ldim of the side that gives the other, or TOO_HARD if the anchor chose."""
    given, d = fields(r.constants, CONSTANTS), len(r.advice)
    outline = span(r.constants, CONSTANTS_WORDS, len(r.constants) - CONSTANTS_WORDS)
    mistakes = span(r.work, len(r.work) - d, d)
    for i in range(d):
        mistakes[i] = r.accounts[i].loss
    says = _bitset(r, 0, r.advice, 1.0)
    answer, other, _ = deeper_side(outline, _bitset(r, 1, mistakes, 0.0), says, given.steps)
    if other == TOO_HARD:
        anchor = _bitset(r, 1, span(r.state, STATE_WORDS, d), 0.0)
        answer = safe_side(outline, anchor, given.ldim - int(fields(r.state, STATE).lowered), says)
    return answer, other


@kernel
def predict(r: Round) -> float:
    majority = version_space.predict(r)
    if not _splits(r):
        return majority
    answer, r.work[0] = _choose(r)  # For learn.
    return float(answer)


@kernel
def learn(r: Round, label: float, prediction: float) -> None:
    if prediction != label and _splits(r):
        state, outside, other = fields(r.state, STATE), span(r.state, STATE_WORDS, len(r.advice)), r.work[0]
        for i in range(len(outside)):
            outside[i] = r.advice[i] != label or (outside[i] if other == TOO_HARD else r.accounts[i].loss) != 0
        state.lowered = state.lowered + 1 if other == TOO_HARD else fields(r.constants, CONSTANTS).ldim - other
    version_space.learn(r, label, prediction)


def constants(hybrid: bool, setup: Setup, steps: int = QUESTION_STEPS) -> Words:
    outline = outline_of(setup.hypotheses)
    shared = version_space.constants(version_space.SOA_RULE, hybrid, setup, ldim_in(outline))
    return np.concatenate([shared, pack(record(steps=int), steps=steps), outline])


def shape(setup: Setup) -> Shape:
    d = len(setup.hypotheses.names) if setup.hypotheses else 0
    return Shape(state=extend(STATE, outside=(float, (d,))), expert=EXPERT, work=3 * d)


def check(setup: Setup, memory: Memory) -> bool:
    return is_finite(setup, memory) and 0 <= np.frombuffer(memory.state, STATE, 1)["lowered"][0] <= 64


def _learner(hybrid: bool) -> Learner:
    return binary_learner(
        predict=predict,
        learn=learn,
        bound=version_space.bound,
        constants=partial(constants, hybrid),
        shape=shape,
        describe=partial(version_space.describe, hybrid),
        check=check,
        weighs=True,
        retune=hooks(STATE)["retune"],
    )


SOA = _learner(hybrid=False)
SOA_WM = _learner(hybrid=True)
