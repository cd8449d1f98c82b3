"""Squint (Koolen and van Erven 2015), with the improper prior on rates, for an unknown range (Mhammedi et al. 2019).

It runs on linearised losses. Expert i gets weight in proportion to prior_i times the integral of
exp(eta R_i - eta^2 V_i) over eta from 0 to 1 / 2B, where R_i sums its regrets, V_i sums their squares, and B is the
largest regret of any round. With L = ln((2 + ln T + ln(B / the first B)) / (prior_i ln 2)),

    regret against i <= 2 L / eta + eta V_i / 2 + B,  for eta = min(1 / 2B, sqrt(2 L / V_i)),

which is about 2.1 sqrt(V_i ln(d ln T)).

>>> from hedgerow import Predictor
>>> Predictor("squint").run([[60_000, 70_000]] * 200, [67_500] * 200)[-1].round().item()
67500.0
"""

import math

import numpy as np

from hedgerow.jit import Words, fields, kernel, record, rows
from hedgerow.learners import guard, guarded
from hedgerow.learners.checks import LARGEST_SUM, within_limits
from hedgerow.learners.exponential import prior_mass
from hedgerow.learners.interface import Memory, Round, Setup
from hedgerow.learners.ranges import fit_within

STATE = record(**guard.GUARD_FIELDS, peak=float, first_peak=float, growth=float)  # Heirs make the potential grow.
EXPERT = record(**guard.WATCH_FIELDS, regret=float, squares=float, evidence=float)  # 0 stands for 1


@kernel
def erfcx(x: float) -> float:
    """exp(x^2) erfc(x), by its asymptotic series once that is good to 14 digits. It cannot underflow."""
    if x < 10:
        return math.exp(x * x) * math.erfc(x)
    small = 0.5 / (x * x)
    series = 1.0
    for odd in range(17, 0, -2):
        series = 1 - odd * small * series
    return series / (x * math.sqrt(math.pi))


@kernel
def evidence(a: float, b: float) -> float:
    """The integral of exp(a x - b x^2) over x from 0 to 1.

    >>> evidence(0.0, 0.0), round(evidence(1.0, 1.0), 6), round(evidence(-1e6, 1e3) * 1e6, 6)
    (1.0, 1.184593, 1.0)
    """
    if b < 1e-10:
        return math.expm1(a) / a if a else 1.0
    width = 0.5 / math.sqrt(b)
    start, end, unit = -a * width, (2 * b - a) * width, math.sqrt(math.pi) * width
    if end < 0:  # Mirror it, so as not to subtract two huge numbers.
        return unit * (math.exp(a - b) * erfcx(-end) - erfcx(-start))
    return unit * (erfcx(start) - (math.exp(a - b) * erfcx(end) if a - b > -40 else 0.0))


@kernel
def combine(r: Round) -> float:
    experts = rows(r.experts, EXPERT)
    for i in range(len(experts)):
        r.weights[i] = experts[i].evidence or 1.0
    return guarded.mix(r)


@kernel
def update(r: Round, regrets: Words) -> None:
    state, experts = fields(r.state, STATE), rows(r.experts, EXPERT)
    state.peak = fit_within(regrets, state.peak)
    state.first_peak = state.first_peak or state.peak
    if state.peak == 0:
        return
    rate = 1 / (2 * state.peak)
    for i in range(len(experts)):
        expert = experts[i]
        expert.regret += regrets[i]
        expert.squares += regrets[i] ** 2
        expert.evidence = evidence(rate * expert.regret, rate * expert.squares * rate)


@kernel
def theorem(r: Round) -> float:
    state, experts, worst = fields(r.state, STATE), rows(r.experts, EXPERT), 0.0
    if state.peak == 0:
        return 0.0
    each = 2 + math.log(r.rounds) + math.log(state.peak) - math.log(state.first_peak)
    potential = (prior_mass(r) + r.dropped_prior) * each + state.growth
    for i in range(len(experts)):
        cost = math.log(potential / (r.accounts[i].prior * math.log(2)))
        temperature = max(2 * state.peak, math.sqrt(experts[i].squares / (2 * cost)))
        worst = max(worst, 2 * cost * temperature + experts[i].squares / (2 * temperature))
    return worst + state.peak


def inherit(setup: Setup, memory: Memory, heir: int, source: int) -> float:
    """The heir is a copy of its source, so the potential grows by that one's term, which e^x - 1 <= x e^x limits."""
    guarded.copy_expert(setup, memory, heir, source)
    state, experts = memory.records(STATE, EXPERT)
    copy, prior = experts[heir], memory.accounts["prior"][heir]
    if state["peak"]:
        state["growth"] += prior * max(copy["regret"], 0.0) / (2 * state["peak"]) * copy["evidence"]
    return max(-float(copy["regret"]), 0.0)


def check(setup: Setup, memory: Memory) -> bool:
    """No round's regret is beyond the peak, and the potential keeps each exponent small."""
    if not within_limits(STATE, EXPERT)(setup, memory):
        return False
    state, experts = memory.records(STATE, EXPERT)
    peak, regrets, spreads = state["peak"], experts["regret"], np.sqrt(experts["squares"])
    return bool(
        (0 < state["first_peak"] <= peak <= LARGEST_SUM or state["first_peak"] == peak == 0)
        and (np.maximum(-regrets, spreads) <= 2 * memory.rounds * peak).all()
        and (regrets <= 1000 * (spreads + peak)).all()
    )


SQUINT = guarded.guarded_learner(
    combine=combine,
    update=update,
    theorem=theorem,
    linearised=True,
    shape=lambda _: guarded.shape(STATE, EXPERT),
    inherit=inherit,
    check=check,
)
