"""Learners by name. Each is imported, and compiled, only when a tenant uses it."""

from functools import cache
from importlib.metadata import entry_points
from pkgutil import resolve_name

from hedgerow.errors import InputError
from hedgerow.learners.interface import Learner

_BUILT_IN = {
    "auto": "auto.learner:AUTO",
    "hedge": "experts.hedge:HEDGE",
    "adahedge": "experts.adahedge:ADAHEDGE",
    "fixed-share": "experts.fixed_share:FIXED_SHARE",
    "ml-poly": "experts.ml_poly:ML_POLY",
    "boa": "experts.boa:BOA",
    "squint": "experts.squint:SQUINT",
    "consistent": "binary.version_space:CONSISTENT",
    "halving": "binary.version_space:HALVING",
    "soa": "binary.soa:SOA",
    "weighted-majority": "binary.weighted_majority:WEIGHTED_MAJORITY",
    "randomized-weighted-majority": "binary.randomized_majority:RANDOMIZED_WEIGHTED_MAJORITY",
    "consistent-wm": "binary.version_space:CONSISTENT_WM",
    "halving-wm": "binary.version_space:HALVING_WM",
    "soa-wm": "binary.soa:SOA_WM",
    "agnostic-soa": "binary.agnostic_soa:AGNOSTIC_SOA",
    "perceptron": "binary.perceptron:PERCEPTRON",
    "winnow": "binary.winnow:WINNOW",
    "exp3": "bandits.exp3:BANDIT",
    "exp4": "bandits.exp3:BANDIT",
    "particle": "particles.filter:PARTICLE_FILTER",
    "particle-cluster": "particles.cluster:PARTICLE_CLUSTER",
}
_registered: dict[str, Learner] = {}


def register(name: str, learner: Learner) -> None:
    """Add a learner to this process. To add it to every command, name it in a ``hedgerow.learners`` entry point."""
    if name in names():
        raise InputError(f"there is already a learner named {name!r}")
    _registered[name] = learner


def names() -> list[str]:
    return [*_BUILT_IN, *_plugins(), *_registered]


def find(name: str) -> Learner:
    if name in _BUILT_IN:
        return resolve_name(f"hedgerow.learners.{_BUILT_IN[name]}")
    if name in _registered:
        return _registered[name]
    if name in _plugins():
        return resolve_name(_plugins()[name])
    raise InputError(f"learner: there is none named {name!r}; choose from {', '.join(names())}")


@cache
def _plugins() -> dict[str, str]:
    return {entry.name: entry.value for entry in entry_points(group="hedgerow.learners")}
