"""What each arm, and the learner, would have lost on the log of another policy.

A label with an ``action`` and its ``propensity`` counts for a policy with the weight w: that policy's chance of the
action, over the propensity. The estimate is the weighted mean, and its effective sample size is (sum w)^2 / sum w^2.
The interval is the normal one, after Agresti and Coull: two made-up labels at each end of the range seen keep it honest
when samples are few or skewed.

The weights average 1 if the logging policy could have taken whatever the policy takes. If they clearly fall short,
their mean is its *support*: the share of its choices of which the log can tell. The rest may have lost anything.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from hedgerow.events.batches import Result
from hedgerow.events.columns import Events
from hedgerow.events.inputs import Kind, Label
from hedgerow.model.packing import code_of

Z, MADE_UP = 1.96, 2
CLEARLY = 3.5  # standard errors
FEW = 30  # effective samples, below which a note says so
Key = tuple[str, str]  # a tenant and an id


@dataclass
class _Sums:
    rounds: int = 0
    weights: float = 0.0
    weighted: float = 0.0
    squared: tuple[float, float, float] = (0.0, 0.0, 0.0)  # w^2 times 1, the loss, and its square

    def add(self, weight: float, loss: float, times: int = 1) -> None:
        square, (zeroth, first, second) = times * weight * weight, self.squared
        self.rounds, self.weights = self.rounds + 1, self.weights + times * weight
        self.weighted += times * weight * loss
        self.squared = zeroth + square, first + square * loss, second + square * loss * loss

    def mean_weight(self, rows: float, row_squares: float) -> float:
        """Over rows with this sum of weights and of their squares. It is 1 unless it clearly differs from that."""
        mean = self.weights / rows
        variance = max(self.squared[0] - mean * mean * row_squares, 0.0) / rows**2
        # Weights are skewed, so one or two more of the usual ones must not be able to make up the gap.
        return mean if abs(mean - 1) > CLEARLY * (math.sqrt(variance) + self.squared[0] / self.weights / rows) else 1.0

    def interval(self, lowest: float, highest: float) -> tuple[float, float, float]:
        """The estimate, and the ends of its interval."""
        value, padded = self.weighted / self.weights, _Sums(**vars(self))
        for end in (lowest, highest):
            padded.add(self.squared[0] / self.weights, end, MADE_UP)
        mean, (zeroth, first, second) = padded.weighted / padded.weights, padded.squared
        reach = Z * math.sqrt(max(second - 2 * mean * first + mean * mean * zeroth, 0.0)) / padded.weights
        return value, min(mean - reach, value), max(mean + reach, value)


class Values:
    """One tenant's estimates.

    >>> values = Values()
    >>> for now in range(1000):
    ...     values.add({"a": 0.5, "b": 0.5}, *(("a", 0.9, 1.0) if now % 10 else ("b", 0.1, 0.0)), weight=1)
    >>> found = values.estimates()["learner"]
    >>> round(found["value"], 2), round(found["effective_samples"])
    (0.5, 360)
    """

    def __init__(self) -> None:
        self.rewards = True  # whether all labels gave rewards, so that the estimates should too
        self._arms, self._learner = defaultdict[int, _Sums](_Sums), _Sums()
        self._offered = defaultdict[str, list[float]](lambda: [0.0, 0.0, 0.0])  # sums of weight, its square, chance
        self._rows = [0.0, 0.0]  # the first two of those, over all rows
        self._names: dict[int, str] = {}
        self._origin: float | None = None  # Losses are summed from the first, so that an offset costs no digits.
        self._lowest = self._highest = 0.0

    def add(
        self,
        chances: Mapping[str, float],
        action: str,
        propensity: float,
        loss: float,
        weight: float,
        is_reward: bool = False,
    ) -> None:
        """``chances`` are the learner's, from before it saw this label."""
        self._origin = loss if self._origin is None else self._origin
        loss, code, own = loss - self._origin, code_of(action), 0.0
        self._lowest, self._highest = min(self._lowest, loss), max(self._highest, loss)
        for name, chance in chances.items():
            sums = self._offered[name]
            sums[0], sums[1], sums[2] = sums[0] + weight, sums[1] + weight * weight, sums[2] + weight * chance
            own += chance * (code_of(name) == code)
        self._rows = [self._rows[0] + weight, self._rows[1] + weight * weight]
        self._arms[code].add(weight / propensity, loss)
        self._learner.add(weight * own / propensity, loss)
        self._names.setdefault(code, action)
        self.rewards &= is_reward

    def estimates(self) -> dict[str, Any]:
        untried = sum(sums[2] for name, sums in self._offered.items() if code_of(name) not in self._arms)
        names = self._names | {code_of(name): name for name in self._offered}
        return {
            "measure": "reward" if self.rewards else "loss",
            "learner": self._estimate(self._learner, self._rows, untried / (self._rows[0] or 1.0)),
            "arms": {
                name: self._estimate(self._arms.get(code, _Sums()), self._offered.get(name, self._rows), 0.0)
                for code, name in sorted(names.items(), key=lambda pair: pair[1])
            },
        }

    def _estimate(self, sums: _Sums, rows: list[float], untried: float) -> dict[str, Any]:
        """``untried`` is the share of the policy's choices that go to arms which the log never took."""
        if not sums.squared[0]:
            return dict.fromkeys(["value", "low", "high"]) | {
                "effective_samples": 0.0,
                "support": 0.0,
                "rounds": sums.rounds,
            }
        mean_weight = sums.mean_weight(rows[0], rows[1])
        support = mean_weight if mean_weight > 1 else min(mean_weight, 1 - untried)
        unknown, (value, low, high) = max(1 - support, 0.0), sums.interval(self._lowest, self._highest)
        low, high = low - unknown * max(low - self._lowest, 0.0), high + unknown * max(self._highest - high, 0.0)
        value, *ends = ((-1 if self.rewards else 1) * (it + (self._origin or 0.0)) + 0.0 for it in (value, low, high))
        return {
            "value": value,
            "low": min(ends),
            "high": max(ends),
            "effective_samples": sums.weights**2 / sums.squared[0],
            "support": support,
            "rounds": sums.rounds,
        }


class _Answer(msgspec.Struct):
    tenant: str
    id: str
    probabilities: dict[str, float] | None = None


class _Refused(msgspec.Struct):
    offset: int


class Evaluation:
    """Joins one learner's choices with the logged labels. ``holds`` says whether a tenant's labels can be revised."""

    def __init__(self, holds: Callable[[str], bool]) -> None:
        self.values: dict[str, Values] = defaultdict(Values)
        self.unlogged = Counter[str]()  # by tenant: labels with a chosen loss and no propensity
        self._holds, self._holding = holds, dict[str, bool]()
        self._chances: dict[Key, dict[str, float]] = {}
        self._weights: dict[Key, float] = {}
        self._labels: dict[Key, Label] = {}

    def see(self, events: Events, result: Result) -> None:
        refused = {msgspec.json.decode(record, type=_Refused).offset for _, record in result.rejected}
        answers = (msgspec.json.decode(record, type=_Answer) for _, record in result.predictions)
        chances = {(it.tenant, it.id): it.probabilities for it in answers if it.probabilities}
        self._chances |= chances
        for position, weight in enumerate(events.optional["weight"].tolist() if "weight" in events.optional else ()):
            if weight != 1 and events.kinds[position] == Kind.QUESTION:
                self._weights.setdefault((events.groups[events.group[position]][0] or "", events.ids[position]), weight)
        told = []
        for position, label in events.objects.items():
            if events.kinds[position] != Kind.LABEL or isinstance(label, Exception):
                continue
            key = label.tenant, str(label.id)
            if label.propensity is None:
                self.unlogged[label.tenant] += label.loss is not None or label.reward is not None
                if key not in self._labels:
                    self._chances.pop(key, None), self._weights.pop(key, None)
            elif events.inputs.origin(position)[2] not in refused:
                first = self._labels.setdefault(key, label)
                if self._is_held(label.tenant) and (label.revision or 0) > (first.revision or 0):
                    self._labels[key] = label
                told.append(key)
        self._join(key for key in (*told, *chances) if key in self._labels and not self._is_held(key[0]))

    def finish(self) -> None:
        self._join(list(self._labels))

    def notes(self) -> list[str]:
        notes = []
        if count := self.unlogged.total():
            notes.append(
                f"{count:,} label(s) give a chosen loss or reward with no `propensity`, so the arms' and "
                "the learner's values cannot be estimated from them. They count as results of the replay's own "
                "choices, so its figures mean nothing unless the same learner, seed and tenant wrote the file"
            )
        found = {tenant: values.estimates() for tenant, values in self.values.items()}
        if few := [tenant for tenant in sorted(found) if found[tenant]["learner"]["effective_samples"] < FEW]:
            notes.append(f"the log says little about the learner's choices in {len(few)} tenant(s), such as {few[0]!r}")
        arms = [(arm["support"], name, tenant) for tenant in found for name, arm in found[tenant]["arms"].items()]
        if partial := [arm for arm in arms if 0 < arm[0] < 1]:
            support, name, tenant = min(partial)
            notes.append(
                f"the logging policy could take {name!r} in only about {support:.0%} of the rows of {tenant!r}, going "
                "by the propensities. Its estimate is for those rows, and its interval allows for anything in the rest"
            )
        if arms and max(arms)[0] > 1:
            support, name, tenant = max(arms)
            notes.append(
                f"{name!r} was taken {support:.2g} times as often in {tenant!r} as its propensities allow, so they "
                "are not the chances that the actions had, or rows are missing. The estimates cannot be trusted"
            )
        return notes

    def _is_held(self, tenant: str) -> bool:
        if tenant not in self._holding:
            self._holding[tenant] = self._holds(tenant)
        return self._holding[tenant]

    def _join(self, keys: Iterable[Key]) -> None:
        for key in keys:
            if key in self._chances:
                chances, label, weight = self._chances.pop(key), self._labels.pop(key), self._weights.pop(key, 1.0)
                loss = -(label.reward or 0.0) if label.loss is None else label.loss
                if weight and label.action and label.propensity:
                    self.values[key[0]].add(chances, label.action, label.propensity, loss, weight, label.loss is None)
