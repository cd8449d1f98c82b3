"""Exp3 and Exp4 (Auer, Cesa-Bianchi, Freund and Schapire 2002): Hedge on estimated losses.

Only the chosen action's loss is seen. Divided by the chance that the action had at question time, it estimates every
expert's loss without bias. Exp3 is the case where each expert is its own action, so one rule serves both names.

Losses are measured from the least so far, so their offset does not matter, and they are never negative.
So a round's mixability gap is at most eta m / 2, where m is the weighted mean of the
squared estimates. With M the sum of those and eta = sqrt(ln d / 2M), on every run

    estimated regret <= ln d / eta + (the sum of eta m / 2).

For K actions and losses in [0, 1], m is at most K on average, which gives a regret of the order sqrt(K T ln d).

>>> from hedgerow import Predictor
>>> exp3 = Predictor("exp3", prior={"red": 1, "blue": 1})
>>> for visit in range(300):
...     exp3.learn(visit, loss=float(exp3.predict(visit) == "red"))
>>> exp3.record()["best_expert"]
'blue'
"""

import math

from hedgerow.jit import fields, kernel, record
from hedgerow.learners.exponential import EXPERT, add_regrets, complexity, follow, hooks, log_experts
from hedgerow.learners.interface import Learner, Round, Shape
from hedgerow.learners.medians import extremes

STATE = record(temperature=float, moments=float, gaps=float, least=float)  # the least loss so far


@kernel
def predict(r: Round) -> float:
    return follow(r, r.experts, 1 / fields(r.state, STATE).temperature)


@kernel
def learn(r: Round, label: float, prediction: float) -> None:
    state = fields(r.state, STATE)
    spread = add_regrets(r, r.experts, label, prediction)
    moment, least = 0.0, extremes(r.losses)[0]
    state.least = min(state.least, least) if r.rounds else least
    for i in range(len(r.losses)):
        if r.weights[i] > 0:
            moment += r.weights[i] * (r.weight * (r.losses[i] - state.least)) ** 2
    if spread > 0:
        moment = max(moment, 1e-300)  # It may have underflowed.
        state.gaps += min(moment / (2 * state.temperature), spread)
    state.moments += moment
    state.temperature = max(state.temperature, math.sqrt(2 * state.moments / log_experts(r)))


@kernel
def learn_chosen(r: Round, loss: float, logged: bool, delay: int) -> None:
    state = fields(r.state, STATE)
    state.least = min(state.least, loss) if r.rounds else loss
    for i in range(len(r.advice)):
        r.advice[i] = r.losses[i] = state.least + r.advice[i] * (loss - state.least)
    learn(r, 0.0, predict(r))


@kernel
def bound(r: Round) -> float:
    state = fields(r.state, STATE)
    return complexity(r) * state.temperature + state.gaps


BANDIT = Learner(
    predict=predict,
    learn=learn,
    learn_chosen=learn_chosen,
    bound=bound,
    shape=lambda _: Shape(state=STATE, expert=EXPERT),
    tasks=("choice",),
    bandit=True,
    **hooks(STATE),
)
