"""Fair comparisons: two losses are compared only on the same rounds, and only on enough of them."""

import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from hedgerow.display.measures import Measure, measure_of, total_weight
from hedgerow.display.numbers import number, percent

ENOUGH_ROUNDS = 30
ENOUGH_SHARE = 0.1  # of the busiest expert's rounds, for an expert to be called the best
LEVEL = 0.0005  # Losses that differ by less than this share are called the same.
MANY_TIMES = 10  # A loss that is so many times another is called that, and not 900% more.
WORRYING = 0.1  # A loss that is larger by this share gets a warning's colour.


class Comparison(NamedTuple):
    """Our total loss and a rival's, on the rounds where both answered.

    >>> from hedgerow.display.measures import measure_for
    >>> Comparison(measure_for("number", "square"), "gbm", 100, 100, 44, 50).text
    '12% less square loss'
    >>> Comparison(measure_for("choice", "cost"), "cheap", 100, 100, -44, -50).text
    '0.06 higher mean cost'
    >>> Comparison(measure_for("number", "log"), "gbm", 100, 100, 52, 0.5).sentence("gbm")
    '104 times the log loss of gbm.'
    """

    measure: Measure
    rival: str
    rounds: int
    weight: float  # of those rounds
    own: float
    other: float
    interval: tuple[float, float] | None = None  # a 95% interval for ``excess``

    @property
    def share(self) -> float | None:
        """How much larger our loss is, as a share of the rival's. None where a ratio would mean nothing."""
        return self.own / self.other - 1 if self.measure.relative and self.other > 0 and self.own >= 0 else None

    @property
    def excess(self) -> float:
        """``share``, or else how much larger our mean loss is. It orders comparisons."""
        return (self.own - self.other) / (self.weight or 1) if self.share is None else self.share

    @property
    def is_level(self) -> bool:
        return math.isclose(self.own, self.other) if self.share is None else abs(self.share) < LEVEL

    @property
    def is_many_times(self) -> bool:
        return self.share is not None and self.own >= MANY_TIMES * self.other

    @property
    def text(self) -> str:
        """It reads on with ``link`` and the rival's name."""
        measure = self.measure
        if self.is_level:
            return f"as many {measure.noun}" if measure.better == "fewer" else f"the same {measure.noun}"
        if self.is_many_times:
            return f"{number(self.own / self.other)} times the {measure.noun}"
        direction = measure.better if self.own < self.other else measure.worse
        is_total = measure.relative and self.share is None and measure.better != "fewer"
        return f"{self.amount(abs(self.excess))} {direction} {measure.noun}{' in total' * is_total}"

    def amount(self, excess: float) -> str:
        """A value such as ``excess``. Against a rival with no loss at all, it is shown as a total."""
        if self.share is not None:
            return percent(excess)
        return number(excess * self.weight if self.measure.relative else excess, 2)

    @property
    def outcome(self) -> str | None:
        """``better`` or ``worse`` if the interval leaves no doubt, and else ``tie``. None if there is no interval."""
        if self.interval is None:
            return None
        low, high = self.interval
        return "tie" if self.is_level or low <= 0 <= high else "better" if high < 0 else "worse"

    def sentence(self, rival: str) -> str:
        """What follows "It has".

        >>> from hedgerow.display.measures import measure_for
        >>> Comparison(measure_for("number", "log"), "a", 99, 99, 49, 50, (-0.05, 0.01)).sentence("a")
        '2% less log loss than a, which may be chance (95% interval: 5% less to 1% more).'
        """
        said = f"{self.text} {self.link} {rival}"
        if self.interval is None or self.is_level:
            return f"{said}."
        return f"{said}{', which may be chance' * (self.outcome == 'tie')} (95% interval: {self.range})."

    @property
    def range(self) -> str:
        low, high = self.interval or (self.excess, self.excess)
        better, worse = self.measure.better, self.measure.worse
        if self.is_many_times:
            return f"{number(1 + low)} to {number(1 + high)} times"
        if low == 0:
            return f"up to {self.amount(high)} {worse}"
        if low <= 0 <= high:
            return f"{self.amount(-low)} {better} to {self.amount(high)} {worse}"
        near, far = sorted((abs(low), abs(high)))
        return f"{self.amount(near)} to {self.amount(far)} {better if high < 0 else worse}"

    @property
    def link(self) -> str:
        return "as" if self.is_level else "of" if self.is_many_times else "than"

    @property
    def tone(self) -> str:
        """A class of the style sheet: good, warn, or none."""
        if self.outcome:
            return {"better": "good", "worse": "warn"}.get(self.outcome, "")
        if self.is_level:
            return ""
        return "good" if self.own < self.other else "warn" if (self.share or 0) >= WORRYING else ""


def is_enough(rounds: float, most: float) -> bool:
    """Whether an expert has answered enough to be called the best, when the busiest has answered ``most`` rounds."""
    return rounds >= max(ENOUGH_ROUNDS, ENOUGH_SHARE * most)


def against_experts(record: Mapping[str, Any]) -> dict[str, Comparison]:
    """A regret record against each expert that has been scored, however seldom."""
    if record.get("regret") is None or not record["rounds"]:
        return {}
    measure, rounds, weight = measure_of(record), record["rounds"], total_weight(record)
    counts, regrets, found = record.get("expert_rounds", {}), record.get("expert_regrets", {}), {}
    drawn = record.get("loss_name") == "zero-one" and weight == rounds and "mistakes" in record
    for name, loss in record["expert_losses"].items():
        if (shared := counts.get(name, rounds)) == rounds:  # Mistakes count as they were made, not as expected.
            found[name] = Comparison(measure, name, rounds, weight, record["mistakes" if drawn else "loss"], loss)
        elif shared and name in regrets:
            found[name] = Comparison(measure, name, shared, weight * shared / rounds, loss + regrets[name], loss)
    return found


def against_best(record: Mapping[str, Any]) -> Comparison | None:
    """Against the expert that does best beside us, of those that have a say and enough rounds. None if there is none.

    It is the record's ``best_expert``, unless some experts have missed rounds.
    """
    found = [it for name, it in against_experts(record).items() if name not in record.get("shadow", ())]
    return best_of(sorted(found, key=lambda it: it.rival != record["best_expert"]))


def best_of(comparisons: Collection[Comparison]) -> Comparison | None:
    """The one whose rival does best beside us, of those with enough rounds. Of equal ones, the first."""
    most = max((it.rounds for it in comparisons), default=0)
    return max((it for it in comparisons if is_enough(it.rounds, most)), key=standing, default=None)


def gap(record: Mapping[str, Any]) -> float | None:
    """The ``excess`` of ``against_best``, for sorting. It is quick in the usual case."""
    usual = "expert_rounds" not in record and "mistakes" not in record and record["task"] == "number"
    if usual and record["rounds"] >= ENOUGH_ROUNDS and record["best_loss"]:
        return record["regret"] / record["best_loss"]
    best = against_best(record) if record["rounds"] >= ENOUGH_ROUNDS else None
    return best and best.excess


def standing(comparison: Comparison) -> float:
    """How far the rival is ahead of us. A rival with no loss at all is ahead of every other."""
    perfect = comparison.measure.relative and comparison.other == 0 < comparison.own
    return float("inf") if perfect else comparison.excess


def why_not_compared(record: Mapping[str, Any]) -> str:
    """What to say where ``against_best`` gives None."""
    labels = measure_of(record).unit[1]
    if not record["rounds"]:
        return "labels are held" if record.get("held") else f"no {labels} yet"
    return f"too few {labels} to compare" if against_experts(record) else "no experts to compare with"


def trusted(record: Mapping[str, Any]) -> tuple[str, float] | None:
    """The expert with the most weight now, and that weight. None if it shares first place."""
    top = sorted(record["weights"].items(), key=lambda pair: -pair[1])[:2]
    return top[0] if top and record.get("regret") is not None and (len(top) < 2 or top[0][1] > top[1][1]) else None
