"""``auto``, the default learner. It has nothing to tune, needs no range of losses, and takes O(d) time and space.

    guard        mutes glitches in the advice, and draws in wild labels
    members      four weightings of the experts, each best on some kind of data, and their blend
    trial        gives a newcomer little say until labels support it
    correction   removes the part of the blend's error that the latest labels foretell
    residual     removes the part of what is left that the advice itself foretells
    net          takes over if the regret against any expert passes a threshold, which proves the bound

If V sums the square of the most that any expert won by in each round, the bound is 2 sqrt(V ln d), plus what the net
overshoots by and the guard's allowance. Both are usually small. docs/auto.md has the argument.

>>> from hedgerow import Predictor
>>> auto = Predictor("auto")
>>> advice = [[69_000 + day, 70_500 + day, 72_000 + day] for day in range(100)]
>>> _ = auto.run(advice, [70_000 + day for day in range(100)], experts=["a", "b", "c"])
>>> round(auto.predict("glitch", {"a": 69_100, "b": 70_600, "c": 1e9}), -3)
70000.0
"""

import math

from hedgerow.jit import Words, fields, kernel, routine
from hedgerow.learners import guard, guarded
from hedgerow.learners.auto import bernstein, correction, members, net, residual, trial, variants
from hedgerow.learners.auto.state import EXPERT, MEMO, STATE
from hedgerow.learners.checks import within_limits
from hedgerow.learners.interface import Memory, Round, Setup, Shape
from hedgerow.learners.losses import LINEAR, LOG, ZERO_ONE


@routine
def combine(r: Round) -> float:
    return finish(r, members.predict(r))


@kernel
def finish(r: Round, blend: float) -> float:
    """The prediction, from the mean of the advice under ``r.weights``."""
    memo = fields(r.memo, MEMO)
    low, high = guard.heard_range(r)
    memo.blend, memo.rounds = blend, guard.learned(r)
    if trial.is_open(r):
        memo.blend = trial.restrain(r, memo.blend)
        low, high = trial.trusted_range(r, memo.blend)
    if r.loss == LOG:  # Near-certainty is too costly to reach by a shift.
        low, high = max(low, memo.blend / 4), min(high, 1 - (1 - memo.blend) / 4)
    prediction = correction.predict(r, memo.blend, low, high)  # Under LINEAR its gains stay 0.
    prediction = residual.predict(r, prediction, low, high)
    if net.is_needed(r):
        return net.predict(r)
    if r.loss == ZERO_ONE and abs(prediction - 0.5) > 1e-9:
        return 1.0 if prediction > 0.5 else 0.0
    return prediction


@kernel
def update(r: Round, regrets: Words) -> None:
    advice, worst, best = guard.heard(r), math.inf, -math.inf
    for i in range(len(advice)):
        if not math.isnan(advice[i]):
            worst, best = min(worst, regrets[i]), max(best, regrets[i])
    state = fields(r.state, STATE)
    believed = state.level
    if r.weight != state.mean_weight:
        state.mean_weight += (r.weight - state.mean_weight) / (guard.learned(r) + 1 if state.mean_weight else 1.0)
    if trial.is_open(r):
        trial.learn(r, regrets, believed)
    damping, fade = members.importance(r, best - worst)
    members.learn(r, regrets, best, believed, r.weight * damping, fade)
    if r.loss != LINEAR:
        correction.learn(r, believed, damping)
        residual.learn(r, believed, damping)
    guarded.weigh(r, regrets)
    net.learn(r, regrets, r.weight * best)


def inherit(setup: Setup, memory: Memory, heir: int, source: int) -> float:
    """The heir takes all but the regret, which is the only part that the bound rests on."""
    guarded.copy_expert(setup, memory, heir, source)
    memory.row(heir)[: members.EXPERT_WORDS].view(EXPERT)["regret"] = 0.0
    return 0.0


SHAPE = Shape(state=STATE, expert=EXPERT, memo=MEMO, work=members.WORK, work_per_expert=members.WORK_PER_EXPERT)
SIGNED = (
    "level",
    "unlearned",
    "blend",
    "last_error",
    "recent_error",
    "delay",
    "products",
    "agreements",
    "worst_regret",
    "regret",
    "deficit",
    "cell",
    "mean_loss",
    "recent_loss",
    "bias",
    "mean_label",
    "label_slopes",
    "slopes",
    "residual_fit",
)


def check(setup: Setup, memory: Memory) -> bool:
    state, experts = memory.records(STATE, EXPERT)
    cells_fit = bernstein.are_sound(state["blend"]) and bernstein.are_sound(experts["cell"])
    return cells_fit and within_limits(STATE, EXPERT, SIGNED)(setup, memory)


AUTO = guarded.guarded_learner(
    combine=combine,
    update=update,
    theorem=net.bound,
    linearised=False,  # The net needs the true regrets. The members linearise for themselves.
    linearises=True,
    balanced=False,
    parameters=variants.Parameters,
    variant=variants.variant,
    shape=lambda _: SHAPE,
    check=check,
    describe=trial.describe,
    has_description=trial.has_description,
    inherit=inherit,
    start=trial.start,
    retune=lambda old, new, memory: True,  # The priors are only read as it goes, and never by the net.
)
