"""From the losses of learners on the same rounds to which of them should be deployed."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from hedgerow.display.comparisons import ENOUGH_ROUNDS, Comparison, best_of, standing
from hedgerow.display.measures import Measure, measure_for
from hedgerow.jit import Words
from hedgerow.replay.verdicts import periods as p
from hedgerow.replay.verdicts.scores import Scoring, Stretch
from hedgerow.reports.intervals import LEAST_PERIODS, excess_interval

ALWAYS = 0.99  # An expert that answered this share of the rounds could be deployed alone.
DATES_FROM = 10**11  # ms from 1970. Smaller times are steps or ticks, and no dates.
DATES = range(-3 * 10**13, 22 * 10**13)  # from about the year 1000 to 9000
LOGGER = "the logging policy"

Decision = Literal["learner", "tie", "plain_mean", "best_expert", "logging_policy", "undecided"]


class Score(NamedTuple):
    rounds: int
    samples: float  # the number of rounds of equal weight that would tell as much
    mean_loss: float | None
    accuracy: float | None  # for classes, under a loss other than zero-one


class Verdict:
    """On learners that have the same loss and the same rounds. Gains are those of the ``leader``, unless one is named.

    ``rewards`` says that a choice's costs were sent as rewards. In an ``overall`` verdict, on many tenants, the best
    expert must have answered half of the rounds.
    """

    def __init__(self, stretches: Mapping[str, Stretch], rewards: bool = False, overall: bool = False) -> None:
        self.stretches, self.overall = stretches, overall
        self._totals = {name: it.periods.sums.sum(axis=0).tolist() for name, it in stretches.items()}
        first = next(iter(stretches.values()))
        self.scoring: Scoring = first.scoring
        self.measure: Measure = measure_for(self.scoring.task, "reward" if rewards else self.scoring.loss)
        self.learners = sorted(stretches, key=lambda name: _or_last(self.score(p.OWN, name).mean_loss))
        self.leader = self.learners[0]
        self.periods = stretches[self.leader].periods
        self.rounds = int(self._totals[self.leader][p.OWN][p.ROUNDS])
        self.is_estimated = self._totals[self.leader][p.LOGGER][p.ROUNDS] > 0
        self._compared: dict[tuple[str, int], Comparison | None] = {}

    def score(self, column: int, learner: str | None = None) -> Score:
        """Of a column of ``Periods``."""
        totals = self._totals[learner or self.leader][column]
        if not (weight := totals[p.WEIGHT]) or not self._is_supported(column, learner or self.leader):
            return Score(int(totals[p.ROUNDS]), 0.0, None, None)
        signed = self.scoring.task == "classes" and self.scoring.loss != "zero-one"
        samples = round(weight**2 / totals[p.SQUARED_WEIGHT], 6) if totals[p.SQUARED_WEIGHT] else 0.0
        accuracy = 1 - totals[p.MISTAKES] / weight if signed else None
        return Score(int(totals[p.ROUNDS]), samples, totals[p.LOSS] / weight, accuracy)

    @property
    def mean_name(self) -> str:
        if self.scoring.task in ("ranking", "choice"):
            return "a random pick"
        return "the majority vote" if self.scoring.loss == "zero-one" else "the plain mean"

    @cached_property
    def experts(self) -> dict[str, Comparison]:
        """Against each expert that was scored, with no intervals."""
        found = (self._plain(self.leader, at, name) for at, name in enumerate(self.periods.experts, p.EXPERTS))
        return {it.rival: it for it in found if it}

    def column_of(self, expert: str, learner: str | None = None) -> int | None:
        experts = self.stretches[learner or self.leader].periods.experts
        return p.EXPERTS + experts.index(expert) if expert in experts else None

    @cached_property
    def best_expert(self) -> str | None:
        """With hindsight. On too few rounds for a verdict, it is the best of those that answered most often."""
        found = [it for it in self.experts.values() if 2 * it.rounds >= self.rounds or not self.overall]
        if self.is_estimated:
            found = [it for it in found if self._is_enough(self.column_of(it.rival) or 0, self.leader)]
        most = max((it.rounds for it in found), default=0)
        best = best_of(found) or max((it for it in found if it.rounds == most), key=standing, default=None)
        return best and best.rival

    def against_mean(self, learner: str | None = None) -> Comparison | None:
        return self._against(learner or self.leader, p.MEAN, self.mean_name)

    def against_logger(self, learner: str | None = None) -> Comparison | None:
        return self._against(learner or self.leader, p.LOGGER, LOGGER)

    def against_best(self, learner: str | None = None) -> Comparison | None:
        column = None if self.best_expert is None else self.column_of(self.best_expert, learner)
        return None if column is None else self._against(learner or self.leader, column, self.best_expert or "")

    @cached_property
    def against_learners(self) -> list[Comparison]:
        """Against each of the others, from the next best on."""
        if self.rounds < ENOUGH_ROUNDS:
            return []
        own, weight, found = self.score(p.OWN), self._totals[self.leader][p.OWN][p.WEIGHT], []
        for name in self.learners[1:]:
            if own.mean_loss is not None and (other := self.score(p.OWN, name).mean_loss) is not None:
                plain = Comparison(self.measure, name, self.rounds, weight, own.mean_loss * weight, other * weight)
                pair = np.hstack([self.stretches[it].periods.sums[:, p.OWN, :2] for it in (self.leader, name)])
                found.append(self._with_interval(plain, pair) if self._is_enough(p.OWN, name) else plain)
        return list(filter(self._can_be_stated, found))

    @cached_property
    def tied(self) -> list[str]:
        """The leader, and the learners that it does not clearly beat."""
        beaten = {it.rival for it in self.against_learners if it.outcome == "better"}
        known = (name for name in self.learners[1:] if self.score(p.OWN, name).mean_loss is not None)
        return [self.leader, *(name for name in known if name not in beaten)]

    @cached_property
    def baselines(self) -> dict[Decision, Comparison]:
        """Those that can be compared with, on enough rounds."""
        if self.rounds < ENOUGH_ROUNDS:
            return {}
        found: dict[Decision, Comparison | None] = {
            "logging_policy": self.against_logger(),
            "plain_mean": self.against_mean(),
            "best_expert": self.against_best(),
        }
        return {name: it for name, it in found.items() if it and self._can_be_stated(it)}

    @cached_property
    def decision(self) -> Decision:
        """A baseline that clearly beats the leader wins. Else the leader does, if it is clearly better than doing
        without it: than the logging policy if there is one, and otherwise than the plain mean."""
        baselines = self.baselines
        usual = baselines.get("logging_policy") or baselines.get("plain_mean")
        if not (deciding := usual or next(iter(self.against_learners), None)) or deciding.outcome is None:
            return "undecided"
        ahead = [name for name, it in baselines.items() if it.outcome == "worse" and it.rounds >= ALWAYS * self.rounds]
        if ahead:
            return max(ahead, key=lambda name: standing(baselines[name]))
        return "tie" if usual and usual.outcome != "better" else "learner"

    @property
    def deploy(self) -> str | None:
        """The name of what did best. In a tie it is the leader."""
        if self.decision in ("learner", "tie"):
            return self.leader
        return None if self.decision == "undecided" else self.baselines[self.decision].rival

    @property
    def has_dates(self) -> bool:
        ends = self.periods.times.ravel()[[0, -1]].tolist() if len(self.periods.times) else [0]
        return max(map(abs, ends)) >= DATES_FROM and all(time in DATES for time in ends)

    @cached_property
    def by_time(self) -> np.ndarray | None:
        """Where the periods of each distinct time begin. None if the rounds have too few times to be judged by them."""
        times = self.periods.times[:, 0]
        if not len(times) or times[0] == times[-1]:
            return None
        starts = np.flatnonzero(np.r_[True, times[1:] != times[:-1]])
        rounds = np.add.reduceat(self.periods.sums[:, p.OWN, p.ROUNDS], starts)
        return starts if rounds.sum() ** 2 >= (LEAST_PERIODS - 0.5) * (rounds**2).sum() else None

    def _is_supported(self, column: int, learner: str) -> bool:
        """Whether a log can tell of this policy. If it can, the policy's importance ratios average 1.

        They average less if the log could never take some of its actions, and may be anything if the propensities are
        wrong.
        """
        totals, logger = self._totals[learner][column], self._totals[learner][p.LOGGER]
        if not (logger[p.ROUNDS] and totals[p.ROUNDS]):
            return True
        expected = logger[p.WEIGHT] / logger[p.ROUNDS] * totals[p.ROUNDS]
        noise = math.sqrt(max(totals[p.SQUARED_WEIGHT] - totals[p.WEIGHT] ** 2 / totals[p.ROUNDS], 0.0))
        return abs(totals[p.WEIGHT] - expected) <= 0.02 * expected + 4 * noise

    def _plain(self, learner: str, column: int, name: str) -> Comparison | None:
        own, own_weight, other, weight, _, rounds, _ = self._totals[learner][column]
        if not (own_weight and weight and self._is_supported(p.OWN, learner) and self._is_supported(column, learner)):
            return None
        return Comparison(self.measure, name, int(rounds), weight, own * (weight / own_weight), other)

    def _against(self, learner: str, column: int, name: str) -> Comparison | None:
        if (learner, column) not in self._compared:
            found = self._plain(learner, column, name)
            if found and self._is_enough(column, learner):
                found = self._with_interval(found, self.stretches[learner].periods.sums[:, column, :4])
            self._compared[learner, column] = found
        return self._compared[learner, column]

    def _can_be_stated(self, comparison: Comparison) -> bool:
        """A tenant that has only its totals is compared without intervals."""
        return bool(comparison.interval) or (self.periods.limit == 1 and comparison.rounds >= ENOUGH_ROUNDS)

    def _is_enough(self, column: int, learner: str) -> bool:
        return min(self.score(at, learner).samples for at in (p.OWN, column)) >= ENOUGH_ROUNDS

    def _with_interval(self, comparison: Comparison, periods: Words) -> Comparison:
        if len(periods) < LEAST_PERIODS:
            return comparison
        periods = periods if self.by_time is None else np.add.reduceat(periods, self.by_time)
        interval = excess_interval(periods, comparison.share is not None)
        if interval and self.measure.relative and comparison.other == 0:  # Nothing does better than no loss.
            interval = max(interval[0], 0.0), interval[1]
        return comparison._replace(interval=interval)


def judge(stretches: Iterable[tuple[str, Stretch]], rewards: bool = False, overall: bool = False) -> list[Verdict]:
    """A verdict for each group of learners that can be compared with each other."""
    groups: list[dict[str, Stretch]] = []
    for name, stretch in stretches:
        for group in groups:
            first = next(iter(group.values()))
            if first.scoring == stretch.scoring and first.periods.matches(stretch.periods):
                group[name] = stretch
                break
        else:
            groups.append({name: stretch})
    return [Verdict(group, rewards, overall) for group in groups]


def _or_last(loss: float | None) -> float:
    return float("inf") if loss is None else loss
