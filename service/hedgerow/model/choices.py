"""A ``Predictor``'s quick path for choices among its experts themselves, which usually recur."""

from typing import Any

from hedgerow.events.base import LARGEST
from hedgerow.model.context import pack_context
from hedgerow.model.model import Model


def pack_choice(model: Model, advice: Any, features: Any) -> bytes | None:
    """What ``Model.pack`` would give, or None if the question needs checking or might change the model."""
    plan = model.plan
    if plan.settings.experts or not (features is None or (type(features) is dict and plan.learner.contextual)):
        return None
    inputs = model.recall_arms(advice) if advice is None or type(advice) is dict else None
    return inputs and inputs + pack_context(features)


def plain_loss(loss: Any, reward: Any) -> float | None:
    """The loss of a label that gives just one of these as a number that needs no checking."""
    value = reward if loss is None else loss if reward is None else None
    if (isinstance(value, float) or type(value) is int) and -LARGEST <= value <= LARGEST:
        return (-value if loss is None else value) + 0.0
    return None
