"""One learner's losses in a backtest: for each tenant, and over all the tenants that have the same loss."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from hedgerow.display.numbers import listed
from hedgerow.events.batches import Learned
from hedgerow.learners.losses import CODES
from hedgerow.model.plan import Plan
from hedgerow.model.report import loss_name
from hedgerow.replay.verdicts.periods import Periods

BUDGET = 2**27  # bytes, for the periods of tenants. Those that come after it is spent have only their totals.
FREE_ROUNDS = 3  # A tenant that has no more takes nothing from the budget.
EARLIER = 20  # stretches that a tenant keeps, before its last
# These change neither the loss nor the learner. Events turn on the last three.
_NO_BREAK = {"label_timeout", "dedupe_window", "window", "label_hold", "advice_wait", "context", "panel", "bandit"}


class Scoring(NamedTuple):
    """Losses can be compared, or added up, only if this is the same."""

    task: str
    loss: str
    levels: tuple[float, ...]  # of the pinball loss


@dataclass(slots=True)
class Stretch:
    """A tenant's rounds from one break to the next. A break is a change of its settings, a reset or an import."""

    plan: Plan
    start: int  # the rounds that the learner had before these
    periods: Periods
    before: int = 0  # the tenant's rounds in the file before these

    @property
    def scoring(self) -> Scoring:
        return scoring_of(self.plan)


class Scores:
    """The ``named`` tenants have periods whatever the budget."""

    def __init__(self, named: Collection[str] = ()) -> None:
        self.by_tenant: dict[str, list[Stretch]] = {}
        self.overall: dict[Scoring, Stretch] = {}
        self.learners: dict[Scoring, set[str]] = {}  # those that ``overall`` adds up
        self._paid, self._left = set(named), BUDGET
        self._shared: set[Scoring] = set()  # The others' ``overall`` is still the one stretch that has them.

    def add(self, learned: Iterable[Learned]) -> None:
        alike = defaultdict(list)  # for ``overall``, which takes the rounds of many tenants in one call
        for tenant, experts, rounds, plan, start in _busiest_first(learned):
            periods = self._stretch_for(tenant, experts, plan, start).periods
            if periods.traced <= FREE_ROUNDS < periods.traced + len(rounds):
                self._charge(tenant)
            periods.add(experts, rounds, CODES[plan.loss], plan.settings.quantile)
            if scoring_of(plan) in self._shared:
                alike[plan, tuple(experts)].append(rounds)
        for (plan, experts), parts in alike.items():
            periods = self.overall[scoring_of(plan)].periods
            periods.add(experts, np.concatenate(parts), CODES[plan.loss], plan.settings.quantile)

    def _charge(self, tenant: str) -> None:
        """For its last stretch. Breaks cost nothing more, as only a few stretches are kept."""
        stretch = self.by_tenant[tenant][-1]
        if tenant not in self._paid and (
            self._left >= stretch.periods.most_bytes or stretch.scoring not in self._shared
        ):
            self._left -= stretch.periods.most_bytes
            self._paid.add(tenant)
        if tenant not in self._paid:
            stretch.periods.limit = 1

    def _stretch_for(self, tenant: str, experts: Sequence[str], plan: Plan, start: int) -> Stretch:
        stretches = self.by_tenant.setdefault(tenant, [])
        last = stretches[-1] if stretches else None
        if (
            last
            and last.start + last.periods.traced == start
            and (last.plan is plan or _learning(last.plan) == _learning(plan))
        ):
            last.plan = plan
            return last
        stretch = Stretch(plan, start, Periods(experts), last.before + last.periods.traced if last else 0)
        stretches[:], scoring = [*stretches[-EARLIER:], stretch], scoring_of(plan)
        self.learners.setdefault(scoring, set()).add(plan.settings.learner)
        first = self.overall.setdefault(scoring, stretch)
        if first is not stretch and scoring not in self._shared:
            self.overall[scoring] = Stretch(first.plan, 0, first.periods.copy())
            self._shared.add(scoring)
        return stretch


def change_between(earlier: Stretch, later: Stretch) -> str:
    """Such as "a change of learner"."""
    old, new = _learning(earlier.plan), _learning(later.plan)
    changed = [name for name in old | new if old.get(name) != new.get(name)]
    return f"a change of {listed(changed)}" if changed else "a reset or import"


@lru_cache(maxsize=256)
def scoring_of(plan: Plan) -> Scoring:
    settings = plan.settings
    levels = settings.quantiles if plan.quantile_advice else [settings.quantile] * (plan.loss == "pinball")
    return Scoring(plan.task, loss_name(plan), tuple(levels or ()))


@lru_cache(maxsize=256)
def _learning(plan: Plan) -> dict[str, Any]:
    return plan.settings.model_dump(exclude=_NO_BREAK) | {"task": plan.task, "loss": plan.loss}


def _busiest_first(learned: Iterable[Learned]) -> list[Learned]:
    """So that they get the budget. Each tenant's own stay in order."""
    learned, counts = list(learned), Counter[str]()
    for it in learned:
        counts[it.tenant] += len(it.rounds)
    return sorted(learned, key=lambda it: -counts[it.tenant])
