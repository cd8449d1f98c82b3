"""``auto`` grows into a larger learner when a tenant's events call for one. Until then the tenant pays nothing."""

from pkgutil import resolve_name

from pydantic import Field

from hedgerow.events.base import Settings
from hedgerow.learners.interface import Learner


class Parameters(Settings):
    context: bool | None = Field(
        None, description="Whether to learn from `features` beside advice. The first question with both turns it on."
    )
    panel: bool | None = Field(
        None, description="Number task: whether to learn by `series` and `horizon`. The first of either turns it on."
    )
    bandit: bool | None = Field(
        None, description="Choice task: whether to learn from the chosen loss alone. The first such label turns it on."
    )


def variant(parameters: Parameters, task: str) -> Learner | None:
    if parameters.panel and task == "number":
        return resolve_name("hedgerow.learners.forecasts.panel:PANEL")
    if parameters.bandit and task == "choice":
        return resolve_name(f"hedgerow.learners.bandits.router:{'CONTEXTUAL_' * bool(parameters.context)}ROUTER")
    return resolve_name("hedgerow.learners.auto.contextual:CONTEXTUAL") if parameters.context else None
