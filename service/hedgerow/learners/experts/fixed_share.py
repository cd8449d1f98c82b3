"""Fixed share (Herbster and Warmuth 1998): Hedge that hands a share alpha of all weight back to the prior each round.

No expert falls far behind, so it follows a best expert that changes. With ``eta`` and ``alpha`` set, and V the sum of
the squared ranges of the rounds' losses,

    regret <= (ln d + T ln(1 / (1 - alpha))) / eta + eta V / 8.

By default the share of round t is 1 / (t + 1) and eta = sqrt(4 ln(d t) / V). That needs no scale, and the regret is
of order sqrt(V ln(d T)).

>>> from hedgerow import Predictor
>>> tracker = Predictor("fixed-share", eta=10, alpha=0.1)
>>> tracker.run([[0, 1]] * 101, [1] * 100 + [0])[-1].round(3).item()
0.95
"""

import math

from pydantic import Field

from hedgerow.events.base import Settings
from hedgerow.jit import Words, fields, kernel, record, rows
from hedgerow.learners import guard, guarded
from hedgerow.learners.checks import within_limits
from hedgerow.learners.exponential import complexity, normalise, prior_mass, squared
from hedgerow.learners.interface import Memory, Round, Setup, pack, starting_shares
from hedgerow.learners.medians import extremes


class Parameters(Settings):
    eta: float | None = Field(None, ge=1e-100, le=1e100, description="A fixed learning rate.")
    alpha: float | None = Field(None, ge=0, lt=1, description="A fixed share of weight to hand back each round.")


CONSTANTS = record(eta=float, alpha=float)
STATE = record(
    **guard.GUARD_FIELDS,
    temperature=float,  # 1 / eta
    squared_ranges=float,
    costs=float,  # what the rounds so far add to the bound
    handicap=float,  # ln(prior / weight) for the expert that started farthest behind
)
EXPERT = record(**guard.WATCH_FIELDS, lead=float)  # its weight over its prior; 0 stands for 1
LEAST_SHARE = 1e-200  # keeps weights from underflow


@kernel
def share(weights: Words, losses: Words, prior: Words, eta: float, alpha: float) -> None:
    """One step of fixed share. ``weights`` and ``prior`` are positive and sum to 1, and alpha is above 0.

    >>> import numpy as np
    >>> weights = np.array([0.5, 0.5])
    >>> share(weights, np.array([0.0, 1e6]), np.array([0.5, 0.5]), 1.0, 0.1)
    >>> weights
    array([0.95, 0.05])
    """
    least = extremes(losses)[0]
    for i in range(len(weights)):
        if losses[i] > least:
            weights[i] *= math.exp(eta * (least - losses[i]))
    normalise(weights)
    for i in range(len(weights)):
        weights[i] = (1 - alpha) * weights[i] + alpha * prior[i]


@kernel
def share_after(r: Round, rounds: float) -> float:
    alpha = fields(r.constants, CONSTANTS).alpha
    return 1 / (rounds + 1) if math.isnan(alpha) else max(alpha, LEAST_SHARE)


@kernel
def combine(r: Round) -> float:
    experts = rows(r.experts, EXPERT)
    for i in range(len(experts)):
        r.weights[i] = experts[i].lead or 1.0
    return guarded.mix(r)


@kernel
def update(r: Round, regrets: Words) -> None:
    state, experts, d = fields(r.state, STATE), rows(r.experts, EXPERT), len(regrets)
    low, high = math.inf, -math.inf
    for i in range(d):
        if r.weights[i] > 0:
            low, high = min(low, regrets[i]), max(high, regrets[i])
    state.squared_ranges += squared(high - low)

    rounds = guard.learned(r)
    temperature, alpha = 1 / fields(r.constants, CONSTANTS).eta, share_after(r, rounds + 1)
    if math.isnan(temperature):
        temperature = max(
            state.temperature, math.sqrt(state.squared_ranges / (4 * math.log((d + r.dropped) * (rounds + 2))))
        )
        # A falling rate costs no more than this, as the last share left every expert that much of its prior.
        state.costs -= (temperature - state.temperature) * (math.log(share_after(r, rounds)) if rounds else 0.0)
    gap = min(squared(high - low) / (8 * temperature), high - low) if temperature else high - low
    state.temperature = temperature
    state.costs += gap - temperature * math.log1p(-alpha)

    weights, prior, mass = guard.room(r, 0), guard.room(r, 1), prior_mass(r)
    total = 0.0
    for i in range(d):
        prior[i] = r.accounts[i].prior / mass
        weights[i], regrets[i] = prior[i] * (experts[i].lead or 1.0), -regrets[i]
        total += weights[i]
    if total > 1 + 1e-12:  # An expert was dropped, or has inherited. Scaling back takes weight from all.
        state.costs += temperature * math.log(total)
    share(weights, regrets, prior, 1 / temperature if temperature else 0.0, alpha)
    for i in range(d):
        experts[i].lead = weights[i] / prior[i]


@kernel
def theorem(r: Round) -> float:
    state = fields(r.state, STATE)
    return (complexity(r) + state.handicap) * state.temperature + state.costs


def inherit(setup: Setup, memory: Memory, heir: int, source: int) -> float:
    """An heir that starts behind its prior has that much more to make up."""
    guarded.copy_expert(setup, memory, heir, source)
    state, experts = memory.records(STATE, EXPERT)
    state["handicap"] = max(state["handicap"], -math.log(experts["lead"][heir] or 1.0))
    return 0.0


def start(setup: Setup, memory: Memory, weights: Words) -> None:
    """The priors stay as they are, since weight is handed back to them for good."""
    state, experts = memory.records(STATE, EXPERT)
    shares, priors = starting_shares(weights), memory.accounts["prior"]
    experts["lead"] = (shares / shares.sum()) / (priors / priors.sum())
    state["handicap"] = max(-math.log(experts["lead"].min()), 0.0)


FIXED_SHARE = guarded.guarded_learner(
    combine=combine,
    update=update,
    theorem=theorem,
    linearised=False,
    shape=lambda _: guarded.shape(STATE, EXPERT),
    inherit=inherit,
    start=start,
    check=within_limits(STATE, EXPERT),
    parameters=Parameters,
    constants=lambda setup: pack(CONSTANTS, **dict(setup.parameters)),
)
