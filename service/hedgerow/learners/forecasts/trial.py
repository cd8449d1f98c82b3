"""The trial of a newcomer in a panel. ``learners.doubts`` has the rule, and the evidence is on the common scale."""

import math
from typing import Any

import numpy as np

from hedgerow.jit import fields, inner, rows
from hedgerow.learners import doubts
from hedgerow.learners.forecasts.records import CONSTANTS, EXPERT, STATE
from hedgerow.learners.interface import Memory, Round, Setup
from hedgerow.learners.medians import extremes


@inner
def first_doubt(r: Round) -> float:
    is_crowded = len(r.advice) >= fields(r.constants, CONSTANTS).crowd
    return 0.0 if is_crowded else doubts.first_doubt(fields(r.state, STATE).count)


@inner
def doubt_of(r: Round, i: int) -> float:
    expert = rows(r.experts, EXPERT)[i]
    return expert.doubt if expert.admitted else first_doubt(r)


@inner
def most_trusted_doubt(r: Round) -> float:
    """An expert with more doubt than this moves neither the median nor the range of the advice."""
    least = math.inf
    for i in range(len(r.advice)):
        least = least if math.isnan(r.advice[i]) else min(least, doubt_of(r, i))
    return least + doubts.SLIGHT


@inner
def trusted_range(r: Round, mean: float) -> tuple[float, float]:
    low, high, most = mean, mean, most_trusted_doubt(r)
    for i in range(len(r.advice)):
        if doubt_of(r, i) <= most:
            low, high = min(low, r.advice[i]), max(high, r.advice[i])  # A sleeper's NaN changes nothing.
    least, greatest = extremes(r.advice)
    return max(low, least), min(high, greatest)


@inner
def judge(r: Round, i: int, evidence: float) -> None:
    expert, count = rows(r.experts, EXPERT)[i], fields(r.state, STATE).count
    expert.doubt = doubts.judged(doubt_of(r, i), evidence, doubts.fixed_step(count), first_doubt(r))
    expert.admitted = 1.0


def describe(crowd: float, setup: Setup, memory: Memory) -> dict[str, Any]:
    state, experts = memory.records(STATE, EXPERT)
    is_doubted = np.where(experts["admitted"], experts["doubt"] > 0, state["count"] > 0 and len(experts) < crowd)
    return doubts.on_trial(memory, is_doubted & (experts["regret"] <= state["threshold"]))
