"""How well ``auto`` chooses from the chosen loss alone, and how well it uses context.

    python benchmarks/routing_accuracy.py [tables|arms|change|sparse|segments|logs ...] [--data DATA]

DATA holds routing/*.csv.gz, with features `x...` and a column `losses.ARM` for each arm, and routing-peers.csv, with
Vowpal Wabbit's mean losses. Only `tables` and `logs` need it.
"""

import argparse
import csv
import gzip
from pathlib import Path

import numpy as np

from hedgerow import Predictor

ARMS = {  # each arm's chance of a loss
    "two": [0.4, 0.5],
    "spread": [0.1, 0.3, 0.5, 0.7, 0.9],
    "close": [0.5, 0.55, 0.6, 0.65, 0.7],
    "needle": [0.4] + [0.5] * 9,
    "clicks": [0.95, 0.96, 0.97, 0.98, 0.99],
}


def read_tables(data):
    """By name: the rows' features, the arms, and the losses by row and arm."""
    for path in sorted((data / "routing").glob("*.csv.gz")):
        with gzip.open(path, "rt", newline="") as file:
            rows = list(csv.DictReader(file))
        arms = [name for name in rows[0] if name.startswith("losses.")]
        features = [{name: float(row[name]) for name in row if name not in arms and row[name]} for row in rows]
        losses = np.array([[float(row[arm]) for arm in arms] for row in rows])
        yield path.name.split(".")[0], features, [arm.removeprefix("losses.") for arm in arms], losses


def route(losses, features=None, seed=0, learner="auto"):
    """The arm chosen in each round."""
    router = Predictor(learner, task="choice", prior=dict.fromkeys(map(str, range(losses.shape[1])), 1), seed=seed)
    chosen = []
    for id, row in enumerate(losses.tolist()):
        chosen.append(int(router.predict(id, features=features and features[id])))
        router.learn(id, loss=row[chosen[-1]])
    return np.array(chosen)


def tables(data):
    with (data / "routing-peers.csv").open(newline="") as file:
        peers = list(csv.DictReader(file))
    ratios = []
    for name, features, _, losses in read_tables(data):
        means = []
        for seed in range(3):
            order = np.random.default_rng(seed).permutation(len(losses))
            means.append(losses[order, route(losses[order], [features[row] for row in order], seed)].mean())
        peer = min(float(it["mean_loss"]) for it in peers if it["table"] == name and it["method"].startswith("vw"))
        ratios.append(np.mean(means) / peer)
        print(f"{name:16} {np.mean(means):.4f}, Vowpal Wabbit's best {peer:.4f}, ratio {ratios[-1]:.3f}")
    print(f"geometric mean {np.exp(np.log(ratios).mean()):.3f}")


def thompson(means, rounds, runs):
    """The mean regret of Thompson sampling with uniform priors."""
    rng, lost, won, each = np.random.default_rng(0), *np.ones((2, runs, len(means))), np.arange(runs)
    for _ in range(rounds):
        arm = rng.beta(lost, won).argmin(axis=1)
        loss = rng.random(runs) < means[arm]
        lost[each, arm] += loss
        won[each, arm] += ~loss
    return ((lost + won - 2) @ (means - means.min())).mean()


def arms(_, rounds=10_000, runs=200):
    for name, means in ARMS.items():
        means, regrets = np.array(means), []
        for seed in range(runs):
            losses = 1.0 * (np.random.default_rng(seed).random((rounds, len(means))) < means)
            regrets.append((means[route(losses, seed=seed)] - means.min()).sum())
        ours, peer = np.mean(regrets), thompson(means, rounds, runs)
        print(f"{name:8} regret {ours:6.1f}, Thompson sampling {peer:6.1f}, ratio {ours / peer:.2f}")


def change(_, runs=20):
    """One of five arms always fails for 5,000 rounds, and is then the best."""
    waits = []
    for seed in range(runs):
        means = np.tile([1.0, 0.3, 0.4, 0.5, 0.6], (8000, 1))
        means[5000:, 0] = 0.1
        chosen = route(1.0 * (np.random.default_rng(seed).random(means.shape) < means), seed=seed)[5000:]
        leads = np.convolve(chosen == 0, np.ones(100))[: len(chosen)] > 50
        waits.append(int(leads.argmax()) if leads.any() else len(chosen))
    print(f"rounds until it has had most of the last 100: median {np.median(waits):.0f}, most {max(waits)}")


def sparse(_, rounds=20_000):
    """Each question has 20 of 5,000 words. One of them is among 200 that tell which of three arms is right."""
    rng = np.random.default_rng(0)
    telling = rng.integers(200, size=rounds)
    features = [{f"w{word}": 1 for word in (key, *rng.integers(200, 5000, 19))} for key in telling]
    losses = 1.0 * (telling[:, None] % 3 != np.arange(3))
    lost = losses[np.arange(rounds), route(losses, features)]
    print(f"mean loss {lost.mean():.3f}, in the last tenth {lost[-rounds // 10 :].mean():.3f}, of any one arm 0.667")


def mix(advice, labels, features=None, tenants=None):
    """The mean square loss of ``auto``, as one tenant or several."""
    predictors, total = {}, 0.0
    for id, (row, label) in enumerate(zip(advice.tolist(), labels.tolist(), strict=True)):
        tenant = 0 if tenants is None else tenants[id]
        auto = predictors[tenant] = predictors.get(tenant) or Predictor()
        total += (auto.predict(id, dict(zip("abc", row, strict=True)), features=features and features[id]) - label) ** 2
        auto.learn(id, label)
    return total / len(labels)


def segments(_, rounds=4000):
    """The best of three models differs by segment. The others are noisier, or biased."""
    for kind, count in [(kind, count) for kind in ("noisier", "far noisier", "biased") for count in (3, 30, 500)]:
        rng = np.random.default_rng(count)
        segment, labels = rng.integers(count, size=rounds), rng.normal(10, 3, rounds)
        is_worse, errors = segment[:, None] % 3 != np.arange(3), rng.normal(size=(rounds, 3))
        errors = errors + 2 * is_worse if kind == "biased" else errors * np.where(is_worse, 2 + 3 * ("far" in kind), 1)
        advice, noise = labels[:, None] + errors, _noise(rng, rounds)
        named = [{"segment": f"s{it}"} for it in segment]
        ours, apart = mix(advice, labels, named), mix(advice, labels, tenants=segment)
        noisy = mix(advice, labels, [own | more for own, more in zip(named, noise, strict=True)])
        idle = mix(advice, labels, noise) / mix(advice, labels)
        print(
            f"{kind:12}{count:4} segments: over a tenant for each {ours / apart:.3f}; "
            f"20 noise features cost {noisy / ours - 1:+.1%} beside the segment and {idle - 1:+.1%} alone"
        )


def _noise(rng, rounds):
    numbers, texts = rng.normal(size=(rounds, 10)).tolist(), rng.integers(5, size=(rounds, 10)).astype(str).tolist()
    return [{f"n{at}": value for at, value in enumerate(a + b)} for a, b in zip(numbers, texts, strict=True)]


def logs(data, runs=10):
    """How often the 95% intervals hold the true values, on logs of a policy that guesses at the best arm."""
    from hedgerow.replay.off_policy import Values

    for name, features, names, losses in read_tables(data):
        held = {"arms": [], "learner": []}
        for seed in range(runs):
            rng, values, truth = np.random.default_rng(seed), Values(), 0.0
            learner = Predictor(task="choice", prior=dict.fromkeys(names, 1), seed=seed)
            order = rng.permutation(len(losses))[:3000]
            for id, row in enumerate(order):
                chances = np.full(len(names), 0.5 / len(names))
                chances[(losses[row] + rng.normal(size=len(names))).argmin()] += 0.5
                taken = rng.choice(len(names), p=chances)
                ours = learner.answer(id, features=features[row])["probabilities"]
                learner.learn(id, loss=losses[row, taken], action=names[taken], propensity=chances[taken])
                values.add(ours, names[taken], chances[taken], losses[row, taken], 1.0)
                truth += sum(ours[arm] * loss for arm, loss in zip(names, losses[row], strict=True)) / len(order)
            found = values.estimates()
            held["learner"].append(found["learner"]["low"] <= truth <= found["learner"]["high"])
            for arm, mean in zip(names, losses[order].mean(axis=0), strict=True):
                held["arms"].append(found["arms"][arm]["low"] <= mean <= found["arms"][arm]["high"])
        print(f"{name:16}", ", ".join(f"{what} {sum(it)} of {len(it)}" for what, it in held.items()))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tables, arms, change, sparse, segments, logs)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help="by default, all that can run")
    parser.add_argument("--data", type=Path)
    given = parser.parse_args()
    for part in given.parts or [part for part in parts if given.data or part not in ("tables", "logs")]:
        print(f"\n{part}")
        parts[part](given.data)
