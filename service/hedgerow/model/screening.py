"""Which of a question's advice can be used. The rest sleeps, and a question is refused only if none is left."""

import math
from collections.abc import Collection, Mapping
from typing import Any

from hedgerow.errors import InputError
from hedgerow.events.base import LARGEST
from hedgerow.events.config import Limits
from hedgerow.model.forecasts.packing import Quantiles, read_quantiles
from hedgerow.model.layout import FAULTS, Fault
from hedgerow.model.packing import Scores, score_options
from hedgerow.model.plan import Plan

Faults = dict[str, str]  # what is wrong, by expert


def screen_numbers(plan: Plan, advice: Mapping[str, Any]) -> tuple[dict[str, float], Faults]:
    """The value of each expert that answered. What is no number becomes infinity, which is unusable too."""
    low, high = (0, 1) if plan.loss in ("log", "zero-one") else (-LARGEST, LARGEST)
    values, faults = {}, {}
    for name, value in advice.items():
        if isinstance(value, float | int):
            if value == value:
                values[name] = value
                if not low <= value <= high:
                    faults[name] = FAULTS[Fault.ADVICE_RANGE]
        elif value is not None:
            values[name], faults[name] = math.inf, f"advice.{name}: must be a number, as the tenant's task is number"
            if isinstance(value, dict):
                faults[name] += "; for quantiles, give it the settings `quantiles` and `quantile_advice`"
    _check_some_left(plan, values.keys() - faults.keys() if faults else values, faults)
    return values, faults


def screen_quantiles(plan: Plan, advice: Mapping[str, Any]) -> tuple[dict[str, float], Faults, Quantiles]:
    """As ``screen_numbers``, with each expert's median as its value. Then the quantiles, which are 0 if unusable."""
    assert plan.forecasts
    levels, middle = plan.forecasts.levels, plan.forecasts.middle
    quantiles, faults = read_quantiles(levels, advice)
    _check_some_left(plan, quantiles, faults)
    values = {name: given[middle] for name, given in quantiles.items()} | dict.fromkeys(faults, math.inf)
    return values, faults, quantiles | {name: [0.0] * len(levels) for name in faults}


def screen_options(plan: Plan, advice: Mapping[str, Any] | None, limits: Limits) -> tuple[dict[str, Scores], Faults]:
    """The scores of each expert whose advice can be used. A choice with no advice is among the names in ``prior``."""
    if advice is None and plan.task == "choice":
        advice = dict.fromkeys(plan.prior, 1)
    scores, faults = score_options(plan.task, advice or {})
    _check_some_left(plan, scores, faults)
    options = set().union(*scores.values())
    if len(options) > limits.options and options != scores.keys():
        raise InputError(f"advice: names {len(options)} options, and limits.options is {limits.options}", "limit")
    return scores, faults


def own_actions(plan: Plan, advice: Mapping[str, Any] | None) -> tuple[str, ...]:
    """The experts of a choice in which each stands for itself, and all can be used. For any other question, none."""
    try:
        if plan.task != "choice" or not (advice is None or abs(sum(advice.values())) <= LARGEST):
            return ()
    except TypeError:
        return ()
    names = tuple(plan.prior if advice is None else advice)
    return () if plan.shadow and plan.shadow.issuperset(names) else names


def _check_some_left(plan: Plan, usable: Collection[str], faults: Faults) -> None:
    if plan.shadow.issuperset(usable):
        raise InputError(faults[min(faults)] if faults else FAULTS[Fault.ONLY_SHADOW if usable else Fault.NO_ADVICE])
