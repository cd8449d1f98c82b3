"""Settings that a tenant's events turn on, because they call for a larger learner than it has needed so far.

The change is an ordinary ``configure``, made just before the event. A setting that the user has given is left alone.
"""

from typing import Any

from hedgerow.events.config import Limits
from hedgerow.events.settings import TenantSettings
from hedgerow.model.context import pack_context
from hedgerow.model.model import Model
from hedgerow.model.plan import Plan


def settings_for_question(model: Model, question: Any, limits: Limits) -> TenantSettings | None:
    """The settings that this question needs, or None if the model's will do. One that is refused must change none."""
    settings = _turned_on(model.plan, "context") if question.features and not model.plan.hypotheses else None
    if settings and not settings.experts:
        model.copy().pack(question, limits), pack_context(question.features)
    return settings


def settings_for_label(model: Model, label: Any, limits: Limits) -> TenantSettings | None:
    plan = model.plan
    chosen = plan.task == "choice" and (label.loss is not None or label.reward is not None)
    return _turned_on(plan, "bandit") if chosen else None


def _turned_on(plan: Plan, parameter: str) -> TenantSettings | None:
    if plan.settings.learner != "auto" or getattr(plan.setup.parameters, parameter, False) is not None:
        return None
    return plan.settings.changed_by(TenantSettings.model_validate({parameter: True}))
