"""The clusters inside the learner ``particle-cluster``: Gaussians whose mean and covariance are integrated out.

Under a normal-inverse-Wishart prior, a cluster is its count, its mean and the Cholesky factor of its scatter, and it
predicts by Student's t (Murphy, "Conjugate Bayesian analysis of the Gaussian distribution", 2007). Features may be
correlated within blocks of BLOCK, so that memory and time grow only linearly with their number.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hedgerow.jit import Words, fields, inner, record, routine, span, words

BLOCK = 8
WINDOW = 256  # The latest points, which are kept.
STRENGTH = 8.0  # The prior's covariance counts as this many points.
FREEDOM = STRENGTH + 2  # The degrees of freedom of an empty cluster's t.
PRIOR: Any = np.int64(-1)  # The slot before the first. It holds only the cells that a new cluster starts with.

COLUMN = record(
    centre=float,  # of the clusters' means
    between=float,  # their variance
    within=float,  # the variance expected inside a cluster; 0 while the feature has never varied, and is left out
    resolution=float,  # the step between the values of a rounded feature
    recent=(float, WINDOW),
)
CELL = record(mean=float, factor=(float, BLOCK))  # One feature of one cluster, with its row of the Cholesky factor.
CLUSTER = record(id=int, count=float, weight=float, log_scale=float)
COLUMN_WORDS, CELL_WORDS, CLUSTER_WORDS = words(COLUMN), words(CELL), words(CLUSTER)


class Mixtures(NamedTuple):
    """Every particle's clusters. A cluster is known by its slot."""

    clusters: Any  # CLUSTER records
    storage: Words  # for each feature, its COLUMN and then a CELL for each slot
    stride: int  # the words of one feature
    width: int
    anchor: float  # The prior's mean counts as this many points.
    residual: Words  # scratch for one block
    centre: Words  # and for one point


@inner
def column(mixtures: Mixtures, j: int) -> Any:
    return fields(span(mixtures.storage, j * mixtures.stride, COLUMN_WORDS), COLUMN)


@inner
def cell(mixtures: Mixtures, slot: int, j: int) -> Any:
    start = j * mixtures.stride + COLUMN_WORDS + (slot - PRIOR) * CELL_WORDS
    return fields(span(mixtures.storage, start, CELL_WORDS), CELL)


@inner
def whiten(mixtures: Mixtures, slot: int, point: Words, start: int) -> int:
    """Put a block of the point into ``residual``, in units of the cluster's scatter. Return how many features count."""
    used = 0
    for a in range(BLOCK):
        mixtures.residual[a] = 0.0
    for a in range(min(BLOCK, mixtures.width - start)):
        if column(mixtures, start + a).within:
            own = cell(mixtures, slot, start + a)
            rest = point[start + a] - own.mean
            for b in range(a):
                rest -= own.factor[b] * mixtures.residual[b]
            mixtures.residual[a] = min(max(rest / own.factor[a], -1e150), 1e150)
            used += 1
    return used


@routine
def log_density(mixtures: Mixtures, slot: int, point: Words) -> float:
    """The logarithm of the cluster's predictive density at the point."""
    cluster = mixtures.clusters[slot]
    total, shrink = cluster.log_scale, 1 - 1 / (mixtures.anchor + cluster.count + 1)
    for start in range(0, mixtures.width, BLOCK):
        used, distance = whiten(mixtures, slot, point, start), 0.0
        for a in range(BLOCK):
            distance += mixtures.residual[a] ** 2
        total -= (FREEDOM + cluster.count + used) / 2 * math.log(1 + shrink * distance)
    return total


@routine
def log_density_alone(mixtures: Mixtures, point: Words) -> float:
    """The same for a cluster that has no points yet."""
    total = 0.0
    for start in range(0, mixtures.width, BLOCK):
        distance, used = 0.0, 0
        for j in range(start, min(start + BLOCK, mixtures.width)):
            feature = column(mixtures, j)
            if feature.within:
                scatter = STRENGTH * (feature.within + feature.between)
                distance += (point[j] - feature.centre) ** 2 / scatter
                total -= math.log(math.pi * scatter) / 2
                used += 1
        total += _log_gamma_ratio(FREEDOM, used) - (FREEDOM + used) / 2 * math.log(1 + distance)
    return total


@routine
def _log_gamma_ratio(freedom: float, dimensions: int) -> float:
    """ln of Γ((freedom + dimensions) / 2) / Γ(freedom / 2)."""
    product = 1.0
    for step in range(dimensions % 2, dimensions, 2):
        product *= (freedom + step) / 2
    return math.log(product) + (math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2) if dimensions % 2 else 0.0)


@routine
def found(mixtures: Mixtures, slot: int, id: int) -> None:
    """Make the slot an empty cluster."""
    _copy_cells(mixtures, PRIOR, slot)
    cluster = mixtures.clusters[slot]
    cluster.id, cluster.count, cluster.weight = id, 0.0, 0.0


@routine
def clear(mixtures: Mixtures, slot: int, j: int, scatter: float) -> None:
    """Put one feature of a cluster at its centre, with this scatter and no correlations."""
    own = cell(mixtures, slot, j)
    own.mean = column(mixtures, j).centre
    for b in range(BLOCK):
        own.factor[b] = math.sqrt(scatter) if b == j % BLOCK else 0.0


@routine
def widen(mixtures: Mixtures, slot: int, point: Words, centre: Words, weight: float) -> None:
    """Add weight × (point − centre)(point − centre)ᵀ to a cluster's scatter, by Givens rotations of its factor."""
    residual, root = mixtures.residual, math.sqrt(weight)
    for start in range(0, mixtures.width, BLOCK):
        size = min(BLOCK, mixtures.width - start)
        for a in range(size):
            residual[a] = root * (point[start + a] - centre[start + a]) if column(mixtures, start + a).within else 0.0
        for a in range(size):
            if residual[a]:
                pivot = cell(mixtures, slot, start + a)
                length = math.sqrt(pivot.factor[a] ** 2 + residual[a] ** 2)
                cosine, sine = pivot.factor[a] / length, residual[a] / length
                pivot.factor[a] = length
                for b in range(a + 1, size):
                    below = cell(mixtures, slot, start + b)
                    entry = below.factor[a]
                    below.factor[a] = cosine * entry + sine * residual[b]
                    residual[b] = cosine * residual[b] - sine * entry


@routine
def absorb(mixtures: Mixtures, slot: int, point: Words, weight: float) -> None:
    """Add a point to a cluster. Its weight adds to the cluster's share; its shape counts every point once."""
    cluster = mixtures.clusters[slot]
    share = 1 / (mixtures.anchor + cluster.count + 1)
    for j in range(mixtures.width):
        own = cell(mixtures, slot, j)
        mixtures.centre[j] = own.mean
        own.mean = point[j] if share == 1 else own.mean + share * (point[j] - own.mean)
    widen(mixtures, slot, point, mixtures.centre, 1 - share)
    cluster.count += 1
    cluster.weight += weight
    rescale(mixtures, slot)


@routine
def rescale(mixtures: Mixtures, slot: int) -> None:
    """Work out the part of the log density that does not depend on the point."""
    cluster = mixtures.clusters[slot]
    root = math.sqrt((1 - 1 / (mixtures.anchor + cluster.count + 1)) / math.pi)
    cluster.log_scale = 0.0
    for start in range(0, mixtures.width, BLOCK):
        used = 0
        for j in range(start, min(start + BLOCK, mixtures.width)):
            if column(mixtures, j).within:
                cluster.log_scale += math.log(root / cell(mixtures, slot, j).factor[j - start])
                used += 1
        cluster.log_scale += _log_gamma_ratio(FREEDOM + cluster.count, used)


@routine
def copy_cluster(mixtures: Mixtures, source: int, target: int) -> None:
    mixtures.clusters[target] = mixtures.clusters[source]
    if mixtures.clusters[source].count:
        _copy_cells(mixtures, source, target)


@inner
def _copy_cells(mixtures: Mixtures, source: int, target: int) -> None:
    for j in range(mixtures.width):
        original, copy = cell(mixtures, source, j), cell(mixtures, target, j)
        copy.mean = original.mean
        for b in range(BLOCK):
            copy.factor[b] = original.factor[b]


@routine
def start_using(mixtures: Mixtures, j: int, within: float) -> None:
    """Bring in a feature that until now has stayed at its centre. Call ``rescale`` on the clusters afterwards."""
    column(mixtures, j).within = within
    for slot in range(PRIOR, len(mixtures.clusters)):
        if slot == PRIOR or mixtures.clusters[slot].count:
            clear(mixtures, slot, j, STRENGTH * within)
