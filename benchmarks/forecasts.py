"""Panels and quantiles on real forecasts, with default settings.

    python -m benchmarks.forecasts FOLDER [hubs] [points] [single] [intervals] [series]

hubs        FOLDER/hubs/*.parquet: the pinball loss over that of the hub's ensemble, as FOLDER/hubs-peers.csv has it
points      FOLDER/panels/epf_*.csv.gz and m3.csv.gz, beside the plain mean
single      each table of FOLDER/experts as a panel of one series: the square loss over that of plain auto
intervals   the longer tables of FOLDER/experts and the prices, beside six other methods, and MAPIE and River
series      made-up panels: the CPU time of a question and its label, by the number of series

It needs pyarrow, and for the intervals MAPIE and River.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from pyarrow import csv

from benchmarks import interval_peers
from benchmarks.forecast_sets import answers, read_hub, read_m3, read_prices
from hedgerow import Predictor

LEVELS = np.array([0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975])


def hubs(folder: Path) -> None:
    peers = csv.read_csv(folder / "hubs-peers.csv").to_pylist()
    ensembles, ratios = {it["set"]: it["mean_pinball"] for it in peers if it["method"] == "hub_ensemble"}, []
    for path in sorted(folder.glob("hubs/*.parquet")):
        rows, predictor = read_hub(path), Predictor(quantiles=LEVELS.tolist())
        quantiles = np.array([list(answer["quantiles"].values()) for answer in answers(predictor, rows)])
        errors, record = np.array([[row.truth] for row in rows]) - quantiles, predictor.record()
        ratios.append(np.maximum(LEVELS * errors, (LEVELS - 1) * errors).mean() / ensembles[path.stem])
        covered, crossed = ((errors[:, 0] >= 0) & (errors[:, -1] <= 0)).mean(), (np.diff(quantiles) < 0).sum()
        print(f"{path.stem:26} loss {ratios[-1]:.3f}  95% cover {covered:.1%}  crossed {crossed}", end="  ")
        print(f"regret {record['regret']:.0f}  bound {record['bound']:.0f}")
    print(f"geometric mean {np.exp(np.log(ratios).mean()):.3f}")


def points(folder: Path) -> None:
    for path in [*sorted(folder.glob("panels/epf_*.csv.gz")), folder / "panels/m3.csv.gz"]:
        is_m3 = path.name.startswith("m3")
        rows = (read_m3 if is_m3 else read_prices)(path)
        truth = np.array([row.truth for row in rows])
        ours = np.array([answer["prediction"] for answer in answers(Predictor(), rows)])
        mean = np.array([np.mean([it for it in row.advice.values() if it is not None]) for row in rows])
        own, plain = ((abs(it - truth) * (200 / (abs(it) + abs(truth)) if is_m3 else 1)).mean() for it in (ours, mean))
        print(
            f"{path.name:16} {'sMAPE' if is_m3 else 'MAE'} {own:.3f}  plain mean {plain:.3f}  ratio {own / plain:.3f}"
        )


def single(folder: Path) -> None:
    ratios = []
    for path in sorted(folder.glob("experts/*.csv")):
        table = np.column_stack([column.to_numpy().astype(float) for column in csv.read_csv(path).columns])
        advice, labels = table[:, :-1], table[:, -1]
        for delay in (0, 20):
            panel, plain = (Predictor(panel=it).run(advice, labels, delay=delay) - labels for it in (True, False))
            ratios.append(np.sum(panel**2) / np.sum(plain**2))
            print(f"{path.name:20} delay {delay:2}   {ratios[-1]:.3f}")
    print(f"geometric mean {np.exp(np.log(ratios).mean()):.3f}")


def intervals(folder: Path) -> None:
    print("Interval scores over that of the best of six, with the coverage of the 90% interval")
    for path in [*sorted(folder.glob("experts/*.csv")), *sorted(folder.glob("panels/epf_*.csv.gz"))]:
        rows = csv.read_csv(path).to_pylist()
        labels = np.array([row.pop("label" if "label" in row else "y") for row in rows], float)
        for delay in (0, 20) if len(rows) > 1000 else ():
            predictor, said = Predictor(quantiles=[0.05, 0.95]), []
            for now, row in enumerate(rows):
                answer = predictor.answer(now, {name: value for name, value in row.items() if name != "time"})
                said.append((answer["prediction"], *answer["quantiles"].values()))
                if now >= delay:
                    predictor.learn(now - delay, labels[now - delay])
            predictions, ends = np.hsplit(np.array(said), [1])
            errors = labels - predictions.ravel()
            best = min(interval_peers.score(peer(errors, delay), errors)[0] for peer in interval_peers.PEERS.values())
            others = {name: peer(errors, delay) for name, peer in interval_peers.LIBRARIES.items()}
            scores = {
                name: interval_peers.score(it, errors) for name, it in {"ours": ends - predictions, **others}.items()
            }
            cells = (f"{name} {score / best:.3f} {covered:.1%}" for name, (score, covered) in scores.items())
            print(f"{path.name:20} delay {delay:2}", *cells, sep="   ", flush=True)


def series(folder: Path) -> None:
    dice = np.random.default_rng(0)
    advice = [dict(zip("abcdefgh", row, strict=True)) for row in dice.normal(size=(1000, 8)).tolist()]
    for count in (10, 1000, 100_000):
        predictor = Predictor(quantiles=[0.05, 0.5, 0.95])
        for names in (range(count), dice.integers(count, size=20_000).tolist()):  # Only the second pass is timed.
            began = time.process_time()
            for turn, name in enumerate(names):
                predictor.predict(turn, advice[turn % 1000], series=name, horizon=1)
                predictor.learn(turn, 0.0)
        print(f"{count:7} series: {(time.process_time() - began) / 20_000 * 1e6:.0f} µs")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (hubs, points, single, intervals, series)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](arguments.folder)
