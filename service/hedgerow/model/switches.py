"""Settings that a tenant's events turn on, because they call for a larger learner than it has needed so far.

The change is an ordinary ``configure``, made just before the event. A setting that the user has given is left alone.
"""

from typing import Any

from hedgerow.events.config import Limits
from hedgerow.events.settings import TenantSettings
from hedgerow.model.context import pack_context
from hedgerow.model.model import Model
from hedgerow.model.plan import Plan, plan_for


def settings_for_question(model: Model, question: Any, limits: Limits) -> TenantSettings | None:
    """The settings that this question needs, or None if the model's will do. One that is refused must change none."""
    plan, wanted = model.plan, []
    if question.features and not plan.hypotheses:
        wanted += ["context"] * _is_open(plan, "context")
    if plan.may_be_panel and not (question.series is question.horizon is None):
        wanted += ["panel"] * _is_open(plan, "panel")
    if plan.forecasts and plan.settings.quantiles and plan.settings.quantile_advice is None:
        has_quantiles = any(type(advice) is dict for advice in (question.advice or {}).values())
        wanted += ["quantile_advice"] * (has_quantiles and not model.ledger["questions"])
    if not wanted:
        return None
    settings = _turned_on(plan, *wanted)
    if not settings.experts:
        trial = Model.new(plan_for(settings), limits) if "quantile_advice" in wanted else model.copy()
        trial.pack(question, limits), pack_context(question.features)
    return settings


def settings_for_label(model: Model, label: Any, limits: Limits) -> TenantSettings | None:
    plan = model.plan
    chosen = plan.task == "choice" and (label.loss is not None or label.reward is not None)
    return _turned_on(plan, "bandit") if chosen and _is_open(plan, "bandit") else None


def _is_open(plan: Plan, parameter: str) -> bool:
    """Whether the learner is ``auto``, and this parameter of it has been left to the events."""
    return plan.settings.learner == "auto" and getattr(plan.setup.parameters, parameter, False) is None


def _turned_on(plan: Plan, *names: str) -> TenantSettings:
    return plan.settings.changed_by(TenantSettings.model_validate(dict.fromkeys(names, True)))
