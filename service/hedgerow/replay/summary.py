"""Outcomes as tables, for the terminal and the report alike."""

from collections.abc import Mapping, Sequence
from typing import Any

from hedgerow.replay.backtest import Outcome
from hedgerow.reports import Grid

UNIFORM, CONVEX, BEST = "uniform mean", "best fixed mix", "best expert"


def total_weight(record: Mapping[str, Any]) -> float:
    """Of the rounds. A record has it only if some weight is not 1."""
    return record.get("total_weight", record["rounds"])


def mean_losses(outcome: Outcome) -> dict[str, tuple[int, float | None]]:
    """The rounds of the file and the loss per unit of their weight, for each learner and then each oracle."""
    start, oracles = outcome.start or {"rounds": 0, "loss": 0.0}, outcome.oracles
    totals = {
        name: (it["rounds"] - start["rounds"], total_weight(it) - total_weight(start), it["loss"] - start["loss"])
        for name, it in outcome.records.items()
    }
    if (best := best_expert(outcome)) is not None:
        record = next(iter(outcome.records.values()))
        totals[BEST] = (
            (oracles.expert_rounds[best], oracles.expert_total_weights[best], oracles.expert_losses[best])
            if oracles
            else (record["rounds"], total_weight(record), record["best_loss"])
        )
    if oracles:
        totals[UNIFORM] = oracles.rounds, oracles.total_weight, oracles.uniform_loss
        totals[CONVEX] = oracles.rounds, oracles.total_weight, oracles.convex_loss
    return {name: (rounds, loss / weight if weight > 0 else None) for name, (rounds, weight, loss) in totals.items()}


def best_expert(outcome: Outcome) -> str | None:
    """The one with the least loss. Where experts sleep, the one against which the first learner's regret is largest."""
    record, oracles = next(iter(outcome.records.values())), outcome.oracles
    if oracles and set(oracles.expert_rounds.values()) == {oracles.rounds}:
        return min(oracles.expert_losses, key=oracles.expert_losses.__getitem__)
    best = record["best_expert"]
    if oracles:
        return best if best in oracles.expert_rounds else None
    whole = best is not None and abs(record["loss"] - record["best_loss"] - record["regret"]) <= 1e-6 * abs(
        record["loss"]
    )
    return best if whole and not outcome.start else None


def standings(outcome: Outcome) -> Grid:
    means, best = mean_losses(outcome), best_expert(outcome)
    best_rounds, best_mean = means.get(BEST, (0, None))
    rows = []
    for name, (rounds, mean) in means.items():
        record = outcome.records.get(name, {})
        ratio = mean / best_mean if mean is not None and best_mean and rounds == best_rounds else None
        title = f"{name} ({best})" if name == BEST else name
        rows.append([title, rounds, mean, ratio and round(ratio, 4), record.get("regret"), record.get("bound")])
    caption = "The best expert and the best fixed mix are chosen with hindsight." if outcome.oracles else ""
    columns = ("", "rounds", f"mean {outcome.loss} loss".replace("  ", " "), "÷ best expert", "regret", "bound")
    return Grid(columns, rows, caption, range(len(outcome.records)))


def experts(outcome: Outcome, most: int) -> Grid:
    """The experts with the most weight at the end."""
    records, oracles = outcome.records, outcome.oracles
    first = next(iter(records.values()))
    weights = {f"weight in {name}": record["weights"] for name, record in records.items()}
    if oracles:
        weights["weight in best mix"] = oracles.convex_weights
    names = sorted(first["weights"], key=lambda name: -max(shares.get(name, 0) for shares in weights.values()))
    rows: list[list[Any]] = []
    for name in names[:most]:
        score = [first["expert_losses"].get(name)]
        if oracles:
            weight = oracles.expert_total_weights.get(name)
            score = [oracles.expert_rounds.get(name), oracles.expert_losses[name] / weight if weight else None]
        rows.append(
            [name, *score, *(round(shares[name], 4) if name in shares else None for shares in weights.values())]
        )
    caption = f"{len(names) - most:,} more experts have less weight." if len(names) > most else ""
    for name, it in list(first.get("shadow", {}).items())[:most]:
        caption += f" In shadow, {name!r} has a total loss of {it['loss']:.6g}, against the learner's "
        caption += f"{it['loss'] + it['regret']:.6g} on the same {it['rounds']:,} rounds."
    caption = caption.strip()
    return Grid(["expert", *(("rounds", "mean loss") if oracles else ("loss",)), *weights], rows, caption)


def estimates(outcome: Outcome, most: int) -> Grid:
    """From the log of another policy: the value of each learner, and of the best arms. Other files give no rows."""
    found = {name: record["estimates"] for name, record in outcome.records.items() if "estimates" in record}
    first: dict[str, Any] = next(iter(found.values()), {"arms": {}, "measure": ""})
    sign = -1 if first["measure"] == "reward" else 1
    arms = sorted(first["arms"].items(), key=lambda arm: (arm[1]["value"] is None, sign * (arm[1]["value"] or 0)))
    named = [(name, it["learner"]) for name, it in found.items()] + [(f"always {name}", it) for name, it in arms[:most]]
    rows = [[name, it["value"], it["low"], it["high"], round(it["effective_samples"])] for name, it in named]
    caption = "Estimated from the logged actions and their propensities, with 95% intervals." if rows else ""
    return Grid(("", f"mean {first['measure']}", "from", "to", "effective samples"), rows, caption, range(len(found)))


def by_tenant(outcomes: Sequence[Outcome], total: int) -> Grid:
    means = [mean_losses(outcome) for outcome in outcomes]
    names = sorted(
        dict.fromkeys(name for each in means for name in each), key=lambda name: name in (BEST, UNIFORM, CONVEX)
    )
    rows = [
        [outcome.tenant, next(iter(each.values()))[0], *(each.get(name, (0, None))[1] for name in names)]
        for outcome, each in zip(outcomes, means, strict=True)
    ]
    more = f" {total - len(rows):,} more tenants are not shown; --json prints them all." if total > len(rows) else ""
    return Grid(["tenant", "rounds", *names], rows, f"Mean loss.{more}")


def loose_ends(outcome: Outcome) -> str:
    """
    >>> loose_ends(Outcome("acme", {"auto": {"questions": 9, "pending": 2, "expired": 0}}, None, "square", None))
    '9 questions, 2 pending'
    """
    record = next(iter(outcome.records.values()))
    counts = ("questions", "pending", "defaulted", "expired", "orphaned", "duplicates", "mistakes")
    facts = [
        f"{record[name]:,} {name.removesuffix('s') if record[name] == 1 else name}"
        for name in counts
        if record.get(name)
    ]
    return ", ".join(facts + [f"{name} {record[name]}" for name in ("phase", "policy") if name in record])


def oracle_fields(outcome: Outcome) -> dict[str, Any]:
    """For a regret record."""
    oracles = outcome.oracles
    names = ("uniform_loss", "convex_loss", "convex_weights")
    return {name: getattr(oracles, name) if oracles else None for name in names}
