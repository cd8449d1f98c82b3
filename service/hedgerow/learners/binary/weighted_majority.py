"""Weighted majority (Littlestone and Warmuth 1994): a weighted vote, in which each mistake costs a factor ``beta``.

When the vote is wrong, at least half of the weight is cut by beta. So for every expert i, with L_i mistakes,

    mistakes <= (L_i ln(1 / beta) + ln(1 / prior_i)) / ln(2 / (1 + beta)).

That also holds if weights change only when the vote is wrong (``conservative``). A sleeper counts as wrong when the
vote is. If a mistake has had a weight w > 1, the denominator is ln(2 / (1 + beta^w)) / w.

>>> from hedgerow import Predictor
>>> learner = Predictor("weighted-majority", prior={"a": 3, "b": 1, "c": 1})
>>> int(learner.predict("q1", {"a": 0, "b": 1, "c": 1}))
0
>>> learner.learn("q1", 1)
>>> int(learner.predict("q2", {"a": 0, "b": 1, "c": 1}))
1
"""

import math

from pydantic import Field

from hedgerow.jit import fields, kernel, record, rows
from hedgerow.learners.binary import votes as binary
from hedgerow.learners.exponential import normalise, prior_mass
from hedgerow.learners.interface import Memory, Round, Setup, Shape, copy_row, keeps_bound, pack


class Parameters(binary.Parameters):
    beta: float = Field(0.5, ge=1e-12, le=1 - 1e-12, description="What a mistake multiplies an expert's weight by.")
    conservative: bool = Field(False, description="Change weights only when the vote itself is wrong.")


POWERS = 1100  # Of beta, listed for speed. Later powers of the default beta are 0.
CONSTANTS = record(beta=float, conservative=int, powers=(float, POWERS))
STATE = record(mistakes=float, heaviest=float, heirs=float)  # The heaviest is the largest weight of a mistake.
EXPERT = record(lead=float, regret=float)  # The vote's mistakes less its own: on the rounds that count, and on all.


@kernel
def power(r: Round, exponent: float) -> float:
    given = fields(r.constants, CONSTANTS)
    if exponent >= POWERS:
        return given.beta**exponent if given.powers[POWERS - 1] else 0.0
    return given.powers[int(exponent)] if exponent == int(exponent) else given.beta**exponent


@kernel
def predict(r: Round) -> float:
    experts, best = rows(r.experts, EXPERT), -math.inf
    for i in range(len(r.advice)):
        if not math.isnan(r.advice[i]):
            best = max(best, experts[i].lead)
    margin = rounding = 0.0
    for i in range(len(r.advice)):
        r.weights[i] = 0.0 if math.isnan(r.advice[i]) else r.accounts[i].prior * power(r, best - experts[i].lead)
        # The sum keeps what rounding takes (Knuth's two-sum), so that the least weight can still break a tie.
        vote = r.weights[i] if r.advice[i] == 1 else -r.weights[i]
        total = margin + vote
        kept = total - margin
        margin, rounding = total, rounding + ((margin - (total - kept)) + (vote - kept))
    normalise(r.weights)
    return 1.0 if margin + rounding >= 0 else 0.0


@kernel
def learn(r: Round, label: float, prediction: float) -> None:
    state, experts, own = fields(r.state, STATE), rows(r.experts, EXPERT), abs(prediction - label)
    counts = own > 0 or not fields(r.constants, CONSTANTS).conservative
    state.mistakes += r.weight * own
    state.heaviest = max(state.heaviest, r.weight * own)
    for i in range(len(r.losses)):
        if not math.isnan(r.losses[i]):
            experts[i].regret += r.weight * (own - r.losses[i])
            experts[i].lead += r.weight * (own - r.losses[i]) * counts


@kernel
def bound(r: Round) -> float:
    """The least of the mistake bounds, less the mistakes of the best expert."""
    beta, state, experts = fields(r.constants, CONSTANTS).beta, fields(r.state, STATE), rows(r.experts, EXPERT)
    priors, heaviest, least, fewest = prior_mass(r) + r.dropped_prior, max(state.heaviest, 1.0), math.inf, math.inf
    for i in range(len(experts)):
        mistakes = state.mistakes - experts[i].regret
        least = min(least, math.log(priors / r.accounts[i].prior) - mistakes * math.log(beta))
        fewest = min(fewest, mistakes)
    progress = -math.log1p((beta**heaviest - 1) / 2) / heaviest
    return (least + state.heirs * math.log(2)) / progress - fewest if len(experts) else 0.0


def inherit(setup: Setup, memory: Memory, heir: int, source: int) -> float:
    """The heir is a copy of its source, which at most doubles the total weight."""
    copy_row(setup, memory, heir, source)
    state, experts = memory.records(STATE, EXPERT)
    state["heirs"] += 1
    return max(-float(experts["regret"][heir]), 0.0)


WEIGHTED_MAJORITY = binary.binary_learner(
    predict=predict,
    learn=learn,
    bound=bound,
    parameters=Parameters,
    constants=lambda setup: pack(
        CONSTANTS, powers=[setup.parameters.beta**k for k in range(POWERS)], **dict(setup.parameters)
    ),
    shape=lambda _: Shape(state=STATE, expert=EXPERT),
    weighs=True,
    drop=keeps_bound,
    inherit=inherit,
)
