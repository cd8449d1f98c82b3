"""The peer of ``benchmarks/replay.py``: River's EWARegressor over a CSV file, as lean as a user would write it."""

import csv
import sys

from river import base, ensemble


class Column(base.Regressor):
    """An expert whose forecasts are already in the file."""

    def __init__(self, name):
        self.name = name

    def predict_one(self, x):
        return x[self.name]

    def learn_one(self, x, y):
        pass


def main(path):
    with open(path, newline="") as file:
        rows = csv.reader(file)
        names = next(rows)
        model = ensemble.EWARegressor([Column(name) for name in names if name != "label"])
        rounds, loss = 0, 0.0
        for row in rows:
            x = dict(zip(names, map(float, row), strict=True))
            y = x.pop("label")
            loss += (model.predict_one(x) - y) ** 2
            model.learn_one(x, y)
            rounds += 1
    print(f'{{"rounds": {rounds}, "loss": {loss}}}')


if __name__ == "__main__":
    main(sys.argv[1])
