import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import multigammaln
from sklearn.metrics import adjusted_rand_score

from hedgerow import InputError, Predictor
from hedgerow.learners.particles.cluster import groupings
from hedgerow.learners.particles.gaussians import STRENGTH


def assign(sorter, points, first_id=0):
    questions = ({f"x{j}": value for j, value in enumerate(point)} for point in points.tolist())
    return np.array([sorter.predict(id, features=features) for id, features in enumerate(questions, first_id)])


def blobs(centres, count=1200, seed=0):
    random = np.random.default_rng(seed)
    truth = random.integers(len(centres), size=count)
    return np.array(centres, float)[truth] + random.normal(size=(count, len(centres[0]))), truth


def partitions(items):
    if not items:
        yield []
        return
    for rest in partitions(items[1:]):
        yield [[items[0]], *rest]
        for place, group in enumerate(rest):
            yield [*rest[:place], [items[0], *group], *rest[place + 1 :]]


def log_evidence(points, scale, anchor):
    """The closed form of a normal-inverse-Wishart model's marginal likelihood."""
    (n, d), mean = points.shape, points.mean(axis=0)
    prior, freedom = STRENGTH * scale**2 * np.eye(d), d + 1 + STRENGTH
    scatter = prior + (points - mean).T @ (points - mean) + anchor * n / (anchor + n) * np.outer(mean, mean)
    return (
        multigammaln((freedom + n) / 2, d)
        - multigammaln(freedom / 2, d)
        + (freedom * np.linalg.slogdet(prior)[1] - (freedom + n) * np.linalg.slogdet(scatter)[1]) / 2
        + d / 2 * (math.log(anchor / (anchor + n)) - n * math.log(math.pi))
    )


@pytest.mark.parametrize("resample", [0, 1])
@pytest.mark.parametrize("width", [1, 2, 3])
def test_it_matches_the_posterior_over_all_203_groupings_of_six_points(width, resample):
    points, anchor = np.random.default_rng(width).normal(0, 1.5, (6, width)), (1 / 2) ** 2

    def signature(means):
        return tuple(sorted(np.round(means, 7)))

    exact = {}
    for groups in partitions(list(range(6))):
        weight = sum(math.log(0.7) + math.lgamma(len(g)) + log_evidence(points[g], 1, anchor) for g in groups)
        key = signature([points[g, 0].sum() / (anchor + len(g)) for g in groups])
        exact[key] = math.exp(weight + math.lgamma(0.7) - math.lgamma(6.7))
    evidence = sum(exact.values())

    prior = {"scale": 1, "spread": 2, "concentration": 0.7}
    sorter = Predictor("particle-cluster", particles=30_000, clusters=6, resample=resample, **prior)
    assign(sorter, points)
    sampled = Counter()
    for weight, clusters, means in zip(*groupings(sorter._model.plan.setup, sorter._model.memory()), strict=True):
        sampled[signature(means[clusters["count"] > 0, 0])] += weight

    assert len(exact) == 203
    assert sampled.keys() <= exact.keys()
    assert sum(abs(sampled[key] - exact[key] / evidence) for key in exact) / 2 < 0.04
    assert sorter.record()["loss"] == pytest.approx(-math.log(evidence), abs=0.02)


LAYOUTS = {
    "one": [[0, 0]],
    "three": [[0, 0], [8, 0], [3, 9]],
    "eight in a line": [[10 * i] for i in range(8)],
    "a grid of sixteen": [[10 * (i % 4), 10 * (i // 4)] for i in range(16)],
    "five in thirty dimensions": np.random.default_rng(0).normal(0, 3, (5, 30)),
    "far apart and near": [[0, 0], [10, 0], [1e6, 0]],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_it_finds_separated_clusters_and_their_number_and_keeps_their_ids(layout):
    (points, truth), sorter = blobs(LAYOUTS[layout]), Predictor("particle-cluster")
    found = assign(sorter, points)[300:]
    usual = [Counter(found[truth[300:] == k]).most_common(1)[0][0] for k in range(len(LAYOUTS[layout]))]
    assert len(set(usual)) == len(usual)
    assert np.mean(found == np.array(usual)[truth[300:]]) > 0.99
    large = {
        cluster["id"]: cluster["centre"]["x0"] for cluster in sorter.record()["clusters"] if cluster["share"] > 0.02
    }
    assert large == pytest.approx({id: centre[0] for id, centre in zip(usual, LAYOUTS[layout], strict=True)}, abs=0.7)


def with_glitches(points):
    points[[3, 700], 0] = 1e9
    return points


CHANGES = {
    "other units": lambda points: points * [1e-6, 5000] + [0, 1e9],
    "correlated": lambda points: points @ [[1, 0.9], [1, 1.1]],
    "rounded": np.round,
    "idle features": lambda points: np.c_[points, np.ones((1200, 3)), np.random.default_rng(1).normal(size=(1200, 6))],
    "glitches": with_glitches,
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_form_of_the_features_does_not_matter(change):
    points, truth = blobs([[0, 0], [10, 0], [3, 11]])
    assert adjusted_rand_score(truth[200:], assign(Predictor("particle-cluster"), CHANGES[change](points))[200:]) > 0.98


def test_clusters_that_come_one_after_another_are_each_noticed_at_once():
    points, truth = blobs([[0, 0], [12, 0], [0, 12], [12, 12]])
    order = np.argsort(truth, kind="stable")
    assert adjusted_rand_score(truth[order], assign(Predictor("particle-cluster"), points[order])) > 0.95


@pytest.mark.parametrize("prior", [{}, {"scale": 1, "spread": 1000}])
def test_state_is_bounded_on_a_stream_of_ever_new_clusters(prior):
    sorter, random, sizes = Predictor("particle-cluster", clusters=8, **prior), np.random.default_rng(0), set()
    for batch in range(100):
        found = assign(sorter, random.normal(0, 1000, 2) + random.normal(size=(100, 2)), 100 * batch)
        sizes.add(sorter._model.state.nbytes)
        assert Counter(found).most_common(1)[0][1] > 80
    record = sorter.record()
    assert (len(sizes), record["pending"], record["rounds"]) == (1, 0, 10_000)
    assert len(record["clusters"]) <= 8


def test_a_restart_changes_nothing():
    points, _ = blobs([[0, 0], [4, 0]], 400)
    steady, restarted, found = Predictor("particle-cluster"), Predictor("particle-cluster"), []
    for start in range(0, 400, 25):
        found += assign(restarted, points[start : start + 25], start).tolist()
        restarted = Predictor.load(restarted.save())
    assert assign(steady, points).tolist() == found
    assert steady.save() == restarted.save()


@settings(max_examples=150)
@given(
    arrays(float, (30, 3), elements=st.sampled_from([0, 1, -1, 1e-300, 1e-49, 70_000, 1e25, -1e50, 1e50])),
    st.sampled_from(
        [{}, {"clusters": 2}, {"move": False}, {"scale": 1e-50, "spread": 1e50}, {"scale": 1e50, "spread": 1e-50}]
    ),
)
def test_extreme_values_leave_every_answer_sound(points, options):
    sorter = Predictor("particle-cluster", **options)
    for id, point in enumerate(points.tolist()):
        answer = sorter.answer(id, features=dict(zip("abc", point, strict=True)))
        assert answer["prediction"] == int(answer["prediction"]) >= 0
        assert 0 < answer["confidence"] <= 1
    assert math.isfinite(sorter.record()["loss"])


def test_half_a_prior_is_refused():
    with pytest.raises(InputError, match="both scale and spread"):
        Predictor("particle-cluster", scale=1)
