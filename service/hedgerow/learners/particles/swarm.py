"""The particles of the learner ``particle``: their guesses at the noise and the drift, and how those evolve."""

import math
from typing import Any, NamedTuple

import numpy as np

from hedgerow.jit import Words, compiled, fields, inner, record, routine, rows, span, words
from hedgerow.learners.draws import uniform
from hedgerow.learners.interface import Round
from hedgerow.learners.particles.kalman import (
    FIXED,
    INPUT,
    INPUT_WORDS,
    READING,
    READING_WORDS,
    Filters,
    covariance,
    row,
)
from hedgerow.learners.particles.weights import WEIGHT_FIELDS, choose_parents

CONSTANTS = record(
    particles=int,
    stated=int,  # The user gave noise, drift and spread.
    heavy=int,
    move=int,
    **dict.fromkeys(("resample", "coverage", "normal_width", "noise", "drift", "spread"), float),
)
STATE = record(
    widening=float,  # the logarithm of the interval's width over a Gaussian's
    deviation=float,  # of the noise, as the particles see it together
    lowest=float,  # label, less the base
    highest=float,
    zeros_and_ones=int,  # how many labels were one of the two
    since_move=int,
    since_resampling=int,
    **WEIGHT_FIELDS,
)
PARTICLE = record(
    noise=float,  # its variance, which is the unit of the next three
    spread=float,  # the variance of a new coefficient
    level_drift=float,  # the variance of the intercept's step
    slope_drift=float,  # and of each other coefficient's
    forgetting=float,  # how fast the noise estimate follows recent errors
    age=float,  # the labels behind that estimate
    outliers=float,  # their share
    doubt=float,  # the length of the present run of outliers, as minus the log of its chance
)
STATE_WORDS, PARTICLE_WORDS = words(STATE), words(PARTICLE)

DRIFTS, SPREADS, FORGETTINGS = (1e-8, 1e1), (1e-2, 1e4), (5e-4, 0.5)  # The ranges that guesses are drawn from.
OUTLIER_SCALE = 4.0  # Outliers follow a Cauchy law this many standard deviations wide.
BREAK = 12.0  # With this much doubt, it is the model that has changed.
LEAP = 0.1  # The share of moves that draw a fresh guess, not a nearby one.
OUTLIER_DRAW, BREAK_DRAW, LEVEL_DRAW, SLOPE_DRAW, FORGETTING_DRAW, RESAMPLING_DRAW = range(1, 7)


class Swarm(NamedTuple):
    """Named views of a round's state and scratch."""

    given: Any  # a CONSTANTS record
    state: Any  # a STATE record
    scores: Words
    weights: Words
    particles: Any  # PARTICLE records


@compiled(inline="always")  # numba cannot return a record in a tuple.
def open_swarm(r: Round) -> tuple[Swarm, Filters]:
    given = fields(r.constants, CONSTANTS)
    n = given.particles
    inputs, fixed_at = (len(r.work) - 2 * n) // (READING_WORDS + n), STATE_WORDS + (2 + PARTICLE_WORDS) * n
    swarm = Swarm(
        given,
        fields(r.state, STATE),
        span(r.state, STATE_WORDS, n),
        span(r.state, STATE_WORDS + n, n),
        rows(span(r.state, STATE_WORDS + 2 * n, n * PARTICLE_WORDS), PARTICLE),
    )
    filters = Filters(
        span(r.state, fixed_at, len(r.state) - fixed_at),
        r.experts,
        span(r.work, 0, n),
        span(r.work, n, n),
        span(r.work, 2 * n, inputs * n),
        rows(span(r.work, (2 + inputs) * n, inputs * READING_WORDS), READING),
    )
    return swarm, filters


@inner
def _draw(seed: int, i: int, purpose: int) -> float:
    return uniform(seed, 8 * i + purpose)


@routine
def scatter(swarm: Swarm, seed: int) -> None:
    """Draw the first guesses."""
    given = swarm.given
    for i in range(len(swarm.particles)):
        particle = swarm.particles[i]
        if given.stated:
            particle.noise, particle.spread = given.noise**2, (given.spread / given.noise) ** 2
            particle.level_drift = particle.slope_drift = (given.drift / given.noise) ** 2
        else:
            particle.spread = _between(SPREADS, (i + 0.5) / len(swarm.particles))
            particle.level_drift = _between(DRIFTS, _draw(seed, i, LEVEL_DRAW))
            particle.slope_drift = _between(DRIFTS, _draw(seed, i, SLOPE_DRAW))
            particle.forgetting = _between(FORGETTINGS, _draw(seed, i, FORGETTING_DRAW))
        particle.outliers = 0.02


@routine
def admit(swarm: Swarm, filters: Filters, has_base: bool, rounds: int) -> bool:
    """Give new inputs their prior, and say whether there were any.

    Without a base the level could be anything, and so could the effect of a feature that comes late.
    """
    n, any_new, late = len(swarm.particles), False, rounds > 0 and not (has_base or swarm.given.stated)
    for k in range(len(filters.readings)):
        own = row(filters, k)
        if fields(own, INPUT).rounds == 0:
            any_new, diagonal = True, covariance(own, n, k)
            fields(own, INPUT).rounds = rounds * late
            for i in range(n):
                spread = swarm.particles[i].spread
                diagonal[i] += spread if has_base else 1e4 * (1 + spread) if k == 0 else max(spread, 1e3 * late)
    return any_new


@routine
def judge(swarm: Swarm, filters: Filters, target: float, rounds: int, binary: bool, seed: int, weight: float) -> None:
    """Charge each particle its log loss, let it draw whether the label is an outlier, and update its noise.

    The filters' means become their errors, and their variances the precisions with which they are to take the label.
    The round's relative ``weight`` scales the loss and the label's precision, but makes no label an outlier.
    """
    given, errors, variances = swarm.given, filters.means, filters.variances
    least_noise = (1e-13 * target) ** 2 + 1e-110
    outlier_rate, best = 1 / min(rounds + 20, 500), -math.inf
    for i in range(len(errors)):
        particle, errors[i], precision = swarm.particles[i], target - errors[i], 1 / variances[i]
        squared, surprise, outlier = errors[i] ** 2 * precision, 0.0, False
        if given.stated or particle.age >= 2:
            noise = particle.noise * (1 if given.stated else 1 + 4 / particle.age)  # It is unsure at first.
            surprise, variance = squared / noise, noise * variances[i]
            if binary:  # A Bernoulli's largest variance, 1/4, is safe for any chance.
                swarm.scores[i] -= weight * 2 * errors[i] ** 2
            elif given.heavy:
                usual = (1 - particle.outliers) * math.exp(-min(surprise, 1e3) / 2) * (2 * math.pi) ** -0.5
                wild = particle.outliers * (OUTLIER_SCALE / math.pi) / (OUTLIER_SCALE**2 + surprise)
                swarm.scores[i] += weight * math.log((usual + wild) / math.sqrt(variance) + 1e-300)
                chance = wild / (usual + wild)
                outlier = _draw(seed, i, OUTLIER_DRAW) < chance
                particle.doubt = particle.doubt - math.log(particle.outliers) if outlier else 0.0
                share = particle.outliers + (chance - particle.outliers) * outlier_rate
                particle.outliers = min(max(share, 1e-4), 0.25)
            else:
                swarm.scores[i] -= weight * (surprise + math.log(2 * math.pi * variance)) / 2
        best = max(best, swarm.scores[i])
        if weight != 1:
            precision = 1 / (variances[i] - 1 + 1 / weight)
        variances[i] = precision / (OUTLIER_SCALE**2 + surprise) if outlier else precision
        if given.stated or rounds == 0:  # The first label only sets the level.
            continue
        particle.age += 1
        recent = min(squared, 4 * particle.noise) if outlier else squared
        rate = max(1 / particle.age, 0.0 if binary else particle.forgetting)
        particle.noise = max(particle.noise + (recent - particle.noise) * rate, least_noise)
        if particle.doubt > BREAK:
            _start_over(particle, filters, i, max(surprise, 1.0), _draw(seed, i, BREAK_DRAW))
    for i in range(len(errors)):
        swarm.scores[i] -= best


@routine
def _start_over(particle: Any, filters: Filters, i: int, surprise: float, draw: float) -> None:
    """Draw how much of a run of errors comes from new coefficients, and how much from new noise."""
    jump = min(surprise, 1e8) ** draw
    particle.noise, particle.age, particle.doubt = particle.noise * surprise / jump, 2.0, 0.0
    for k in range(len(filters.readings)):
        covariance(row(filters, k), len(filters.means), k)[i] += jump


@routine
def question_rare_features(swarm: Swarm, filters: Filters) -> None:
    """If the label is an outlier each time that a feature appears, that feature's coefficient has changed."""
    n, doubted, rate = len(swarm.particles), 0.0, 0.0
    for i in range(n):
        doubted += swarm.weights[i] * (swarm.particles[i].doubt > 0)
        rate += swarm.weights[i] * swarm.particles[i].outliers
    for k in range(FIXED, len(filters.readings)):
        own = row(filters, k)
        known, tilt = fields(own, INPUT), fields(own, INPUT).centre / filters.readings[k].unit
        if filters.readings[k].value and not known.last:
            known.doubt = known.doubt - math.log(rate) if doubted > 0.5 else 0.0
            for i in range(n if known.doubt > BREAK else 0):
                known.doubt, jump = 0.0, min(filters.means[i] ** 2 / swarm.particles[i].noise, 1e8)
                covariance(own, n, k)[i] += jump
                covariance(own, n, 0)[i] += jump * tilt  # What is known of the rounds without it stays known.
                covariance(row(filters, 0), n, 0)[i] += jump * tilt**2


@routine
def resample(swarm: Swarm, filters: Filters, seed: int) -> None:
    n, parents = len(swarm.scores), rows(filters.means, np.int64)
    choose_parents(swarm.weights, _draw(seed, 0, RESAMPLING_DRAW), parents)
    for i in range(n):
        swarm.particles[i], swarm.scores[i], swarm.weights[i] = swarm.particles[parents[i]], 0.0, 1 / n
    for k in range(len(filters.readings)):
        own = row(filters, k)
        for start in range(INPUT_WORDS, len(own), n):
            values = span(own, start, n)
            for i in range(n):
                values[i] = values[np.uint64(parents[i])]
    swarm.state.since_resampling = 0


@routine
def move(swarm: Swarm, slopes: int, seed: int) -> None:
    """Vary the guesses. That costs a little accuracy, so it grows rarer for as long as the weights stay even."""
    state = swarm.state
    state.since_move += 1
    state.since_resampling += 1
    if state.since_move >= min(max(state.since_resampling, 4), 96):
        state.since_move = 0
        for i in range(len(swarm.particles)):
            particle = swarm.particles[i]
            errors = particle.noise * _inflation(particle, slopes)
            particle.level_drift = _moved(particle.level_drift, DRIFTS, _draw(seed, i, LEVEL_DRAW))
            particle.slope_drift = _moved(particle.slope_drift, DRIFTS, _draw(seed, i, SLOPE_DRAW))
            particle.forgetting = _moved(particle.forgetting, FORGETTINGS, _draw(seed, i, FORGETTING_DRAW))
            particle.noise = errors / _inflation(particle, slopes)  # What is no longer drift must be noise.


@routine
def _inflation(particle: Any, slopes: int) -> float:
    """About how far a settled Kalman filter's error variance exceeds the noise's, as a factor."""
    step = particle.level_drift + slopes * particle.slope_drift
    return 1 + step / 2 + math.sqrt(step * step / 4 + step)


@routine
def drift(swarm: Swarm, filters: Filters) -> None:
    """Let one round pass. Inputs that always move together gain variance without end, so that is capped."""
    n, cap = len(swarm.particles), math.inf if swarm.given.stated else 1e8
    for k in range(len(filters.readings)):
        diagonal = covariance(row(filters, k), n, k)
        for i in range(n):
            step = swarm.particles[i].slope_drift if k else swarm.particles[i].level_drift
            diagonal[i] += step if diagonal[i] < cap else 0.0


@routine
def _between(limits: tuple[float, float], place: float) -> float:
    return limits[0] * (limits[1] / limits[0]) ** place


@routine
def _moved(guess: float, limits: tuple[float, float], draw: float) -> float:
    if draw < LEAP:
        return _between(limits, draw / LEAP)
    place = (draw - LEAP) / (1 - LEAP)
    return min(max(guess * (0.5 + place) / (1.5 - place), limits[0]), limits[1])
