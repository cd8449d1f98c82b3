"""The ways to use each registered learner, found from its registry entry, and made-up events for each way."""

from dataclasses import dataclass, replace
from functools import cache
from itertools import product

from hedgerow import InputError, Predictor
from hedgerow.learners import registry

EXPERTS = ["a", "b", "c", "d", "e"]
OPTIONS = ["x", "y", "z"]
CLASS = {"kind": "intervals", "cuts": [0.2, 0.4, 0.6, 0.8]}
# Given to any learner that has a parameter of this name: the first makes for a bound, and the others for speed.
PARAMETERS = {"margin": 0.02, "particles": 3, "clusters": 4}


@dataclass(frozen=True)
class Use:
    learner: str
    task: str
    loss: str
    takes: str  # advice, features or instance
    horizon: int | None = None
    switches: tuple[str, ...] = ()  # of auto

    def __str__(self):
        return "/".join(str(part) for part in vars(self).values() if part)

    @property
    def entry(self):
        entry = registry.find(self.learner)
        switched = entry.parameters(**dict.fromkeys(self.switches, True)) if self.switches else None
        return entry.variant(switched, self.task) if switched else entry

    @property
    def settings(self):
        parameters = {name: PARAMETERS[name] for name in PARAMETERS if name in self.entry.parameters.model_fields}
        optional = {"hypotheses": CLASS if self.takes == "instance" else None, "horizon": self.horizon}
        chosen = {"learner": self.learner, "task": self.task, "loss": self.loss, **parameters}
        optional |= dict.fromkeys(self.switches, True)
        return chosen | {name: value for name, value in optional.items() if value}

    def predictor(self, **changes):
        return Predictor(**self.settings | changes)

    def question(self, rng, names=EXPERTS):
        if self.takes == "instance":
            return {"instance": rng.random()}
        question = {self.takes: {name: self._advice(rng) for name in names}}
        if "context" in self.switches:
            features = {"place": rng.choice("pqr"), "hour": rng.randrange(3), "size": rng.random()}
            question["features"] = {name: value for name, value in features.items() if rng.random() < 0.9}
        if "panel" in self.switches:
            question |= {"series": rng.choice("pqr"), "horizon": rng.randrange(2)}
        return question

    def _advice(self, rng):
        if self.task == "ranking":
            return rng.sample(OPTIONS, len(OPTIONS))
        if self.task == "number":
            return rng.choice([0.0, 1.0, rng.random()])
        chance = rng.random()
        return rng.choice([rng.choice(OPTIONS), {"x": chance, "y": 1 - chance}])

    def outcomes(self):
        """The labels that an adversary would choose from."""
        if self.task == "number":
            return [{"label": 0.0}, {"label": 1.0}]
        if self.task != "choice":
            return [{"label": option} for option in OPTIONS]
        if self.entry.bandit:
            return [{"loss": 0.0}, {"loss": 1.0}]
        return [{"losses": {name: float(name != option) for name in OPTIONS}} for option in OPTIONS]


def _accepted(use):
    try:
        use.predictor()
    except InputError:
        return False
    return True


def uses_of(name):
    """Every use whose settings the learner accepts. The first has as many of its defaults as can be."""
    entry = registry.find(name)
    horizons = (None, 100) if "horizon" in entry.parameters.model_fields else (None,)
    found = [
        Use(name, task, loss, takes, horizon)
        for task, loss, takes, horizon in product(entry.tasks, entry.losses, (*entry.takes, "instance"), horizons)
        if task in ("number", "classes") or loss == entry.losses[0]
    ]
    return list(filter(_accepted, found))


@cache
def every_use(name):
    uses = uses_of(name)
    assert uses, f"{name} accepts none of the settings that this file knows"
    if name == "auto":
        advised = [use for use in uses if use.takes == "advice"]
        uses += [replace(use, switches=("context",)) for use in advised]
        uses += [replace(use, switches=("panel",)) for use in advised if use.task == "number"]
        uses += [Use(name, "choice", "square", "advice", None, on) for on in (("bandit",), ("bandit", "context"))]
    return uses


def main_uses(name):
    """One for each task and kind of input."""
    return {(use.task, use.takes, use.switches): use for use in reversed(every_use(name))}.values()


def script(use, rng, rounds, patience=0.5):
    """(id, question, None) and (id, None, outcome) steps, with late labels and experts that join, sleep and leave."""
    steps, pending = [], []
    for id in range(rounds):
        present = EXPERTS[4 * id > 3 * rounds : 2 + 6 * id // rounds]
        steps.append((str(id), use.question(rng, rng.sample(present, len(present) - (rng.random() < 0.3))), None))
        pending += [str(id)] * use.entry.labelled
        while pending and rng.random() > patience:
            steps.append((pending.pop(rng.randrange(len(pending))), None, rng.choice(use.outcomes())))
    return steps


def perform(predictor, step):
    id, question, outcome = step
    return predictor.answer(id, **question) if question else predictor.learn(id, **outcome)
