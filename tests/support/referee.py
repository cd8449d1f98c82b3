"""Regret worked out from a predictor's answers and the advice alone, so that no test of a bound trusts the record's."""

import math
from collections import defaultdict

from tests.support.conformance import CLASS

LEAST_CHANCE = 1e-15
QUANTILE = 0.5


def loss_of(loss, said, label):
    if loss == "log":
        chance = min(max(said, LEAST_CHANCE), 1 - LEAST_CHANCE)
        return -label * math.log(chance) - (1 - label) * math.log1p(-chance)
    return (said - label) ** 2 if loss == "square" else abs(said - label) * (QUANTILE if loss == "pinball" else 1)


def class_loss(loss, chances, truth):
    if loss == "log":
        return -math.log(chances.get(truth, 0) + LEAST_CHANCE)
    if loss == "square":
        return sum((chances.get(name, 0) - (name == truth)) ** 2 for name in {truth, *chances})
    return 1 - chances.get(truth, 0)


def intervals_on(instance):
    cuts = CLASS["cuts"]
    return {"never": 0} | {f"{a} <= x < {b}": a <= instance < b for a in cuts for b in cuts if a < b}


class Referee:
    """Passes questions and labels on to a predictor, and holds its bound against the regret that it saw."""

    def __init__(self, use, **settings):
        self.use, self.predictor, self.asked = use, use.predictor(**settings), {}
        self.loss, self.regrets, self.sizes, self.bounded = 0.0, defaultdict(float), 0.0, 0
        self.least = math.inf  # of the chosen losses, from which the others' losses are estimated

    def ask(self, id, question, weight=1.0):
        answer = self.predictor.answer(id, weight=weight, **question)
        advice = intervals_on(question["instance"]) if "instance" in question else question.get("advice", {})
        self.asked[id] = dict(advice), answer, weight
        return answer

    def tell(self, id, outcome):
        (advice, answer, weight), before = self.asked.pop(id), self.predictor.record()["loss"]
        self.predictor.learn(id, **outcome)
        if "loss" in outcome and weight and advice:
            self.least = min(self.least, outcome["loss"])
        own, losses = self._losses(advice, answer, outcome)
        # A ranking is drawn from one expert, and its expected loss cannot be read from the answer.
        own = self.predictor.record()["loss"] - before if own is None else weight * own
        self.loss += own
        self.sizes += abs(own)
        for name, loss in losses.items():
            self.regrets[name] += own - weight * loss
        return self.check()

    def _losses(self, advice, answer, outcome):
        task, loss = self.use.task, self.use.loss
        if task == "number":
            label, read = outcome["label"], (lambda value: value >= 0.5) if loss == "zero-one" else float
            own = loss_of(loss, answer.get("probability", answer["prediction"]), label)
            return own, {name: loss_of(loss, read(value), label) for name, value in advice.items()}
        if task == "ranking":
            return None, {name: 1 - 1 / (items.index(outcome["label"]) + 1) for name, items in advice.items()}

        def score(chances):
            chances = {chances: 1} if isinstance(chances, str) else chances
            if task == "classes":
                return class_loss(loss, chances, outcome["label"])
            if "losses" in outcome:
                return sum(chance * outcome["losses"][action] for action, chance in chances.items())
            chosen = answer["prediction"]
            least = min(self.least, outcome["loss"])
            return least + (outcome["loss"] - least) * chances.get(chosen, 0) / answer["probabilities"][chosen]

        return score(answer["probabilities"]), {name: score(chances) for name, chances in advice.items()}

    def retire(self, name):
        self.predictor.retire(name)
        self.regrets.pop(name, None)
        for advice, _, _ in self.asked.values():
            advice.pop(name, None)

    def check(self):
        """The record, once it has been found sound."""
        record, rounding = self.predictor.record(), 1e-9 * self.sizes + 1e-320
        assert all(map(math.isfinite, numbers_in(record))), (self.use, record)
        if record["weights"]:
            assert min(record["weights"].values()) >= 0, (self.use, record)
            assert math.isclose(sum(record["weights"].values()), 1), (self.use, record)
        if record["bound"] is not None:
            regrets = [self.regrets[name] for name in record["weights"] if name in self.regrets]
            regret = self.loss if self.use.takes == "features" else max(regrets, default=-math.inf)
            assert regret <= record["bound"] + rounding, (self.use, regret, record)
            self.bounded += 1
        return record


def numbers_in(value):
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [number for item in items for number in numbers_in(item)]
    return [value] if isinstance(value, float) else []
