"""What the learners of 0/1 advice have in common. A tie predicts 1."""

from typing import Any

import numpy as np
from pydantic import Field

from hedgerow.events.base import Settings
from hedgerow.learners.interface import Learner, Memory, Setup


class Parameters(Settings):
    """All take a horizon, so that one set of settings serves to compare them."""

    horizon: int | None = Field(
        None, ge=1, le=10**15, description="The number of rounds. Only the randomized learners and hybrids use it."
    )


def standings(setup: Setup, memory: Memory) -> dict[str, Any]:
    """How many experts have made no mistake, and all that tie for the best."""
    accounts = memory.accounts
    regrets = np.where(accounts["rounds"] > 0, accounts["regret"], -np.inf)
    best = np.flatnonzero(regrets >= regrets.max(initial=-np.inf) - 1e-6)
    return {
        "version_space": int(np.count_nonzero(accounts["loss"] == 0)),
        "best_hypotheses": [memory.names[i] for i in best.tolist()],
    }


def is_finite(setup: Setup, memory: Memory) -> bool:
    return bool(np.isfinite(memory.state).all() and np.isfinite(memory.experts).all())


def binary_learner(**parts: Any) -> Learner:
    parts = {"parameters": Parameters, "describe": standings, "check": is_finite, **parts}
    return Learner(losses=("zero-one",), tasks=("number",), **parts)
