"""The move of ``particle-cluster``: learn the scale of the data, and undo early merges and splits.

A particle filter never revisits an assignment, and its first ones are made before the scale is known. So from time to
time the latest points are grouped again. Ward's method proposes groupings, the mixture's own likelihood picks one, and
the particles go on from it. Clusters keep their ids as far as they overlap.
"""

import math
from typing import Any, NamedTuple

from hedgerow.jit import Words, inner, record, routine, rows, span, words
from hedgerow.learners.draws import uniform
from hedgerow.learners.particles.gaussians import (
    BLOCK,
    PRIOR,
    STRENGTH,
    WINDOW,
    Mixtures,
    absorb,
    clear,
    column,
    copy_cluster,
    found,
    log_density,
    log_density_alone,
    rescale,
    start_using,
    whiten,
    widen,
)

MEMBER = record(
    held=int,  # the point's cluster now, counted from the particle's first slot
    group=int,  # in the grouping on trial, the first point of its group
    best=int,  # and in the best grouping so far
    # The rest describe the group that this point is the first of.
    size=float,
    nearest=int,
    cost=float,  # of a merge with the nearest
    slot=int,
)
MEMBER_WORDS = words(MEMBER)
WORK, WORK_PER_FEATURE = WINDOW * MEMBER_WORDS, 3 * WINDOW
# These two keep the time of one move short however many features there are.
MOST_VALUES = 100_000  # Points times features. With more, fewer points are grouped.
MOST_TRIED = 600_000  # Those values times the elbows that are tried in one pass.
MARGIN = 3.0  # The log likelihood by which another grouping must beat the present one.
ELBOW = 1.25  # A grouping is tried if the next merge costs this many times the last.
FADED = 0.05  # A cluster with no recent point has its weight halved, and is dropped below this.


class Window(NamedTuple):
    """The latest points, and room to group them."""

    members: Any  # MEMBER records
    points: Words
    centroids: Words
    positions: Words  # the centroids, in the coordinates in which Ward's method measures distance
    slots: int  # of one particle
    concentration: float


@inner
def _line(mixtures: Mixtures, matrix: Words, i: int) -> Words:
    return span(matrix, i * mixtures.width, mixtures.width)


@routine
def dithered(mixtures: Mixtures, time: int, seed: int, point: Words) -> None:
    """A recent point, with each rounded value spread over its step. Otherwise each value would be a cluster."""
    for j in range(mixtures.width):
        feature = column(mixtures, j)
        point[j] = feature.recent[time % WINDOW] + feature.resolution * (uniform(seed, time * 65537 + j) - 0.5)


@routine
def regroup(
    mixtures: Mixtures,
    leader: int,
    slots: int,
    concentration: float,
    seen: int,
    seed: int,
    move: bool,
    ids: int,
    work: Words,
) -> int:
    """Group the latest points into the mixtures' last ``slots``, which are spare, and return the next unused id.

    ``leader`` is the first slot of the heaviest particle.
    """
    d = mixtures.width
    count = min(seen, WINDOW, max(MOST_VALUES // max(d, 1), 8))
    window = Window(
        rows(span(work, 0, count * MEMBER_WORDS), MEMBER),
        span(work, WORK, count * d),
        span(work, WORK + WINDOW * d, count * d),
        span(work, WORK + 2 * WINDOW * d, count * d),
        slots,
        concentration,
    )
    members = window.members
    _measure(mixtures, seen, count)
    for i in range(count):
        dithered(mixtures, seen - count + i, seed, _line(mixtures, window.points, i))
    _hold(mixtures, window, leader)
    score = _try(mixtures, window) + MARGIN
    for i in range(count):
        members[i].best = members[i].group
    for attempt in range(3 if move else 0):  # From the present clusters, then twice from single points.
        for i in range(count if attempt else 0):
            members[i].group = i
        score = _agglomerate(mixtures, window, attempt != 1, score)
        for i in range(count):
            members[i].group = members[i].best
        _try(mixtures, window)
    return _hand_over(mixtures, window, leader, ids)


@routine
def _measure(mixtures: Mixtures, seen: int, count: int) -> None:
    """Each feature's centre, variance and resolution over the latest ``count`` points."""
    first = (seen - count) % WINDOW if count < WINDOW else 0
    for j in range(mixtures.width):
        feature = column(mixtures, j)
        values, centre, variance, step, distinct = feature.recent, 0.0, 0.0, math.inf, 0
        for i in range(count):
            centre += (values[(first + i) % WINDOW] - centre) / (i + 1)
        for i in range(count):
            variance += (values[(first + i) % WINDOW] - centre) ** 2 / count
            fresh = True
            for other in range(i):
                gap = abs(values[(first + i) % WINDOW] - values[(first + other) % WINDOW])
                step, fresh = min(step, gap if gap else math.inf), fresh and gap > 0
            distinct += fresh
        if variance > (1e-14 * centre) ** 2 + 1e-120:
            feature.resolution = step if 5 <= distinct < count else 0.0
            if not feature.within:
                start_using(mixtures, j, variance)
            feature.centre, feature.between = centre, variance
        elif not feature.within:
            feature.centre = centre


@routine
def _hold(mixtures: Mixtures, window: Window, leader: int) -> None:
    """Group the points by the leading particle's clusters."""
    members = window.members
    for i in range(len(members)):
        members[i].held, members[i].cost = 0, -math.inf
    for place in range(window.slots):
        if mixtures.clusters[leader + place].count:
            rescale(mixtures, leader + place)
            prior = math.log(mixtures.clusters[leader + place].weight)
            for i in range(len(members)):
                fit = prior + log_density(mixtures, leader + place, _line(mixtures, window.points, i))
                if fit > members[i].cost:
                    members[i].held, members[i].cost = place, fit
    for i in range(len(members)):
        first = 0
        while members[first].held != members[i].held:
            first += 1
        members[i].group = first


@routine
def _find_centroids(mixtures: Mixtures, window: Window) -> int:
    """Work out each group's size and centroid, and return the number of groups."""
    members, groups = window.members, 0
    for i in range(len(members)):
        members[i].size = 0.0
        groups += members[i].group == i
    for i in range(len(members)):
        first = members[members[i].group]
        centroid, point = _line(mixtures, window.centroids, members[i].group), _line(mixtures, window.points, i)
        first.size += 1
        for j in range(mixtures.width):
            centroid[j] = point[j] if first.size == 1 else centroid[j] + (point[j] - centroid[j]) / first.size
    return groups


@routine
def _fit_prior(mixtures: Mixtures, window: Window) -> None:
    """Expect of a cluster the covariance pooled over the groups, with its correlations shrunk while points are few."""
    members = window.members
    freedom, shrinkage = len(members) - _find_centroids(mixtures, window), 200 / len(members)
    for j in range(mixtures.width):
        feature, squares = column(mixtures, j), 0.0
        for i in range(len(members)):
            squares += (
                window.points[i * mixtures.width + j] - window.centroids[members[i].group * mixtures.width + j]
            ) ** 2
        if feature.within:
            within = squares / freedom if squares else feature.between / len(members) ** 2
            feature.within = max(within, 1e-24 * feature.between)
        clear(mixtures, PRIOR, j, STRENGTH * feature.within * shrinkage / (freedom + shrinkage))
    for i in range(len(members)):
        point, centroid = _line(mixtures, window.points, i), _line(mixtures, window.centroids, members[i].group)
        widen(mixtures, PRIOR, point, centroid, STRENGTH / (freedom + shrinkage))


@routine
def _try(mixtures: Mixtures, window: Window) -> float:
    """Build the grouping on trial in the spare slots, with the prior that suits it, and return its log likelihood."""
    members = window.members
    _fit_prior(mixtures, window)
    slot, total = len(mixtures.clusters) - window.slots, 0.0
    for spare in range(slot, len(mixtures.clusters)):
        mixtures.clusters[spare].count = 0.0
    for i in range(len(members)):
        first, point = members[members[i].group], _line(mixtures, window.points, i)
        if members[i].group == i:
            first.slot, slot = slot, slot + 1
            found(mixtures, first.slot, -1)
            total += math.log(window.concentration) + log_density_alone(mixtures, point)
        else:
            total += math.log(mixtures.clusters[first.slot].count) + log_density(mixtures, first.slot, point)
        absorb(mixtures, first.slot, point, 1.0)
    return total


@routine
def _agglomerate(mixtures: Mixtures, window: Window, by_prior: bool, score: float) -> float:
    """Merge groups, cheapest first, down to one. Note any grouping on the way that beats ``score``.

    Distances are measured by the prior's covariance, or else by each feature's overall variance.
    """
    members, groups, last_cost = window.members, _find_centroids(mixtures, window), math.inf
    for i in range(len(members)):
        centroid, position = _line(mixtures, window.centroids, i), _line(mixtures, window.positions, i)
        for j in range(mixtures.width if members[i].size else 0):
            if j % BLOCK == 0:
                whiten(mixtures, PRIOR, centroid, j)
            overall = (centroid[j] - column(mixtures, j).centre) / math.sqrt(column(mixtures, j).between or math.inf)
            position[j] = mixtures.residual[j % BLOCK] if by_prior else overall
        _find_nearest(mixtures, window, i)
    elbows = MOST_TRIED // max(len(members) * mixtures.width, 1)
    while True:
        first, cost = 0, math.inf
        for i in range(len(members)):
            if members[i].size and members[i].cost < cost:
                first, cost = i, members[i].cost
        is_elbow = elbows > 0 and cost > ELBOW * last_cost
        if groups <= min(window.slots, 1 + len(members) // 3) and (groups <= 3 or is_elbow):
            trial, elbows = _try(mixtures, window), elbows - 1
            for i in range(len(members) if trial > score else 0):
                members[i].best, score = members[i].group, trial
        if cost == math.inf:
            return score
        kept, gone = members[first].nearest, first
        position, other = _line(mixtures, window.positions, kept), _line(mixtures, window.positions, gone)
        members[kept].size += members[gone].size
        for j in range(mixtures.width):
            position[j] += (other[j] - position[j]) * members[gone].size / members[kept].size
        members[gone].size, groups, last_cost = 0.0, groups - 1, cost
        for i in range(len(members)):
            if members[i].group == gone:
                members[i].group = kept
            if members[i].size and (i == kept or members[i].nearest == kept or members[i].nearest == gone):
                _find_nearest(mixtures, window, i)


@routine
def _find_nearest(mixtures: Mixtures, window: Window, i: int) -> None:
    """The earlier group whose merge with group i adds least to the squared distances from the centroids."""
    members, here = window.members, _line(mixtures, window.positions, i)
    own, least, nearest = members[i], math.inf, i
    for other in range(i if own.size else 0):
        if members[other].size:
            distance, there = 0.0, _line(mixtures, window.positions, other)
            for j in range(mixtures.width):
                distance += (here[j] - there[j]) ** 2
            cost = distance * own.size * members[other].size / (own.size + members[other].size)
            if cost < least:
                least, nearest = cost, other
    own.cost, own.nearest = least, nearest


@routine
def _hand_over(mixtures: Mixtures, window: Window, leader: int, ids: int) -> int:
    """Name the new clusters after the old, largest overlap first, and keep old ones that had no recent point."""
    members, spare = window.members, len(mixtures.clusters) - window.slots
    for i in range(len(members)):
        members[i].cost = 0.0
        for other in range(len(members)):
            members[i].cost += members[other].held == members[i].held and members[other].group == members[i].group
    for overlap in range(len(members), 0, -1):
        for member in members:
            if member.cost == overlap:
                old, new = mixtures.clusters[leader + member.held], mixtures.clusters[members[member.group].slot]
                if new.id < 0 and old.count:
                    new.id, old.count = old.id, 0.0
    for member in members:
        mixtures.clusters[leader + member.held].count = 0.0
    source = leader
    for slot in range(spare, len(mixtures.clusters)):
        new = mixtures.clusters[slot]
        if new.count and new.id < 0:
            new.id, ids = ids, ids + 1
        while not new.count and source < leader + window.slots:
            if mixtures.clusters[source].count and mixtures.clusters[source].weight / 2 > FADED:
                copy_cluster(mixtures, source, slot)
                new.weight /= 2
            source += 1
    return ids
