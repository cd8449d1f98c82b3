"""AdaHedge (de Rooij, van Erven, Grünwald and Koolen 2014): Hedge that tunes its own rate.

The rate is ln d / G, where G sums the mixability gaps so far. It follows the leader for as long as that works, and
does not depend on the scale of the losses. If V sums the squared ranges of the rounds' losses and S is the largest
range, then G^2 <= V ln d / 4 + S G, and so

    regret <= 2 G <= sqrt(V ln d) + 2 S.

>>> from hedgerow import Predictor
>>> ada = Predictor("adahedge")
>>> ada.predict("q1", {"a": 60_000, "b": 70_000})
65000.0
>>> ada.learn("q1", 70_000)
>>> round(ada.predict("q2", {"a": 60_000, "b": 70_000}))
68000
"""

import math

from hedgerow.jit import Words, fields, kernel, record
from hedgerow.learners.exponential import EXPERT, add_regrets, complexity, follow, hooks, log_experts, squared
from hedgerow.learners.interface import Learner, Round, Shape

# The two limits are what the theorem allows for the gaps and for the temperature, which is 1 / eta.
STATE = record(
    temperature=float, gaps=float, squared_ranges=float, largest_range=float, gap_limit=float, temperature_limit=float
)


@kernel
def mixability_gap(weights: Words, losses: Words, temperature: float, scale: float) -> float:
    """The mean loss minus the mix loss, -ln(mean of exp(-eta * loss)) / eta, for losses multiplied by ``scale``."""
    least = math.inf
    for i in range(len(losses)):
        if weights[i] > 0:
            least = min(least, losses[i])
    mean = mix = 0.0
    for i in range(len(losses)):
        if weights[i] > 0:
            excess = scale * (losses[i] - least)
            mean += weights[i] * excess
            mix += weights[i] * (math.exp(-excess / temperature) if excess else 1.0)
    return max(0.0, mean + temperature * math.log(mix)) if mean else 0.0


@kernel
def predict(r: Round) -> float:
    return follow(r, r.experts, 1 / fields(r.state, STATE).temperature)


@kernel
def learn(r: Round, label: float, prediction: float) -> None:
    state, log_d = fields(r.state, STATE), log_experts(r)
    state.gaps += mixability_gap(r.weights, r.losses, state.temperature, r.weight)
    state.temperature = max(state.temperature, state.gaps / log_d)
    spread = add_regrets(r, r.experts, label, prediction)
    state.squared_ranges += squared(spread)
    state.largest_range = max(state.largest_range, spread)
    state.gap_limit = math.sqrt(state.squared_ranges * log_d) / 2 + state.largest_range
    state.temperature_limit = max(state.temperature_limit, state.gap_limit / log_d)


@kernel
def bound(r: Round) -> float:
    state = fields(r.state, STATE)
    return complexity(r) * state.temperature_limit + state.gap_limit


ADAHEDGE = Learner(
    predict=predict,
    learn=learn,
    bound=bound,
    shape=lambda _: Shape(state=STATE, expert=EXPERT),
    **hooks(STATE, retunes=False),
)
