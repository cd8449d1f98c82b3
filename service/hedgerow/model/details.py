"""What a tenant's page shows of its model, beyond the regret record."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hedgerow.model.model import Model
from hedgerow.model.parts import Parts, as_record
from hedgerow.model.plan import Plan


def traffic_word(plan: Plan) -> int | None:
    """Where a router keeps an arm's share of the recent traffic, among the arm's words. None for other learners."""
    members = dict(as_record(plan.layouts.expert).fields or ())
    return members["share"][1] // 8 if plan.learner.bandit and "share" in members else None


def expert_details(model: Model, record: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Each expert, the most trusted first, with its loss and ours on the rounds that it answered.

    ``record`` is the tenant's regret record, which gives the weights and says who is on trial.
    """
    if model.by_features:
        return []
    parts = Parts.of(model.plan, model.names, model.state)
    rounds, losses, regrets = (
        (parts.accounts[it] + parts.profiles[it]).tolist() for it in ("rounds", "loss", "regret")
    )
    weights, on_trial, shares = record.get("weights", {}), set(record.get("on_trial", ())), _traffic(parts)

    def status(name: str) -> str:
        if name not in weights:
            return "absent"
        return "shadow" if name in model.plan.shadow else "on_trial" if name in on_trial else "active"

    experts = [
        {"name": name, "status": status(name), "weight": weights.get(name), "rounds": int(rounds[column])}
        | {"loss": losses[column], "learner_loss": losses[column] + regrets[column]}
        | {"share": shares[column] if shares else None, "retired_time": None}
        for column, name in enumerate(model.names)
    ]
    return sorted(experts, key=lambda it: (it["weight"] is None, -weights.get(it["name"], 0)))


def panel_details(model: Model) -> dict[str, Any] | None:
    tail = Parts.of(model.plan, model.names, model.state).tail if model.plan.forecasts else None
    return tail.panel() if tail else None


def _traffic(parts: Parts) -> list[float]:
    word = traffic_word(parts.plan)
    shares = np.zeros(0) if word is None else parts.rows[word :: parts.plan.shape.expert]
    return (shares / shares.sum()).tolist() if shares.any() else []
