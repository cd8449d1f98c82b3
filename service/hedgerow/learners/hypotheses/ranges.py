"""Thresholds, intervals and stumps. Each of their hypotheses says 1 when one feature lies in one range."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from hedgerow.errors import InputError
from hedgerow.events.base import NAME_LENGTH
from hedgerow.events.hypotheses import MOST_CELLS, MOST_HYPOTHESES, Cuts, Grid, Intervals, Stumps, Thresholds
from hedgerow.jit import Words, kernel, record, rows
from hedgerow.learners.hypotheses.bitsets import Bits, pack

RANGE = record(feature=int, low=float, high=float)  # low <= x < high


@kernel
def advise(constants: Words, inputs: Words, advice: Words) -> None:
    for i, bounds in enumerate(rows(constants, RANGE)):
        advice[i] = bounds.feature < len(inputs) and bounds.low <= inputs[bounds.feature] < bounds.high


class RangeClass:
    """
    >>> RangeClass(Intervals(kind="intervals", cuts=[0, 0.5, 1])).names
    ['never', '0 <= x < 0.5', '0 <= x < 1', '0.5 <= x < 1']
    >>> RangeClass(Stumps(kind="stumps", cuts={"age": [18]})).names
    ['age >= 18', 'age < 18']
    """

    advise = staticmethod(advise)

    def __init__(self, declared: Thresholds | Intervals | Stumps) -> None:
        self.kind = declared.kind
        if isinstance(declared, Stumps):
            given, self._by_instance = dict(sorted(declared.cuts.items())), False
        else:
            given, self._by_instance = {declared.feature or "x": declared.cuts}, declared.feature is None
        n = sum(cuts.count if isinstance(cuts, Grid) else len(cuts) for cuts in given.values())
        count = {"thresholds": n, "intervals": 1 + math.comb(n, 2), "stumps": 2 * n}[self.kind]
        if count > MOST_HYPOTHESES:
            raise InputError(f"hypotheses: these cuts make {count}, and a class may have {MOST_HYPOTHESES}", "limit")
        self.cuts = {feature: _rising(cuts) for feature, cuts in given.items()}
        members = {
            name: (place, low, high)
            for place, (feature, cuts) in enumerate(self.cuts.items())
            for name, low, high in self._members(feature, cuts)
        }
        if max(map(len, members)) > NAME_LENGTH:
            raise InputError(f"hypotheses: a feature's name and its cuts must fit in {NAME_LENGTH} characters")
        self.names = list(members)
        self.constants = np.array(list(members.values()), RANGE).view(np.float64)

    def _members(self, feature: str, cuts: list[float]) -> Iterator[tuple[str, float, float]]:
        spelt = [(repr(cut).removesuffix(".0"), cut) for cut in cuts]
        if self.kind == "intervals":
            yield "never", 0, 0
            for (a, low), (b, high) in itertools.combinations(spelt, 2):
                yield f"{a} <= {feature} < {b}", low, high
            return
        for text, cut in spelt:
            yield f"{feature} >= {text}", cut, math.inf
            if self.kind == "stumps":
                yield f"{feature} < {text}", -math.inf, cut

    def encode(self, instance: str | float | None, features: Mapping[str, float] | None) -> Sequence[float]:
        if self._by_instance:
            try:
                if math.isfinite(point := float("" if instance is None else instance)):
                    return [point]
            except ValueError:
                pass
            raise InputError(f"instance: the tenant's {self.kind} need a number, or a `feature` setting to read")
        if features is None:
            raise InputError(f"features: the tenant's {self.kind} need them")
        return [features.get(feature, 0.0) for feature in self.cuts]

    def behaviours(self, most: int) -> Bits | None:
        """The ways in which instances split the class, or None if there are too many to list."""
        count = math.prod(len(cuts) + 1 for cuts in self.cuts.values())
        if count > min(most, MOST_CELLS // len(self.names)):
            return None
        points = np.array(list(itertools.product(*([-math.inf, *cuts] for cuts in self.cuts.values()))))
        ranges = self.constants.view(RANGE)
        return pack(np.array([(ranges["low"] <= x) & (x < ranges["high"]) for x in points[:, ranges["feature"]]]))


def _rising(cuts: Cuts) -> list[float]:
    """
    >>> _rising(Grid(low=0, high=0.3, count=4))
    [0.0, 0.1, 0.2, 0.3]
    """
    if not isinstance(cuts, Grid):
        return sorted(cuts)
    digits = 14 - math.floor(math.log10(max(-cuts.low, cuts.high)))  # So that 0.1 + 0.2 is the 0.3 that users send.
    spaced = [round(cut, digits) + 0.0 for cut in np.linspace(cuts.low, cuts.high, cuts.count).tolist()]
    if len(set(spaced)) < cuts.count:
        raise InputError("hypotheses: the cuts are too close to tell apart")
    return spaced
