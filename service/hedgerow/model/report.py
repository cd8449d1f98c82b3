"""The model's part of a regret record."""

import math
from collections.abc import Sequence
from typing import Any

from hedgerow.jit import Words
from hedgerow.model import health
from hedgerow.model.accounts import STANDING_WORDS, Standing, take_stock
from hedgerow.model.layout import LEDGER, LEDGER_WORDS
from hedgerow.model.parts import Parts, memory_of
from hedgerow.model.plan import Plan

_LOSS_NAMES = {"ranking": "reciprocal-rank", "choice": "cost"}


def loss_name(plan: Plan) -> str:
    return _LOSS_NAMES.get(plan.task, plan.loss)


def report(plan: Plan, names: Sequence[str], state: Words, by_features: bool) -> dict[str, Any]:
    stock = take_stock(plan.words, state, False, plan.has_description).tolist()
    standing, d = Standing._make(stock[:STANDING_WORDS]), (len(stock) - STANDING_WORDS) // 2
    best, losses = int(standing.best), stock[STANDING_WORDS + d :]
    weights = dict(zip(names, stock[STANDING_WORDS : STANDING_WORDS + d], strict=False))
    expert_losses = dict(zip(names, losses, strict=False))
    if math.isnan(sum(losses)):
        expert_losses = {name: loss for name, loss in expert_losses.items() if not math.isnan(loss)}
        weights = {name: weights[name] for name in expert_losses}
    record: dict[str, Any] = {
        "learner": plan.settings.learner,
        "task": plan.task,
        "loss_name": loss_name(plan),
        "rounds": int(standing.rounds),
        "loss": standing.loss,
        "best_expert": names[best] if best >= 0 else None,
        "best_loss": None if by_features else losses[best] if best >= 0 else 0.0,
        "regret": None if by_features else standing.regret,
        "bound": standing.bound if math.isfinite(standing.bound) else None,
        "delay_cost": standing.delay_cost,
        "weights": weights,
        "expert_losses": expert_losses,
        "recent_rounds": int(standing.recent_rounds),
        "recent_loss": standing.recent_loss,
        "recent_regret": None if by_features else standing.recent_regret,
        "health": [],
    }
    if plan.loss == "zero-one" or plan.task == "classes":
        record["mistakes"] = int(standing.mistakes)
    if standing.estimated:
        record["estimated"] = True
    if standing.extra_weight:
        record["total_weight"] = standing.rounds + standing.extra_weight
    if standing.absent:
        record["absent_experts"] = int(standing.absent)
    if (standing.streak >= health.LEAST_STREAK or standing.lopsided) and plan.settings.default_label is None:
        record["health"] = health.one_sided_labels(state[:LEDGER_WORDS].view(LEDGER)[0], bool(standing.lopsided))
    if standing.unmatched >= health.LEAST_UNMATCHED:
        record["health"] += health.unmatched_labels()
    if plan.forecasts:
        _describe_forecasts(Parts.of(plan, names, state), record)
    if standing.sleepers and not by_features:
        _describe_sleepers(Parts.of(plan, names, state), record)
    if plan.shadow or standing.unusable:
        _describe_experts(Parts.of(plan, names, state), record)
    if plan.settings.experts and not (by_features or plan.hypotheses):
        parts = Parts.of(plan, names, state)
        record["health"] += health.silent_experts(plan.settings.experts, names, parts.ledger, parts.profiles)
    if plan.learner.describe and standing.has_description:
        record |= plan.learner.describe(plan.setup, memory_of(plan, names, state, by_features))
        if plan.learner.contextual and record["weights"] is not weights:  # It describes every expert that it has met.
            shares = {name: record["weights"].get(name, 0.0) * (name not in plan.shadow) for name in weights}
            total = sum(shares.values())
            record["weights"] = {name: share / total for name, share in shares.items()} if total else weights
        if record.get("on_trial"):
            record["on_trial"] = [name for name in record["on_trial"] if name in weights and name not in plan.shadow]
    return record


def _describe_forecasts(parts: Parts, record: dict[str, Any]) -> None:
    plan = parts.plan
    if parts.tail and plan.settings.quantiles:
        record["coverage"] = parts.tail.coverage(plan)
    if plan.learner.forecasts and plan.settings.parameters.get("context"):
        record["health"] += health.ignored_features()


def _describe_sleepers(parts: Parts, record: dict[str, Any]) -> None:
    """Add what it takes to compare fairly with the experts that have missed rounds."""
    rounds, regrets = ((parts.accounts[field] + parts.profiles[field]).tolist() for field in ("rounds", "regret"))
    missed = [i for i, name in enumerate(parts.names) if rounds[i] < record["rounds"] and name in record["weights"]]
    record["expert_rounds"] = {parts.names[i]: int(rounds[i]) for i in missed}
    record["expert_regrets"] = {parts.names[i]: regrets[i] for i in missed}


def _describe_experts(parts: Parts, record: dict[str, Any]) -> None:
    """Add what there is to say of experts in shadow, and of advice that could not be used."""
    plan, names, accounts, profiles = parts.plan, parts.names, parts.accounts, parts.profiles
    if plan.shadow:
        record["shadow"] = {
            names[i]: {
                field: (accounts[field][i] + profiles[field][i]).item() for field in ("rounds", "loss", "regret")
            }
            for i in profiles["shadow"].nonzero()[0].tolist()
            if names[i] in record["weights"]
        }
    since = int(parts.ledger["questions"]) - plan.settings.window
    counts = {
        names[i]: int(profiles["unusable"][i])
        for i in profiles["unusable"].nonzero()[0].tolist()
        if names[i] in record["weights"] or profiles["unusable_at"][i] > since
    }
    if counts:
        record["unusable_advice"] = counts
        record["health"] += health.bad_advice(
            "quantiles" if plan.quantile_advice else plan.task, names, profiles, since
        )
