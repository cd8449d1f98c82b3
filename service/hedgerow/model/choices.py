"""A ``Predictor``'s quick path for choices among its experts themselves, which usually recur."""

from typing import Any

from hedgerow.events.base import LARGEST
from hedgerow.events.config import Limits
from hedgerow.events.inputs import Question
from hedgerow.model.context import pack_context
from hedgerow.model.model import Model

MOST_WORDS = 2**17  # in all the inputs that are remembered


class Choices:
    def __init__(self) -> None:
        self._inputs: dict[tuple[str, ...] | None, bytes] = {}  # by the experts' names
        self._version = self._words = 0

    def pack(self, model: Model, advice: Any, features: Any, limits: Limits) -> bytes | None:
        """What ``Model.pack`` would give, or None if the question needs checking or would change the model.

        Raises ``TypeError`` for a value of an unusual type.
        """
        plan = model.plan
        if plan.settings.experts or not (features is None or (type(features) is dict and plan.learner.contextual)):
            return None
        if advice is not None and not (type(advice) is dict and abs(sum(advice.values())) <= LARGEST):
            return None
        if model.version != self._version or self._words > MOST_WORDS:
            self._inputs, self._version, self._words = {}, model.version, 0
        names = None if advice is None else tuple(advice)
        if (inputs := self._inputs.get(names)) is None:
            if not all(name in model.index for name in names or ()):
                return None
            question = Question(tenant="-", id="-", advice=advice and dict.fromkeys(advice, 1.0))
            if model.would_grow(question):
                return None
            inputs = self._inputs[names] = model.pack(question, limits)
            self._words += len(inputs) // 8
        return inputs + pack_context(features)


def plain_loss(loss: Any, reward: Any) -> float | None:
    """The loss of a label that gives just one of these as a number that needs no checking."""
    value = reward if loss is None else loss if reward is None else None
    if (isinstance(value, float) or type(value) is int) and -LARGEST <= value <= LARGEST:
        return (-value if loss is None else value) + 0.0
    return None
