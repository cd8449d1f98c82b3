"""A particle filter that tracks a drifting linear model of the features, or of the advice.

    coefficients(t) = coefficients(t − 1) + drift        label = coefficients · inputs + noise

Given the sizes of drift and noise, and which labels were outliers, the Kalman filter is exact. So a particle is one
guess at those, with the Kalman filter that follows from it: the mixture Kalman filter of Chen and Liu (2000). Each
label reweights the particles by Hedge on their log loss. They are resampled when few carry the weight, and their
guesses take random steps. The interval's width is calibrated on past errors, as in Gibbs and Candès (2021).

No regret bound applies.

>>> from hedgerow import Predictor
>>> tracker = Predictor("particle")
>>> for hour in range(200):
...     _ = tracker.predict(hour, features={"heat": hour % 7})
...     tracker.learn(hour, 70_000 + 500 * (hour % 7))
>>> round(tracker.predict("next", features={"heat": 8}))
74000
"""

import math
from itertools import count
from statistics import NormalDist
from typing import Any, Literal, Self, cast

import numpy as np
from pydantic import Field, model_validator

from hedgerow.events.base import LARGEST
from hedgerow.jit import Words, fields, inner, record, routine
from hedgerow.learners.exponential import normalise
from hedgerow.learners.interface import Learner, Memory, Round, Setup, Shape, extend, pack
from hedgerow.learners.particles.kalman import (
    FIXED,
    INPUT_WORDS,
    READING_WORDS,
    Filters,
    coefficient,
    correct,
    forecast,
    has_possible_covariances,
    read,
    recentre,
    row,
    row_start,
)
from hedgerow.learners.particles.swarm import (
    CONSTANTS,
    PARTICLE,
    PARTICLE_WORDS,
    STATE,
    STATE_WORDS,
    Swarm,
    admit,
    drift,
    judge,
    move,
    open_swarm,
    question_rare_features,
    resample,
    scatter,
)
from hedgerow.learners.particles.weights import (
    SwarmParameters,
    effective_share,
    is_weighing,
    relative_weight,
    weigh,
)


class Parameters(SwarmParameters):
    particles: int = Field(64, ge=1, le=100_000, description="More are slower and slightly more accurate.")
    coverage: float = Field(0.9, ge=0.01, le=0.999, description="The share of labels that the interval should hold.")
    tails: Literal["heavy", "gaussian"] = Field("heavy", description="With `heavy`, a label may be an outlier.")
    noise: float | None = Field(None, ge=1e-50, le=LARGEST, description="The noise's standard deviation, if known.")
    drift: float | None = Field(None, ge=0, le=LARGEST, description="That of a coefficient's step in one round.")
    spread: float | None = Field(None, ge=0, le=LARGEST, description="That of a coefficient at the start.")

    @model_validator(mode="after")
    def _whole_model(self) -> Self:
        if len({self.noise is None, self.drift is None, self.spread is None}) > 1:
            raise ValueError("give all of noise, drift and spread, or none of them to have them learned")
        if self.noise and max(self.drift or 0, self.spread or 0) > 1e20 * self.noise:
            raise ValueError("drift and spread can be at most 1e20 times the noise")
        return self


MEMO = record(base=float, mean=float, deviation=float)
CALIBRATION = 0.03  # The step of the logarithm of the interval's width.


@routine
def predict(r: Round) -> float:
    swarm, filters = open_swarm(r)
    given, state, memo = swarm.given, swarm.state, fields(r.memo, MEMO)
    memo.base = read(r, filters, given.stated == 1, state.deviation)
    forecast(filters)
    mean = variance = 0.0
    for i in range(len(swarm.weights)):
        mean += swarm.weights[i] * filters.means[i]
    for i in range(len(swarm.weights)):
        own = swarm.particles[i].noise * filters.variances[i]
        variance += swarm.weights[i] * (own + (filters.means[i] - mean) ** 2)
    if not given.stated:  # A glitch in one input must not carry the prediction far beyond every label so far.
        margin = 10 * (state.highest - state.lowest)
        mean = min(max(mean, state.lowest - margin), state.highest + margin)
    low, high = (0.0, 1.0) if _is_binary(swarm, r.rounds) else (-LARGEST, LARGEST)
    memo.mean = min(max(memo.base + mean, low), high)
    memo.deviation = min(math.sqrt(variance), LARGEST**2) if r.rounds > 1 else math.nan
    reach = memo.deviation * _width(swarm)
    r.extras[0], r.extras[1] = memo.mean - reach, memo.mean + reach
    if len(r.advice):
        _share_out(r, filters, swarm.weights)
    return memo.mean


@routine
def learn(r: Round, label: float, prediction: float) -> None:
    swarm, filters = open_swarm(r)
    given, state, target = swarm.given, swarm.state, label - fields(r.memo, MEMO).base
    _calibrate(swarm, fields(r.asked, MEMO), label, r.rounds)
    if r.rounds == 0:
        scatter(swarm, r.tenant_seed)
        state.lowest = state.highest = target
    if admit(swarm, filters, len(r.advice) > 0, r.rounds):
        forecast(filters)
    state.lowest, state.highest = min(state.lowest, target), max(state.highest, target)
    state.zeros_and_ones += label * (1 - label) == 0

    weight = relative_weight(state, r.weight)
    judge(swarm, filters, target, r.rounds, _is_binary(swarm, r.rounds + 1), r.seed, weight)
    correct(filters)
    if len(r.advice) == 0 and r.rounds > 0 and not given.stated:
        question_rare_features(swarm, filters)
    recentre(filters, given.stated == 1, len(r.advice) == 0)
    weigh(swarm.scores, swarm.weights)
    if effective_share(swarm.weights) < given.resample:
        resample(swarm, filters, r.seed)
    if given.move and not given.stated:
        move(swarm, len(filters.readings) - FIXED, r.seed)
    drift(swarm, filters)

    noise = 0.0
    for i in range(len(swarm.weights)):
        noise += swarm.weights[i] * swarm.particles[i].noise
    state.deviation = math.sqrt(noise)


@inner
def _is_binary(swarm: Swarm, labels: int) -> bool:
    """Labels that are all 0 or 1 call for a chance. The rarer of the two is no outlier, and its runs are no change."""
    return labels >= 8 and swarm.state.zeros_and_ones == labels and not swarm.given.stated


@inner
def _width(swarm: Swarm) -> float:
    """How many standard deviations the interval reaches to each side."""
    return swarm.given.normal_width * math.exp(swarm.state.widening)


@inner
def _calibrate(swarm: Swarm, asked: Any, label: float, rounds: int) -> None:
    """Track the quantile of the published errors. Each is held against today's width, so delay does no harm."""
    if asked.deviation > 0:  # Not before two labels were in, nor for a question that another learner answered.
        covered = abs(label - asked.mean) <= asked.deviation * _width(swarm)
        step = max(CALIBRATION, 2 / (rounds + 2)) * (swarm.given.coverage - covered)
        swarm.state.widening = min(max(swarm.state.widening + step, -5.0), 10.0)


@inner
def _share_out(r: Round, filters: Filters, weights: Words) -> None:
    """Report as an expert's weight how much the prediction rises with its advice, if it does."""
    n, trust, through_mean = len(weights), 0.0, 1.0
    for k in range(1, FIXED + len(r.advice)):
        slopes, slope = coefficient(row(filters, k), n), 0.0
        for i in range(n):
            slope += weights[i] * slopes[i]
        if k < FIXED:
            through_mean += slope
        elif not math.isnan(r.advice[k - FIXED]):
            r.weights[k - FIXED], through_mean = slope, through_mean - slope
            trust += r.accounts[k - FIXED].prior
    for i in range(len(r.advice)):
        prior = r.accounts[i].prior / trust
        r.weights[i] = 0.0 if math.isnan(r.advice[i]) else max(r.weights[i] + prior * through_mean, 1e-15 * prior)
    normalise(r.weights)


def _constants(setup: Setup) -> Words:
    given = setup.parameters
    width = NormalDist().inv_cdf((1 + given.coverage) / 2)
    stated, heavy = given.noise is not None, given.tails == "heavy"
    return pack(CONSTANTS, **dict(given), stated=stated, heavy=heavy, normal_width=width)


def _shape(setup: Setup) -> Shape:
    n = setup.parameters.particles
    return Shape(
        state=extend(
            STATE,
            scores=(float, (n,)),
            weights=(float, (n,)),
            particles=(float, (n * PARTICLE_WORDS,)),
            fixed_rows=(float, (row_start(n, FIXED),)),
        ),
        expert=INPUT_WORDS + (1 + FIXED) * n,
        pair=n,
        memo=MEMO,
        work=2 * n + FIXED * (READING_WORDS + n),
        work_per_expert=READING_WORDS + n,
    )


def _describe(setup: Setup, memory: Memory) -> dict[str, Any]:
    n = setup.parameters.particles
    weights = memory.state[STATE_WORDS + n :][:n]
    particles = memory.state[STATE_WORDS + 2 * n :][: n * PARTICLE_WORDS].view(PARTICLE)
    found: dict[str, Any] = {
        "noise": float(memory.state[:STATE_WORDS].view(STATE)["deviation"][0]),
        "outliers": float(weights @ particles["outliers"]) if setup.parameters.tails == "heavy" else 0.0,
    }
    if len(memory.accounts) == 0:
        starts = (row_start(n, k) - row_start(n, FIXED) + INPUT_WORDS for k in count(FIXED))
        slopes = (float(weights @ memory.experts[start : start + n]) for start in starts)
        found["coefficients"] = dict(zip(memory.names, slopes, strict=False))
    return found


def _check(setup: Setup, memory: Memory) -> bool:
    n = setup.parameters.particles
    state = memory.state.view(cast(np.dtype[Any], _shape(setup).state))[0]
    return bool(
        np.isfinite(memory.state).all()
        and np.isfinite(memory.experts).all()
        and -5 <= state["widening"] <= 10
        and max(abs(state["lowest"]), abs(state["highest"])) <= 3 * LARGEST
        and is_weighing(state)
        and has_possible_covariances(np.concatenate([state["fixed_rows"], memory.experts]), n, len(memory.names))
        and (state["particles"] >= 0).all()
        and (state["particles"].reshape(n, -1).view(PARTICLE)["outliers"] < 1).all()
    )


def _inherit(setup: Setup, memory: Memory, heir: int, source: int) -> float:
    """The heir takes its source's part in the base. A coefficient only holds beside the others, so it is not copied."""
    memory.accounts["prior"][heir] = memory.accounts["prior"][source]
    return 0.0


def _retune(old: Setup, new: Setup, memory: Memory) -> bool:
    """The particles go on, unless the model that they were drawn for has changed."""
    return all(getattr(old.parameters, name) == getattr(new.parameters, name) for name in ("noise", "drift", "spread"))


PARTICLE_FILTER = Learner(
    predict=predict,
    learn=learn,
    parameters=Parameters,
    constants=_constants,
    shape=_shape,
    describe=_describe,
    check=_check,
    weighs=True,
    inherit=_inherit,
    retune=_retune,
    extras=("lower", "upper"),
    losses=("square", "absolute"),
    tasks=("number",),
    takes=("advice", "features"),
)
