"""Streams for every learner and task. Run with commit 9790024 installed, this wrote ``format_1.json.xz``."""

import json
import lzma
import random
from pathlib import Path

from hedgerow import Predictor

FIXTURE = Path(__file__).with_name("format_1.json.xz")
CUTS = {"hypotheses": {"kind": "thresholds", "cuts": [1, 2, 3, 4]}, "horizon": 100}
VOTERS = ["consistent", "halving", "halving-wm", "weighted-majority", "randomized-weighted-majority"]
USES = {
    **{name: {"learner": name} for name in ("auto", "hedge", "adahedge", "fixed-share", "ml-poly", "boa", "squint")},
    **{name: {"learner": name, "horizon": 100} for name in VOTERS},
    **{name: {"learner": name} | CUTS for name in ("soa", "soa-wm", "agnostic-soa")},
    **{name: {"learner": name} for name in ("perceptron", "winnow", "exp3", "exp4")},
    **{name: {"learner": name, "particles": 2} for name in ("particle", "particle-cluster")},
    **{task: {"learner": "hedge", "task": task} for task in ("classes", "ranking", "choice")},
}
SAVED_AT, END, DELAY = 20, 30, 3


def question(use, dice, names):
    if "soa" in use:
        return {"instance": dice.randrange(5)}
    if use in ("perceptron", "winnow", "particle-cluster"):
        return {"features": {name: dice.random() for name in names}}
    if use == "ranking":
        return {"advice": {name: dice.sample("wxyz", 3) for name in names}}
    if use in ("classes", "choice", "exp4"):
        return {"advice": {name: dice.choice([dice.choice("xyz"), {"w": 0.25, "x": 0.75}]) for name in names}}
    return {"advice": {name: dice.random() for name in names}}


def outcome(use, dice):
    if use in ("exp3", "exp4"):
        return {"loss": dice.random()}
    if use == "choice":
        return {"losses": {name: dice.random() for name in "wxyz"}}
    return {"label": dice.choice("vxyz") if use in ("classes", "ranking") else dice.randrange(2)}


def play(predictor, use, first, end):
    """The answers, and then the record. Experts join and sleep, and labels are late."""
    answers = []
    for id in range(first, end):
        dice = random.Random(id)
        names = [name for name in "abcd"[: 3 + (id > 10)] if name == "b" or dice.random() < 0.7]
        answers.append(predictor.answer(id, **question(use, dice, names)))
        if id >= DELAY and use != "particle-cluster":
            predictor.learn(id - DELAY, **outcome(use, dice))
    return {"answers": answers, "record": predictor.record()}


if __name__ == "__main__":
    stored = {}
    for use, settings in USES.items():
        predictor = Predictor(**settings)
        before = play(predictor, use, 0, SAVED_AT)
        stored[use] = {
            "before": before,
            "saved": predictor.save().decode(),
            "after": play(predictor, use, SAVED_AT, END),
        }
    FIXTURE.write_bytes(lzma.compress(json.dumps(stored).encode()))
