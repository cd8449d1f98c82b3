"""New settings, or an imported state, under which the tickets that wait can still be told.

What a change keeps:

    timeouts, window, seed, shadow, inherit    everything
    parameters, prior                          everything if the learner can be retuned, or else as for a learner
    learner                                    the accounts; the new learner starts from the old one's weights
    quantiles, with numbers as advice          everything but the coverage
    loss, quantile, levels of quantile advice  the weights; sums of one loss cannot be added to those of another
    task, hypotheses, the kind of advice       nothing, so it is refused as ``needs_force``
"""

from typing import Any

import numpy as np

from hedgerow.errors import InputError
from hedgerow.events.config import Limits
from hedgerow.jit import Words
from hedgerow.model import experts
from hedgerow.model.accounts import STANDING_WORDS, take_stock
from hedgerow.model.parts import Parts, as_words, blank, blank_rows
from hedgerow.model.plan import Plan

_LOSS_SUMS = ("rounds", "unseen", "extra_weight", "mistakes", "estimated", "loss", "delay_cost", "mark_rounds")


def reconfigure(old: Plan, names: tuple[str, ...], state: Words, plan: Plan, limits: Limits) -> Parts:
    """The parts of a state under another plan. ``state`` is left as it is."""
    parts = Parts.of(old, names, state.copy())
    by_features = bool(parts.ledger["by_features"])
    _check_questions_fit(old, by_features, plan, by_features and "features" in plan.learner.takes)
    if plan.shape != old.shape:
        experts.check_size(plan, len(names), by_features, limits)
    parts.plan = plan
    if parts.tail and old.settings.quantiles != plan.settings.quantiles:
        parts.tail.forget_coverage()
    ratios = np.array([plan.prior_of(name) / old.prior_of(name) for name in names[: len(parts.accounts)]])
    if not _retune(old, parts, ratios):
        if by_features and parts.ledger["rounds"]:
            raise _needs_force(f"what {old.settings.learner} has learned from features cannot be handed on")
        _start(parts, _weights(old, state, parts.met) * ratios[: parts.met], _scoring(old) == _scoring(plan))
    if not by_features:
        parts.profiles["shadow"] = [name in plan.shadow for name in names]
        parts.put_shadows_last()
        changed = [heir for heir in plan.inherit if heir in old.shadow or plan.inherit[heir] != old.inherit.get(heir)]
        experts.inherit(parts, [heir for heir in changed if heir in names and heir not in plan.shadow])
    parts.fit_series(limits.state_bytes)
    return parts


def take_over(old: Parts, new: Parts, limits: Limits) -> None:
    """Change an imported state so that it can be told the tickets of ``old``."""
    by_features = bool(new.ledger["by_features"])
    if (
        not (new.names or new.ledger["next_id"]) and "features" in new.plan.learner.takes
    ):  # It has not yet been told which it will get.
        by_features = new.ledger["by_features"] = by_features or bool(old.ledger["by_features"])
    _check_questions_fit(old.plan, bool(old.ledger["by_features"]), new.plan, by_features)
    if old.ledger["waiting"] <= 0:
        return
    known = set(new.names)
    lacking = [name for name in old.names if name not in known]
    if not experts.fits(new.plan, len(known) + len(lacking), by_features, limits):
        raise _needs_force("the columns of the import and of the pending questions together are past the limits")
    new.append(lacking)
    new.fit_series(limits.state_bytes)
    if by_features:
        _order_features(new, old)
    else:
        ids = dict(zip(old.names, old.profiles["id"].tolist(), strict=True))
        new.ledger["next_id"] = old.ledger["next_id"] + len(new.names) - len(ids)
        fresh = iter(range(old.ledger["next_id"], new.ledger["next_id"]))
        new.profiles["id"] = [ids[name] if name in ids else next(fresh) for name in new.names]
        new.put_shadows_last()
        experts.inherit(new, [name for name in lacking if name not in new.plan.shadow])
    for field in ("generation", "waiting", "widest"):
        new.ledger[field] = old.ledger[field]
    new.forget_memos()


def _order_features(new: Parts, old: Parts) -> None:
    """Features have no ids, so those of waiting tickets must keep their columns."""
    if tuple(new.names[: len(old.names)]) != tuple(old.names):
        if new.plan.shape.pair:
            raise _needs_force("the imported learner holds its features in another order than the waiting questions")
        index = {name: column for column, name in enumerate(new.names)}
        order = [*(index.pop(name) for name in old.names), *index.values()]
        new.names, new.rows = tuple(new.names[i] for i in order), new.rows.reshape(len(order), -1)[order].ravel()
        new.ledger["columns"] = len(order)
    new.ledger["columns"] = max(new.met, old.met)


def _check_questions_fit(old: Plan, old_by_features: bool, new: Plan, by_features: bool) -> None:
    if old.task != new.task:
        raise _needs_force(f"the task would change from {old.task} to {new.task}")
    if old.quantile_advice != new.quantile_advice:
        raise _needs_force(f"the advice has been {'quantiles' if old.quantile_advice else 'numbers'}, and would not be")
    if old.settings.hypotheses != new.settings.hypotheses:
        raise _needs_force("the hypotheses would change")
    if old_by_features != by_features or ("features" if by_features else "advice") not in new.learner.takes:
        raise _needs_force(f"the questions have carried {'features' if old_by_features else 'advice'}, and would not")
    if old.learner.labelled and not new.learner.labelled:
        raise _needs_force(f"the learner {new.settings.learner} takes no labels")


def _needs_force(why: str) -> InputError:
    return InputError(
        f"force: {why}, so the pending questions and all that was learned would be lost; "
        "repeat with force to go ahead, or use a new tenant",
        "needs_force",
    )


def _scoring(plan: Plan) -> Any:
    """All that decides what a round's loss is."""
    if plan.task in ("ranking", "choice"):
        return None
    if plan.quantile_advice:
        return plan.settings.quantiles
    return plan.loss, plan.settings.quantile if plan.loss == "pinball" else None


def _retune(old: Plan, parts: Parts, ratios: Words) -> bool:
    """Keep the learner's state, if it still means the same or can be made to. ``ratios`` are new priors over old."""
    plan = parts.plan
    if _scoring(plan) != _scoring(old):
        return False
    if plan.learner.extends is old.learner:
        parts.state = _extended(old, plan, "state", parts.state, 1)
        parts.rows = _extended(old, plan, "expert", parts.rows, len(parts.names))
    elif plan.learner is not old.learner or plan.layouts != old.layouts:
        return False
    if (ratios != 1).any():
        priors = parts.accounts["prior"] * ratios
        parts.accounts["prior"] = np.maximum(priors / max(priors.max(), 1.0), 1e-60)
    elif plan.setup.parameters == old.setup.parameters:
        return True
    return plan.learner.retune(old.setup, plan.setup, parts.memory())


def _extended(old: Plan, plan: Plan, part: str, stored: Words, count: int) -> Words:
    before, after = stored.view(getattr(old.layouts, part)), blank(plan, part, count)
    for name in before.dtype.names or ():
        after[name][tuple(map(slice, before[name].shape))] = before[name]
    return as_words(after)


def _weights(plan: Plan, state: Words, met: int) -> Words:
    return take_stock(plan.words, state, True, 0)[STANDING_WORDS:][:met].clip(0)


def _start(parts: Parts, weights: Words, same_loss: bool) -> None:
    """Give the plan's learner a new state, which starts from these weights."""
    plan, ledger, accounts, profiles = parts.plan, parts.ledger, parts.accounts, parts.profiles
    learned = ledger["rounds"] > 0 or ledger["generation"] > 0
    accounts["marks"] = accounts["marks"] - accounts["regret"][:, None] if same_loss else 0
    for field in ("rounds", "loss", "regret"):
        profiles[field], accounts[field] = profiles[field] + accounts[field] if same_loss else 0, 0
    for field in () if same_loss else (*_LOSS_SUMS, "mark_losses", "streak", "margin"):
        ledger[field] = 0
    for field in ("dropped", "dropped_prior", "allowance", "unbounded"):
        ledger[field] = 0
    accounts["delay_cost"], ledger["unseen"] = 0, ledger["rounds"]
    accounts["prior"] = [plan.prior_of(name) for name in parts.names[: len(accounts)]]
    parts.state, parts.rows = as_words(blank(plan, "state", 1)), blank_rows(plan, 0, len(parts.names))
    parts.forget_memos()
    if learned and weights.sum() > 0:
        plan.learner.start(plan.setup, parts.memory(), weights / weights.sum())
