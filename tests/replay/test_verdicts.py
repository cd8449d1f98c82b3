"""Verdicts, against losses that the tests work out from the file and the predictions."""

import numpy as np
import pandas as pd
import pytest

import hedgerow
from hedgerow.replay.verdicts import scores
from tests.support.replaying import read_lines, replay, run, write

ROUNDS = 300
slow = pytest.mark.slow


def forecasts(rounds=ROUNDS, seed=0, spreads=(1, 1.2, 4)):
    random = np.random.default_rng(seed)
    labels = random.normal(size=rounds)
    return labels[:, None] + random.normal(size=(rounds, len(spreads))) * spreads, labels


def table_of(path, advice, labels):
    cells = np.where(np.isnan(advice), None, advice).tolist()
    return write(
        path,
        [[*"abc"[: advice.shape[1]], "label"], *([*row, y] for row, y in zip(cells, labels.tolist(), strict=True))],
    )


def events_of(path, advice, labels, field="label"):
    pairs = ([{"advice": given}, {field: label}] for given, label in zip(advice, labels, strict=True))
    return write(path, [{"tenant": "t", "id": id} | event for id, pair in enumerate(pairs) for event in pair])


def judged(path, *options):
    record = replay(path, "--predictions", path.with_name("out.jsonl"), *options).record
    return record["verdict"], read_lines(path.with_name("out.jsonl"))


def check(verdict, own, mean, experts, relative=True):
    """``experts`` has a column of losses for each of a, b and c."""
    best = np.argmin(np.sum(experts, axis=0))
    for name, other in (("plain_mean", mean), ("best_expert", np.array(experts)[:, best])):
        gain = verdict["gains"][name]
        assert gain["gain"] == pytest.approx((np.mean(other) - np.mean(own)) / (np.mean(other) if relative else 1))
        assert gain["low"] <= gain["gain"] <= gain["high"] and gain["relative"] == relative
    assert verdict["gains"]["best_expert"]["over"] == "abc"[best]


def test_numbers(tmp_path):
    advice, labels = forecasts()
    verdict, answers = judged(table := table_of(tmp_path / "t.csv", advice, labels), "--delay", 3)
    own = (np.array([it["prediction"] for it in answers]) - labels) ** 2
    check(verdict, own, (advice.mean(axis=1) - labels) ** 2, (advice - labels[:, None]) ** 2)
    assert (verdict["decision"], verdict["deploy"]) == ("learner", "auto")
    shown = " ".join(run("replay", table, "--delay", 3).out.split())
    assert shown.startswith(f"Verdict: {verdict['text']} Data") and "(--delay 3)" in shown


def test_a_frame_gets_the_verdict_of_its_file(tmp_path):
    table = table_of(tmp_path / "t.csv", *forecasts())
    frame = pd.DataFrame(np.column_stack(forecasts()), columns=[*"abc", "label"])
    verdict, answered = hedgerow.backtest(frame, return_verdict=True)
    assert verdict == replay(table).record["verdict"] and answered.equals(hedgerow.backtest(frame))


def test_an_expert_is_compared_on_its_own_rounds_and_on_enough_of_them(tmp_path):
    advice, labels = forecasts(spreads=(2, 0.5, 0))
    advice[:200, 1], advice[1:, 2] = np.nan, np.nan
    verdict, answers = judged(table_of(tmp_path / "t.csv", advice, labels))
    own, gain = (np.array([it["prediction"] for it in answers]) - labels) ** 2, verdict["gains"]["best_expert"]
    assert (gain["over"], gain["rounds"]) == ("b", 100) and "on the 100 labels that both answered" in verdict["text"]
    assert gain["gain"] == pytest.approx(1 - own[200:].sum() / ((advice[200:, 1] - labels[200:]) ** 2).sum())


def test_few_labels_get_no_verdict_and_equal_experts_a_tie(tmp_path):
    few = replay(table_of(tmp_path / "t.csv", *forecasts(29))).record["verdict"]
    assert (few["decision"], few["deploy"], few["gains"]) == ("undecided", None, {})
    advice, labels = forecasts()
    same = replay(table_of(tmp_path / "t.csv", advice[:, [0, 0]], labels)).record["verdict"]
    assert same["decision"] == "tie" and "the same square loss as the plain mean" in same["text"]


def test_dates_give_the_same_verdict_however_tenants_are_ordered(tmp_path):
    rows = [
        [tenant, 1_700_000_000 + 86400 * day, *given, label]
        for seed, tenant in enumerate("xyz")
        for day, (given, label) in enumerate(zip(*(it.tolist() for it in forecasts(60, seed)), strict=True))
    ]
    header = ["tenant", "time", *"abc", "label"]
    by_tenant = replay(write(tmp_path / "t.csv", [header, *rows])).records
    by_date = replay(write(tmp_path / "t.csv", [header, *sorted(rows, key=lambda row: row[1])])).records
    assert [it["verdict"] for it in by_tenant] == [it["verdict"] for it in by_date]
    (first,), (second,) = by_tenant[0]["overall_verdicts"], by_date[0]["overall_verdicts"]
    assert first["text"] == second["text"] and (first["tenants"], first["rounds"]) == (3, 180)
    mean = sum((np.mean(row[2:5]) - row[5]) ** 2 for row in rows)
    assert first["gains"]["plain_mean"]["gain"] == pytest.approx(1 - sum(it["loss"] for it in by_date) / mean)


def test_a_tenant_with_most_of_the_loss_is_named(tmp_path):
    rows = np.column_stack(forecasts(120)) * np.repeat([1, 100, 1], 40)[:, None]
    table = write(
        tmp_path / "t.csv", [["tenant", *"abc", "label"], *([f"t{at // 40}", *row] for at, row in enumerate(rows))]
    )
    assert "The tenant t1 has >99.9% of all the loss" in run("replay", table).out


@slow
def test_a_baseline_that_clearly_wins_is_recommended(tmp_path):
    def verdict_on(spreads, learner):
        return replay(table_of(tmp_path / "t.csv", *forecasts(spreads=spreads)), "--learner", learner).record["verdict"]

    alone, mean = verdict_on((0.01, 1, 1), "hedge:eta=1e-6"), verdict_on((1, 1, 1), "hedge:eta=100")
    assert (alone["decision"], alone["deploy"]) == ("best_expert", "a") and "times the square loss of a" in alone[
        "text"
    ]
    assert mean["decision"] == "plain_mean" and mean["text"].startswith("Keep the plain mean")


def test_tenants_past_the_budget_keep_their_totals(tmp_path, monkeypatch):
    rows = [[f"t{at // 100}", *given, label] for at, (given, label) in enumerate(zip(*forecasts(), strict=True))]
    table = write(tmp_path / "t.csv", [["tenant", *"abc", "label"], *rows])
    full = replay(table).records
    monkeypatch.setattr(scores, "BUDGET", 60_000)
    short = replay(table).records
    assert short[0]["overall_verdicts"][0]["gains"] == full[0]["overall_verdicts"][0]["gains"]
    assert sum("name this one with --chart" in it["verdict"]["text"] for it in short) == 2
    for ours, theirs in zip(short, full, strict=True):
        gains = (it["verdict"]["gains"]["plain_mean"]["gain"] for it in (ours, theirs))
        assert next(gains) == pytest.approx(next(gains))


@slow
def test_weights_and_votes(tmp_path):
    random = np.random.default_rng(1)
    labels, weights = random.integers(2, size=ROUNDS), random.integers(4, size=ROUNDS)
    votes = labels[:, None] ^ (random.random((ROUNDS, 3)) < [0.2, 0.3, 0.45])
    table = write(tmp_path / "t.csv", [[*"abc", "label", "weight"], *np.c_[votes, labels, weights].tolist()])
    verdict, answers = judged(table, "--loss", "zero-one")
    own, majority = [it["prediction"] for it in answers] != labels, (votes.sum(axis=1) > 1) != labels
    check(verdict, own * weights, majority * weights, (votes != labels[:, None]) * weights[:, None])
    assert "mistakes than the majority vote" in verdict["text"]


@slow
def test_quantiles(tmp_path):
    (middles, labels), levels = forecasts(), np.array([0.1, 0.5, 0.9])
    given = middles[:, :, None] + np.array([-1.3, 0, 1.3])
    advice = [
        {name: dict(zip(map(str, levels), it, strict=True)) for name, it in zip("abc", row, strict=True)}
        for row in given.tolist()
    ]
    verdict, answers = judged(
        events_of(tmp_path / "e.jsonl", advice, labels.tolist()), "--set", "quantiles=[0.1,0.5,0.9]"
    )

    def pinball(quantiles):
        error = labels[:, None] - quantiles
        return np.maximum(levels * error, (levels - 1) * error).mean(axis=1)

    own = pinball(np.array([list(it["quantiles"].values()) for it in answers]))
    check(verdict, own, pinball(given.mean(axis=1)), np.stack([pinball(given[:, at]) for at in range(3)], axis=1))


@slow
@pytest.mark.parametrize("loss", ["square", "log"])
def test_classes(tmp_path, loss):
    random = np.random.default_rng(2)
    truths = np.eye(3)[random.integers(3, size=ROUNDS)]
    given = np.exp(random.normal(size=(ROUNDS, 3, 3)) + truths[:, None] * np.array([2, 1, 0])[:, None])
    given /= given.sum(axis=2, keepdims=True)
    advice = [
        {name: dict(zip("xyz", it, strict=True)) for name, it in zip("abc", row, strict=True)} for row in given.tolist()
    ]
    events, options = (
        events_of(tmp_path / "e.jsonl", advice, ["xyz"[at] for at in truths.argmax(axis=1)]),
        ("--set", "task=classes", "--loss", loss),
    )
    verdict, answers = judged(events, *options)

    def lost(chances):
        return ((chances - truths) ** 2).sum(axis=1) if loss == "square" else -np.log((chances * truths).sum(axis=1))

    own = np.array([[it["probabilities"][name] for name in "xyz"] for it in answers])
    check(verdict, lost(own), lost(given.mean(axis=1)), np.stack([lost(given[:, at]) for at in range(3)], axis=1))
    lines = run("replay", events, *options).out.splitlines()
    for start, chances in (("auto  ", own), ("plain mean", given.mean(axis=1)), ("c  ", given[:, 2])):
        accuracy = (chances.argmax(axis=1) == truths.argmax(axis=1)).mean()
        assert f" {accuracy:.1%} " in next(line for line in lines if line.startswith(start))


@slow
def test_rankings_and_choices(tmp_path):
    random = np.random.default_rng(3)
    orders = (random.normal(size=(ROUNDS, 3, 4)) - np.eye(4)[0] * np.array([0, 2, 1])[:, None]).argsort(axis=2)
    advice = [{name: [f"i{at}" for at in it] for name, it in zip("abc", row, strict=True)} for row in orders]
    record = replay(events_of(tmp_path / "e.jsonl", advice, ["i0"] * ROUNDS), "--set", "task=ranking").record
    losses = 1 - 1 / (1 + orders.argmin(axis=2))
    check(record["verdict"], record["loss"] / ROUNDS, losses.mean(axis=1), losses, relative=False)
    assert "higher mean reciprocal rank than a random pick" in record["verdict"]["text"]
    costs = random.normal(size=(ROUNDS, 3)) - [5, 5, 6]
    record = replay(write(tmp_path / "t.csv", [[*"abc"], *costs.tolist()]), "--set", "task=choice").record
    check(record["verdict"], record["loss"] / ROUNDS, costs.mean(axis=1), costs, relative=False)


@slow
def test_a_log_is_judged_against_its_own_policy(tmp_path):
    random, chances, rewards = np.random.default_rng(4), np.array([0.6, 0.3, 0.1]), np.array([0.2, 0.5, 0.8])
    arms = random.choice(3, 4000, p=chances)
    rows = [["abc"[arm], chances[arm], int(random.random() < rewards[arm])] for arm in arms]
    record = replay(
        write(tmp_path / "t.csv", [["action", "propensity", "reward"], *rows]), "--set", "task=choice"
    ).record
    gains, value = record["verdict"]["gains"], record["estimates"]["learner"]["value"]
    assert gains["logging_policy"]["gain"] == pytest.approx(value - np.mean([row[2] for row in rows]))
    assert gains["best_expert"]["gain"] == pytest.approx(value - record["estimates"]["arms"]["c"]["value"])
    assert gains["logging_policy"]["outcome"] == "better" and "higher mean reward" in record["verdict"]["text"]
    blind = events_of(tmp_path / "e.jsonl", [{"a": 0, "b": 0}] * 50, [1] * 50, "loss")
    assert "no propensity" in replay(blind, "--set", "task=choice").record["verdict"]["text"]


@slow
@pytest.mark.parametrize("propensity", [1, 0.1])
def test_a_log_that_never_explored_or_has_wrong_propensities_gets_no_verdict(tmp_path, propensity):
    rows = [["ab"[at % 2], propensity, at % 3] for at in range(2000)]
    table = write(tmp_path / "t.csv", [["action", "propensity", "loss"], *rows])
    verdict = replay(table, "--set", "task=choice", "--report", tmp_path / "r.html").record["verdict"]
    assert (verdict["decision"], verdict["gains"]) == ("undecided", {}) and "could never take" in verdict["text"]


@slow
def test_hypotheses_and_features(tmp_path):
    random = np.random.default_rng(5)
    hypotheses = write(tmp_path / "h.csv", "instance,a,b,c\np,1,0,1\nq,0,1,1\nr,0,1,0\n")
    instances = random.integers(3, size=ROUNDS)
    votes = np.array([[1, 0, 1], [0, 1, 1], [0, 1, 0]])[instances]
    labels = votes[:, 1] ^ (random.random(ROUNDS) < 0.1)
    table = write(
        tmp_path / "t.csv", [["instance", "label"], *(["pqr"[at], y] for at, y in zip(instances, labels, strict=True))]
    )
    verdict, answers = judged(table, "--hypotheses", hypotheses, "--loss", "zero-one")
    check(
        verdict,
        [it["prediction"] for it in answers] != labels,
        (votes.sum(axis=1) > 1) != labels,
        votes != labels[:, None],
    )
    table = write(tmp_path / "t.csv", [[*"abc", "label"], *np.c_[votes, votes[:, 1]].tolist()])
    alone = replay(table, "--learner", "perceptron", "--features").record["verdict"]
    assert (alone["decision"], alone["gains"]) == ("undecided", {}) and "no expert or other learner" in alone["text"]
