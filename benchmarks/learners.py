"""The cost of a round (a prediction and its label) for every learner, against River's EWARegressor.

    python benchmarks/learners.py [--experts 16] [--learner NAME]

River's experts here only look their answer up, so its time is that of combining them. It has no batch call. Figures
are CPU time, the best of several turns in which River and Hedgerow alternate. Both get Python dicts when called once
a round. No expert is perfect, so the hybrids are timed in their slower phase.
"""

import itertools
import time
from functools import partial

import click
import numpy as np
from river import base, ensemble, linear_model

from hedgerow import InputError, Predictor
from hedgerow.cli.output import print_table
from hedgerow.learners import registry

TURNS = 5


class Column(base.Regressor):
    def __init__(self, name):
        self.name = name

    def learn_one(self, x, y):
        pass

    def predict_one(self, x):
        return x[self.name]


def stream(rounds, experts, votes):
    """Advice of uneven quality on labels of 0 and 1."""
    rng = np.random.default_rng(experts)
    labels = rng.integers(0, 2, rounds).astype(float)
    advice = np.clip(
        0.3 + 0.4 * labels[:, None] + rng.normal(0, np.linspace(0.2, 0.5, experts), (rounds, experts)), 0, 1
    )
    return advice.round() if votes else advice, labels


def as_dicts(advice, labels):
    names = [f"model{i}" for i in range(advice.shape[1])]
    return [(dict(zip(names, row, strict=True)), y) for row, y in zip(advice.tolist(), labels.tolist(), strict=True)]


def river_calls(model, rounds):
    for x, y in rounds:
        model.predict_one(x)
        model.learn_one(x, y)


def advice_calls(predictor, rounds):
    for id, (advice, label) in enumerate(rounds):
        predictor.predict(id, advice)
        predictor.learn(id, label)


def feature_calls(predictor, rounds):
    for id, (features, label) in enumerate(rounds):
        predictor.predict(id, features=features)
        predictor.learn(id, label)


def instance_calls(predictor, rounds):
    for id, (x, label) in enumerate(rounds):
        predictor.predict(id, instance=x)
        predictor.learn(id, label)


def race(*entrants):
    """Microseconds a round for each (make, play, data), where the last of the data has a place for each round."""
    best = [np.inf] * len(entrants)
    for _ in range(TURNS):
        for place, (make, play, *data) in enumerate(entrants):
            model = make()
            play(model, *(part[:1] for part in data))  # Compile, and meet the experts.
            start = time.process_time()
            play(model, *data)
            best[place] = min(best[place], (time.process_time() - start) / len(data[-1]) * 1e6)
    return best


def combines_advice(name):
    entry = registry.find(name)
    try:
        return entry.takes == ("advice",) and entry.tasks[0] == "number" and bool(Predictor(name))
    except InputError:  # It needs a hypothesis class.
        return False


def against_ewa(names, experts):
    batch, single = max(1000, 400_000 // (experts + 8)), max(150, 40_000 // (experts + 8))
    for name in filter(combines_advice, names):
        advice, labels = stream(batch, experts, votes=registry.find(name).losses[0] == "zero-one")
        rounds = as_dicts(advice[:single], labels[:single])
        river, calls, table = race(
            (partial(ensemble.EWARegressor, [Column(name) for name in rounds[0][0]]), river_calls, rounds),
            (partial(Predictor, name), advice_calls, rounds),
            (partial(Predictor, name), Predictor.run, advice, labels),
        )
        yield name, f"{river:.2f}", f"{table:.3f}", f"{river / table:.1f}", f"{calls:.2f}", f"{river / calls:.1f}"


def soa_family(names):
    rng, rounds = np.random.default_rng(0), 500
    answers = ["".join(map(str, row)) for row in rng.integers(0, 2, (64, 64))]
    classes = {
        "16 thresholds": {"kind": "thresholds", "cuts": {"low": 0, "high": 63, "count": 16}},
        "1,024 thresholds": {"kind": "thresholds", "cuts": {"low": 0, "high": 63, "count": 1024}},
        "137 intervals": {"kind": "intervals", "cuts": {"low": 0, "high": 64, "count": 17}},
        "64 by 64 table": {"kind": "table", "names": [f"h{i}" for i in range(64)], "rows": dict(enumerate(answers))},
    }
    points = rng.integers(0, 64, rounds).tolist()
    for name in (name for name in names if "soa" in name):
        for title, hypotheses in classes.items():
            make = partial(Predictor, name, hypotheses=hypotheses, horizon=rounds + 1)
            labelled = [(x, int(answers[x][0]) if "table" in title else int(x >= 40)) for x in points]
            try:
                each, first = race((make, instance_calls, labelled), (make, first_questions, points))
                yield f"{name}, {title}", f"{each:.1f}", f"{first:.1f}"
            except InputError:
                yield f"{name}, {title}", "refused", "refused"


def first_questions(predictor, points):
    """With no label yet, the version space is at its largest."""
    for id, x in enumerate(points):
        predictor.predict(id, instance=x)


def against_perceptron(names):
    rng = np.random.default_rng(0)
    for size, vocabulary in itertools.product((5, 100), (500, 50_000)):  # The larger is still growing at the end.
        words = rng.zipf(1.2, (3000, size)) % vocabulary
        rounds = [({f"w{word}": 1.0 for word in row}, bool(row.sum() % 2)) for row in words]
        for name in (name for name in names if name in ("perceptron", "winnow")):
            ours = partial(Predictor, name), feature_calls, rounds
            river, calls = race((linear_model.Perceptron, river_calls, rounds), ours)
            yield f"{name}, {size} words of {vocabulary:,}", f"{river:.1f}", f"{calls:.1f}", f"{river / calls:.1f}"


@click.command(help=__doc__)
@click.option("--experts", type=click.IntRange(2), multiple=True, default=(16, 2, 1000))
@click.option("--learner", "names", type=click.Choice(registry.names()), multiple=True, default=registry.names())
def main(experts, names):
    columns = ["learner", "River", "batch", "times as fast", "one call at a time", "times as fast"]
    for count in experts:
        print_table(columns, against_ewa(names, count), f"Microseconds a round at {count} experts")
    print_table(
        ["learner", "round", "question before any label"], soa_family(names), "Microseconds, one call at a time"
    )
    columns = ["learner", "River's Perceptron", "one call at a time", "times as fast"]
    print_table(columns, against_perceptron(names), "Microseconds a round on sparse features")


if __name__ == "__main__":
    main()
