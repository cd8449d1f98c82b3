"""Online clustering by a particle filter for a Dirichlet-process mixture (MacEachern, Clyde and Liu 1999).

A particle is one grouping of the points so far. A new point may join a cluster, with odds of the cluster's size times
its predictive density, or found a new one, with odds of ``concentration`` times the prior's density. The sum of those
odds is the particle's likelihood, by which Hedge reweights it. Then the particle draws one of the choices.

It needs no labels. The prediction is the id of the point's cluster, and the loss is the point's log loss.

>>> from hedgerow import Predictor
>>> sorter = Predictor("particle-cluster")
>>> sizes = [(300 if n % 2 else 9000) + n * 37 % 41 for n in range(60)]
>>> found = [sorter.predict(n, features={"bytes": size}) for n, size in enumerate(sizes)]
>>> len(set(found[20::2])), len(set(found[21::2])), found[-1] == found[-2]
(1, 1, False)
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from hedgerow.events.base import LARGEST
from hedgerow.jit import Words, fields, inner, record, routine, rows, span, words
from hedgerow.learners.draws import choose, uniform
from hedgerow.learners.interface import Learner, Memory, Round, Setup, Shape, extend, pack
from hedgerow.learners.particles.gaussians import (
    BLOCK,
    CELL,
    CELL_WORDS,
    CLUSTER,
    CLUSTER_WORDS,
    COLUMN,
    COLUMN_WORDS,
    WINDOW,
    Mixtures,
    absorb,
    column,
    copy_cluster,
    found,
    log_density,
    log_density_alone,
    rescale,
    start_using,
)
from hedgerow.learners.particles.regroup import WORK, WORK_PER_FEATURE, dithered, regroup
from hedgerow.learners.particles.weights import (
    WEIGHT_FIELDS,
    SwarmParameters,
    choose_parents,
    effective_share,
    is_weighing,
    relative_weight,
    weigh,
)


class Parameters(SwarmParameters):
    particles: int = Field(8, ge=1, le=100_000, description="More are slower, and surer where clusters overlap.")
    clusters: int = Field(32, ge=2, le=WINDOW, description="The most to keep. A further one replaces the lightest.")
    concentration: float = Field(0.1, ge=1e-9, le=1e9, description="The prior weight of a new cluster, in points.")
    scale: float | None = Field(None, ge=1e-50, le=LARGEST, description="A cluster's standard deviation, if known.")
    spread: float | None = Field(None, ge=1e-50, le=LARGEST, description="That of the clusters' centres around 0.")

    @model_validator(mode="after")
    def _whole_prior(self) -> Self:
        if (self.scale is None) != (self.spread is None):
            raise ValueError("give both scale and spread, or neither to have them learned")
        return self


CONSTANTS = record(
    particles=int, clusters=int, move=int, resample=float, concentration=float, scale=float, spread=float
)
STATE = record(
    next_id=int,
    next_regroup=int,
    cluster=int,  # of the latest answer
    confidence=float,  # in that answer
    **WEIGHT_FIELDS,
)
STATE_WORDS = words(STATE)
REGROUP_EVERY = 2 * WINDOW


class Swarm(NamedTuple):
    """Named views of a round's state and scratch. Particle i has the slots from i * slots; the last lot is spare."""

    scores: Words
    weights: Words
    mixtures: Mixtures
    slots: int
    chances: Words  # for each particle: of joining each slot, then of founding a cluster
    parents: Any
    point: Words
    spare: Words


@inner
def swarm_of(r: Round) -> Swarm:
    given = fields(r.constants, CONSTANTS)
    n, slots = given.particles, given.clusters
    clusters = rows(span(r.state, STATE_WORDS + 2 * n, (n + 1) * slots * CLUSTER_WORDS), CLUSTER)
    stride = COLUMN_WORDS + (1 + len(clusters)) * CELL_WORDS
    width = len(r.experts) // stride
    anchor = 0.0 if math.isnan(given.scale) else (given.scale / given.spread) ** 2
    point_at = BLOCK + n * (slots + 2)
    return Swarm(
        span(r.state, STATE_WORDS, n),
        span(r.state, STATE_WORDS + n, n),
        Mixtures(
            clusters, r.experts, stride, width, anchor, span(r.work, 0, BLOCK), span(r.work, point_at + width, width)
        ),
        slots,
        span(r.work, BLOCK, n * (slots + 1)),
        rows(span(r.work, point_at - n, n), np.int64),
        span(r.work, point_at, width),
        span(r.work, point_at + 2 * width, WORK + WORK_PER_FEATURE * width),
    )


@routine
def observe(r: Round) -> float:
    given, state, swarm = fields(r.constants, CONSTANTS), fields(r.state, STATE), swarm_of(r)
    mixtures, n, slots = swarm.mixtures, given.particles, swarm.slots
    if math.isnan(given.scale) and r.rounds >= max(state.next_regroup, 2):
        _move(r)
    _take_point(r)
    alone = math.log(given.concentration) + log_density_alone(mixtures, swarm.point)
    before = _log_total(swarm.scores, swarm.weights)
    for i in range(n):
        chances, mass = span(swarm.chances, i * (slots + 1), slots + 1), given.concentration
        for place in range(slots):
            cluster, chances[place] = mixtures.clusters[i * slots + place], math.nan
            if cluster.count:
                chances[place] = math.log(cluster.weight) + log_density(mixtures, i * slots + place, swarm.point)
                mass += cluster.weight
        chances[slots] = alone
        swarm.scores[i] += _log_total(chances, chances) - math.log(mass)
    after = _log_total(swarm.scores, swarm.weights)
    for i in range(n):
        swarm.scores[i] -= after
    _vote(r)
    if r.weight == 0:
        return before - after
    weight = relative_weight(state, r.weight)
    resampling = effective_share(swarm.weights) < given.resample
    if resampling:  # Before the draws, so that copies of one particle can part ways at once.
        choose_parents(swarm.weights, uniform(r.seed, n + 1), swarm.parents)
        for i in range(n):
            _copy_particle(swarm, swarm.parents[i], i)
    any_founded = False
    for i in range(n):
        parent = swarm.parents[i] if resampling else i
        place = choose(span(swarm.chances, parent * (slots + 1), slots + 1), uniform(r.seed, 1 + i))
        if place == slots:
            place, any_founded = _lightest(swarm, i), True
            found(mixtures, i * slots + place, state.next_id)
        absorb(mixtures, i * slots + place, swarm.point, weight)
    state.next_id += any_founded
    return before - after


@routine
def _log_total(scores: Words, shares: Words) -> float:
    """The logarithm of the sum of exp(score), leaving out NaN. Each score's part of it goes into ``shares``."""
    best, top = 0, -math.inf
    for i in range(len(scores)):
        if scores[i] > top:
            best, top = i, scores[i]
    weigh(scores, shares)
    return top - math.log(shares[best])


@routine
def _take_point(r: Round) -> None:
    """Note the question's features. An absent one is 0."""
    given, swarm = fields(r.constants, CONSTANTS), swarm_of(r)
    mixtures, widened = swarm.mixtures, False
    for j in range(mixtures.width):
        feature = column(mixtures, j)
        feature.recent[r.rounds % WINDOW] = 0.0
        if not (feature.within or math.isnan(given.scale)):
            feature.between, widened = given.spread**2, True
            start_using(mixtures, j, given.scale**2)
    for slot in range(len(mixtures.clusters) if widened else 0):
        if mixtures.clusters[slot].count:
            rescale(mixtures, slot)
    for feature in r.features:
        column(mixtures, feature.column).recent[r.rounds % WINDOW] = feature.value
    dithered(mixtures, r.rounds, r.tenant_seed, swarm.point)


@routine
def _vote(r: Round) -> None:
    """Answer with the id that has the most chance over all particles, of those that the heaviest could give."""
    state, swarm = fields(r.state, STATE), swarm_of(r)
    clusters, slots, leader = swarm.mixtures.clusters, swarm.slots, _leader(swarm)
    state.confidence = 0.0
    for candidate in range(slots + 1):
        if swarm.chances[leader * (slots + 1) + candidate] < 1e-3:
            continue
        id, support = state.next_id if candidate == slots else clusters[leader * slots + candidate].id, 0.0
        for i in range(len(swarm.weights)):
            chances = span(swarm.chances, i * (slots + 1), slots + 1)
            for place in range(slots + 1):
                if chances[place] and id == (state.next_id if place == slots else clusters[i * slots + place].id):
                    support += swarm.weights[i] * chances[place]
        if support > state.confidence:
            state.cluster, state.confidence = id, min(support, 1.0)


@routine
def _move(r: Round) -> None:
    given, state, swarm = fields(r.constants, CONSTANTS), fields(r.state, STATE), swarm_of(r)
    leader, move = _leader(swarm) * swarm.slots, given.move == 1
    state.next_id = regroup(
        swarm.mixtures,
        leader,
        swarm.slots,
        given.concentration,
        r.rounds,
        r.tenant_seed,
        move,
        state.next_id,
        swarm.spare,
    )
    for i in range(given.particles):
        _copy_particle(swarm, given.particles, i)
    state.next_regroup = r.rounds + min(1 + r.rounds // 3, REGROUP_EVERY)


@routine
def _copy_particle(swarm: Swarm, source: int, target: int) -> None:
    """Copy the clusters, and give the target an even share of the weight."""
    swarm.scores[target], swarm.weights[target] = 0.0, 1 / len(swarm.weights)
    for place in range(swarm.slots if source != target else 0):
        copy_cluster(swarm.mixtures, source * swarm.slots + place, target * swarm.slots + place)


@routine
def _leader(swarm: Swarm) -> int:
    leader = 0
    for i in range(len(swarm.weights)):
        if swarm.weights[i] > swarm.weights[leader]:
            leader = i
    return leader


@routine
def _lightest(swarm: Swarm, i: int) -> int:
    """A place for a new cluster of particle i: a free one, or that of the cluster with the least weight."""
    lightest, least = 0, math.inf
    for place in range(swarm.slots):
        cluster = swarm.mixtures.clusters[i * swarm.slots + place]
        if (weight := cluster.weight if cluster.count else 0.0) < least:
            lightest, least = place, weight
    return lightest


@routine
def predict(r: Round) -> float:
    state = fields(r.state, STATE)
    r.extras[0] = state.confidence
    return float(state.cluster)


@routine
def learn(r: Round, label: float, prediction: float) -> None:
    """Never called: there are no labels."""


def _shape(setup: Setup) -> Shape:
    n, slots = setup.parameters.particles, setup.parameters.clusters
    return Shape(
        state=extend(
            STATE, scores=(float, (n,)), weights=(float, (n,)), clusters=(float, ((n + 1) * slots * CLUSTER_WORDS,))
        ),
        expert=extend(COLUMN, cells=(float, ((1 + (n + 1) * slots) * CELL_WORDS,))),
        work=BLOCK + n * (slots + 2) + WORK,
        work_per_expert=2 + WORK_PER_FEATURE,
    )


def groupings(setup: Setup, memory: Memory) -> tuple[Words, Any, Words]:
    """The particles' weights, their CLUSTER records by slot, and their clusters' means by slot and feature."""
    n, slots = setup.parameters.particles, setup.parameters.clusters
    clusters = memory.state[STATE_WORDS + 2 * n :].view(CLUSTER).reshape(n + 1, slots)
    columns = memory.experts.reshape(len(memory.names), _shape(setup).in_words().expert)
    means = columns[:, COLUMN_WORDS + CELL_WORDS :].view(CELL)["mean"].T.reshape(n + 1, slots, len(memory.names))
    return memory.state[STATE_WORDS + n :][:n], clusters[:n], means[:n]


def _describe(setup: Setup, memory: Memory) -> dict[str, Any]:
    weights, clusters, means = groupings(setup, memory)
    clusters, means = clusters[weights.argmax()], means[weights.argmax()]
    sizes = np.where(clusters["count"] > 0, clusters["weight"], 0)
    return {
        "clusters": [
            {
                "id": int(clusters["id"][slot]),
                "share": float(sizes[slot] / sizes.sum()),
                "centre": dict(zip(memory.names, means[slot].tolist(), strict=True)),
            }
            for slot in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        ]
    }


def _check(setup: Setup, memory: Memory) -> bool:
    shape: Any = _shape(setup)
    state, features = memory.state.view(shape.state)[0], memory.experts.view(shape.expert)
    clusters = state["clusters"].view(CLUSTER)
    sizes = clusters["count"], clusters["weight"], features["within"], features["between"], features["resolution"]
    return bool(
        all(np.isfinite(values).all() for values in (*sizes, clusters["log_scale"], memory.experts, state["scores"]))
        and all((values >= 0).all() for values in sizes)
        and (np.abs(features["recent"]) <= LARGEST).all()
        and 0 <= state["next_id"] < 2**53
        and is_weighing(state)
    )


def _retune(old: Setup, new: Setup, memory: Memory) -> bool:
    """The clusters go on, unless the prior that they were fitted under has changed."""
    return all(
        getattr(old.parameters, name) == getattr(new.parameters, name) for name in ("clusters", "scale", "spread")
    )


PARTICLE_CLUSTER = Learner(
    observe=observe,
    predict=predict,
    learn=learn,
    parameters=Parameters,
    constants=lambda setup: pack(CONSTANTS, **dict(setup.parameters)),
    shape=_shape,
    describe=_describe,
    check=_check,
    weighs=True,
    retune=_retune,
    extras=("confidence",),
    losses=("log",),
    tasks=("number",),
    takes=("features",),
    labelled=False,
)
