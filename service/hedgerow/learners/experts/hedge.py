"""Hedge (Freund and Schapire 1997): weights in proportion to prior * exp(-eta * loss), and their weighted mean.

With ``eta``, or with ``horizon`` T and so eta = sqrt(8 ln d / T), the rate is fixed, and for losses in [0, 1]

    regret <= ln d / eta + eta T / 8.

A round of weight w, whose losses spread over a range r, counts as w^2 max(r, 1)^2 rounds.
With neither, eta = sqrt(4 ln d / V), where V
sums the squared ranges so far. That needs no scale, and the regret is about sqrt(V ln d).

>>> from hedgerow import Predictor
>>> hedge = Predictor("hedge", eta=1)
>>> hedge.predict("q1", {"a": 0, "b": 1})
0.5
>>> hedge.learn("q1", 1)
>>> round(hedge.predict("q2", {"a": 0, "b": 1}), 4)
0.7311
"""

import math

from pydantic import Field

from hedgerow.events.base import Settings
from hedgerow.jit import fields, kernel, record
from hedgerow.learners.exponential import EXPERT, add_regrets, complexity, follow, hooks, log_experts, squared
from hedgerow.learners.interface import Learner, Round, Shape, pack


class Parameters(Settings):
    eta: float | None = Field(None, ge=1e-100, le=1e100, description="A fixed learning rate.")
    horizon: int | None = Field(None, ge=1, le=10**15, description="The number of rounds to tune a fixed rate for.")


CONSTANTS = record(eta=float, horizon=float)
STATE = record(temperature=float, squared_ranges=float, gaps=float)  # The temperature is 1 / eta, and never falls.


@kernel
def temperature(r: Round) -> float:
    given, state = fields(r.constants, CONSTANTS), fields(r.state, STATE)
    if not math.isnan(given.eta):
        return 1 / given.eta
    if not math.isnan(given.horizon):
        return max(state.temperature, math.sqrt(given.horizon / (8 * log_experts(r))))
    return max(state.temperature, math.sqrt(state.squared_ranges / (4 * log_experts(r))))


@kernel
def predict(r: Round) -> float:
    return follow(r, r.experts, 1 / temperature(r))


@kernel
def learn(r: Round, label: float, prediction: float) -> None:
    given, state = fields(r.constants, CONSTANTS), fields(r.state, STATE)
    state.temperature = temperature(r)
    spread = add_regrets(r, r.experts, label, prediction)
    state.squared_ranges += squared(spread)
    if not (math.isnan(given.eta) and math.isnan(given.horizon)):
        state.gaps += min(squared(max(spread, r.weight)) / (8 * state.temperature), 1e200)  # No gap is that large.
    elif spread > 0:
        state.gaps += min(squared(spread) / (8 * state.temperature), spread)


@kernel
def bound(r: Round) -> float:
    return complexity(r) * temperature(r) + fields(r.state, STATE).gaps


HEDGE = Learner(
    predict=predict,
    learn=learn,
    bound=bound,
    parameters=Parameters,
    constants=lambda setup: pack(CONSTANTS, **dict(setup.parameters)),
    shape=lambda _: Shape(state=STATE, expert=EXPERT),
    **hooks(STATE),
)
