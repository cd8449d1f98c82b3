"""Experts from labelled history: boosted trees, as a hypothesis class with a prior that a tenant can load."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from hedgerow.boosting.rounds import Step, boosting_steps
from hedgerow.boosting.trees import LEAF, Binned, into_bins
from hedgerow.errors import InputError
from hedgerow.events.base import LARGEST, NAME_LENGTH, Settings, explained
from hedgerow.jit import Words

Tree = int | dict[str, Any]  # A leaf's answer, or a split as events.hypotheses defines it.
Flags = NDArray[np.bool_]
LEAST_HELD_OUT = 10
BETA = 0.995  # A larger step follows a change sooner, but loses accuracy where labels are noisy.
RESERVE = 0.1  # The weight that the trees' opposites start with, in all.


class BoostOptions(Settings):
    """The keyword arguments of ``boost``, and the options of the command."""

    rounds: int | None = Field(
        None, ge=1, le=2048, description="The most trees to grow. By default one for every 8 rows, from 50 to 200."
    )
    depth: int = Field(1, ge=1, le=6, description="The depth of a tree. 1 is a stump.")
    method: Literal["adaboost", "non-adaptive"] = Field("adaboost", description="How a tree's vote is set.")
    gamma: float = Field(0.1, gt=0, lt=0.5, description="For non-adaptive: the edge over chance assumed of a tree.")
    cap: float | None = Field(None, gt=1, description="No example may weigh more than this many times the mean.")
    validation: float = Field(0.2, ge=0, le=0.9, description="The share of rows held out to choose when to stop.")
    seed: int = Field(0, ge=0, description="Chooses the held-out rows.")


@dataclass(frozen=True)
class Boosted:
    """A weighted vote of trees."""

    features: list[str]
    trees: dict[str, Tree]
    votes: dict[str, float]
    """Each tree's share. A tree that was grown twice is listed once."""
    weak_errors: list[float]
    """The weighted error of each round's tree."""
    training_error: float
    bound: float
    """What the theorem allows for ``training_error``."""
    validation_error: float | None
    """On the held-out rows, of the vote that was trained without them."""

    def predict(self, features: ArrayLike) -> NDArray[np.int64]:
        """0 or 1 for each row. NaN is a missing value."""
        columns = dict(zip(self.features, _checked(features, len(self.features)).T, strict=True))
        return _majority(self.trees, self.votes, columns).astype(np.int64)

    def settings(self) -> dict[str, Any]:
        """Tenant settings that start by predicting as this vote does, and shift its weights at each mistake.

        Each tree comes with its opposite, and both get a little extra weight. That cancels in the vote, but lets the
        tenant turn a tree round if its sense changes.
        """
        extra = RESERVE / len(self.trees)
        opposites = {f"not {name}": _opposite(tree) for name, tree in self.trees.items()}
        return {
            "task": "number",
            "learner": "weighted-majority",
            "loss": "zero-one",
            "beta": BETA,
            "conservative": True,
            "hypotheses": {"kind": "trees", "trees": self.trees | opposites},
            "prior": {name: vote + extra for name, vote in self.votes.items()} | dict.fromkeys(opposites, extra),
        }


def boost(
    features: ArrayLike,
    labels: ArrayLike,
    *,
    names: Sequence[str] | None = None,
    on_progress: Callable[[float], None] = lambda _: None,
    **options: Any,
) -> Boosted:
    """Boost trees on a row of features for each label, 0 or 1. See ``BoostOptions`` for the options.

    Held-out rows choose the number of rounds, and the final vote is trained on all rows. Features are named "0", "1"
    and so on, unless they are a data frame's. ``on_progress`` gets shares of the work as they are done.

    >>> model = boost([[1], [2], [3], [4], [5], [6]], [0, 0, 1, 1, 0, 0], names=["size"], rounds=3)
    >>> list(model.votes), model.predict([[1.2], [3.7], [8]]).tolist()
    (['1: size > 2.5', '2: size <= 4.5', '3: always 0'], [0, 1, 0])
    """
    with explained():
        chosen = BoostOptions(**options)
    table = _checked(features, None if names is None else len(names))
    names = [str(name) for name in (getattr(features, "columns", range(table.shape[1])) if names is None else names)]
    if len(set(names)) < len(names) or not all(0 < len(name) <= NAME_LENGTH for name in names):
        raise InputError(f"each feature needs a name of its own, of 1 to {NAME_LENGTH} characters")
    truth = _checked_labels(labels, len(table))
    held, most = _held_out(truth, chosen), chosen.rounds or min(max(len(truth) // 8, 50), 200)

    def grow(table: Words, truth: Flags) -> Iterator[tuple[Tree, Step]]:
        binned, sparse = into_bins(table, truth), (table == 0).any(axis=0) & ~np.isnan(table).any(axis=0)
        gamma = chosen.gamma if chosen.method == "non-adaptive" else None
        for step in islice(boosting_steps(binned, chosen.depth, gamma, chosen.cap), most):
            on_progress(1 / most / (1 + held.any()))
            yield _as_tree(step.tree, 1, binned, names, sparse), step

    rounds, validation_error = most, None
    if held.any():
        columns = dict(zip(names, np.asfortranarray(table[held]).T, strict=True))
        rounds, validation_error = _when_to_stop(grow(table[~held], truth[~held]), columns, truth[held], rounds)
    grown = list(islice(grow(table, truth), rounds))
    trees, votes = _distinct(grown)
    predicted = _majority(trees, votes, dict(zip(names, table.T, strict=True)))
    errors, bound = [step.error for _, step in grown], grown[-1][1].bound
    return Boosted(names, trees, votes, errors, float(np.mean(predicted != truth)), bound, validation_error)


def _checked(features: ArrayLike, width: int | None) -> Words:
    try:
        table = np.asfortranarray(features, np.float64)
    except (TypeError, ValueError):
        raise InputError("the features must be numbers, in rows of equal length") from None
    if table.ndim != 2 or table.size == 0 or width not in (None, table.shape[1]):
        raise InputError(f"the features must be a table with at least one row and {width or 'one or more'} columns")
    if len(large := np.argwhere(np.abs(table) > LARGEST)):
        raise InputError(f"row {large[0][0] + 1}, feature {large[0][1] + 1}: must be within ±{LARGEST:g}, or missing")
    return table


def _checked_labels(labels: ArrayLike, count: int) -> Flags:
    given = np.asarray(labels)
    if given.shape != (count,):
        raise InputError(f"there must be one label for each of the {count} rows")
    ones = given == 1
    if not (ones | (given == 0)).all():
        raise InputError("each label must be 0 or 1; to pick out one class, pass labels == that class")
    if ones.all() or not ones.any():
        raise InputError("all the labels are the same, so there is nothing to learn")
    return ones


def _held_out(truth: Flags, options: BoostOptions) -> Flags:
    """The same share of each class, at random; or nothing, if that is too few rows to judge by."""
    held, random = np.zeros(len(truth), np.bool_), np.random.default_rng(options.seed)
    for members in (np.flatnonzero(truth), np.flatnonzero(~truth)):
        held[random.permutation(members)[: int(options.validation * len(members))]] = True
    return held & (held.sum() >= LEAST_HELD_OUT)


def _when_to_stop(
    grown: Iterator[tuple[Tree, Step]], columns: dict[str, Words], truth: Flags, most: int
) -> tuple[int, float]:
    """How many rounds to keep, and their held-out error.

    The round with the least error is taken only if the last is clearly worse. Otherwise the choice would mostly
    follow noise, and cut short a vote that is still improving.
    """
    lead, errors = np.zeros(len(truth)), []
    for tree, step in grown:
        lead += np.where(_answers(tree, columns), step.vote, -step.vote)
        errors.append(float(np.mean((lead >= 0) != truth)))
    least = min(errors)
    allowed = least + math.sqrt(least * (1 - least) / len(truth)) + 1.5 / len(truth)
    return (most, errors[-1]) if errors[-1] <= allowed else (errors.index(least) + 1, least)


def _as_tree(nodes: np.ndarray, node: int, binned: Binned, names: Sequence[str], sparse: Flags) -> Tree:
    """A tree over bins as a tree over named values. A ``sparse`` feature had zeros and no gaps: absent, it is 0."""
    feature, last_low_bin, missing_high, answer = nodes[node].item()
    if feature == LEAF:
        return answer
    low, high = (_as_tree(nodes, child, binned, names, sparse) for child in (2 * node, 2 * node + 1))
    if low == high:
        return low
    threshold = LARGEST  # All that is present goes low.
    if last_low_bin + 1 < binned.bins[feature]:
        below, above = float(binned.highest[feature, last_low_bin]), float(binned.lowest[feature, last_low_bin + 1])
        threshold = (below + above) / 2 if (below + above) / 2 < above else below
    split = {"feature": names[feature], "threshold": threshold, "low": low, "high": high}
    return split if sparse[feature] else split | {"missing": "high" if missing_high else "low"}


def _opposite(tree: Tree) -> Tree:
    return 1 - tree if isinstance(tree, int) else tree | {side: _opposite(tree[side]) for side in ("low", "high")}


def _answers(tree: Tree, columns: dict[str, Words]) -> Flags:
    if isinstance(tree, int):
        return np.full(len(next(iter(columns.values()))), bool(tree))
    values, threshold = columns[tree["feature"]], tree["threshold"]
    missing_high = tree["missing"] == "high" if "missing" in tree else threshold < 0
    high = ~(values <= threshold) if missing_high else values > threshold
    return high & _answers(tree["high"], columns) | ~high & _answers(tree["low"], columns)


def _majority(trees: dict[str, Tree], votes: dict[str, float], columns: dict[str, Words]) -> Flags:
    lead = sum(np.where(_answers(tree, columns), votes[name], -votes[name]) for name, tree in trees.items())
    return np.asarray(lead) >= 0


def _distinct(grown: list[tuple[Tree, Step]]) -> tuple[dict[str, Tree], dict[str, float]]:
    """Each different tree by name, and its share of the votes."""
    named: dict[str, str] = {}
    trees: dict[str, Tree] = {}
    votes: dict[str, float] = {}
    total = sum(step.vote for _, step in grown)
    for tree, step in grown:
        name = named.setdefault(json.dumps(tree), f"{len(named) + 1}: {_summary(tree)}")
        trees[name], votes[name] = tree, votes.get(name, 0.0) + step.vote / total
    votes[next(iter(votes))] += 1e-12  # The first tree breaks ties, so that rounding does not.
    return trees, votes


def _summary(tree: Tree) -> str:
    """When a stump answers 1, or what a deeper tree asks first."""
    if isinstance(tree, int):
        return f"always {tree}"
    feature = tree["feature"][:200]
    if not (isinstance(tree["low"], int) and isinstance(tree["high"], int)):
        return f"tree on {feature}"
    if tree["threshold"] == LARGEST:
        return f"{feature} is {'missing' if tree['high'] else 'present'}"
    return f"{feature} {'>' if tree['high'] else '<='} {tree['threshold']:.6g}"
