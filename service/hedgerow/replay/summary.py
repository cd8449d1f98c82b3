"""Outcomes as tables, for the terminal and the report alike."""

from collections.abc import Mapping, Sequence
from typing import Any

from hedgerow.display.comparisons import ENOUGH_ROUNDS, against_best, against_experts
from hedgerow.display.measures import measure_of, total_weight
from hedgerow.display.names import shortened
from hedgerow.display.numbers import count, counted, number, percent
from hedgerow.replay.backtest import Backtest
from hedgerow.replay.outcomes import Finding, Outcome, outcome_of
from hedgerow.replay.verdicts import periods as p
from hedgerow.replay.verdicts.judging import Verdict
from hedgerow.replay.verdicts.words import loss_title
from hedgerow.reports import Advice, Block, Cell, Grid, gain_cell

DIGITS = 4
NAME_WIDTH = 36


def opening(findings: Sequence[Finding], outcome: Outcome | None = None) -> list[Block]:
    """The verdicts on one tenant, or with no ``outcome`` on all."""
    if findings:
        return [finding.advice for finding in findings]
    paging = outcome and next(iter(outcome.runs.values())).record["task"] == "paging"
    why = "`hedgerow paging` gives one on a trace of accesses" if paging else "no label was learned"
    return [Advice(f"No verdict: {why}.")]


def tables(outcome: Outcome, most: int, colours: Mapping[str, str] = {}) -> list[Grid]:
    """A tenant's standings, and then its details, with up to ``most`` experts."""
    judged = [it.verdict for it in outcome.findings if it.verdict.rounds]
    grids = [standings(verdict, outcome) for verdict in judged]
    grids += [_from_records(outcome, {name for verdict in judged for name in verdict.learners})]
    grids += [_coverage(outcome), _estimates(outcome, most)]
    grids += [_experts(outcome, verdict, most, colours) for verdict in judged]
    return [grid for grid in grids if grid.rows]


def standings(verdict: Verdict, outcome: Outcome | None = None) -> Grid:
    """The learners from best to worst, and then what they are compared with."""
    enough, best = verdict.rounds >= ENOUGH_ROUNDS, verdict.best_expert
    rows, has_regret = [], False
    for name in verdict.learners:
        gains = verdict.against_mean(name), verdict.against_logger(name), verdict.against_best(name)
        run = outcome and outcome.runs[name]
        record = run.record if run and run.is_whole and not verdict.is_estimated else {}
        rest = [*(gain_cell(it) if enough else None for it in gains), record.get("regret"), record.get("bound")]
        rows.append([name, *_figures(verdict, p.OWN, name), *rest])
        has_regret |= record.get("regret") is not None
    others = [
        (_bare(it.rival), at)
        for at, it in ((p.MEAN, verdict.against_mean()), (p.LOGGER, verdict.against_logger()))
        if it
    ]
    if best is not None:
        others.append((f"best expert ({shortened(verdict.experts, NAME_WIDTH)[best]})", verdict.column_of(best) or 0))
    rows += [[name, *_figures(verdict, column), *[""] * 5] for name, column in others]
    notes = []
    if mix := _best_mix(verdict, outcome):
        rows.append(["best fixed mix", verdict.rounds, verdict.measure.figure(mix, DIGITS), *[""] * 6])
    if best is not None:
        notes.append(f"The best expert {'and the best fixed mix are' if mix else 'is'} chosen with hindsight.")
        if verdict.experts[best].rounds < verdict.rounds:
            notes.append("That expert missed some labels, and the gain over it is on those that it answered.")
    notes += ["A gain above 0 is in the learner's favour, and has its 95% interval."] * (
        verdict.decision != "undecided"
    )
    notes += ["Regret is the total loss less an expert's, at its largest."] * has_regret
    over = (f"gain over {name}" for name in (_bare(verdict.mean_name), "logging policy", "best expert"))
    columns = ["", "labels", verdict.measure.title, "accuracy", *over, "regret", "bound"]
    bold = range(len(verdict.tied)) if verdict.decision == "learner" else ()
    bold = [verdict.learners.index(verdict.tied[at]) for at in bold]
    return Grid(columns, rows, " ".join(notes), bold).without_empty_columns()


def _bare(name: str) -> str:
    return name.removeprefix("the ").removeprefix("a ")


def _figures(verdict: Verdict, column: int, learner: str | None = None) -> list[Any]:
    score = verdict.score(column, learner)
    accuracy = None if score.accuracy is None else f"{score.accuracy:.1%}"
    return [score.rounds, verdict.measure.figure(score.mean_loss, DIGITS), accuracy]


def _best_mix(verdict: Verdict, outcome: Outcome | None) -> float | None:
    """Its mean loss, if it is on the verdict's rounds. Under the zero-one loss it would be the best expert."""
    oracles = outcome and outcome.oracles
    if not oracles or oracles.rounds != verdict.periods.traced or verdict.scoring.loss == "zero-one":
        return None
    return oracles.convex_loss / oracles.total_weight if len(verdict.experts) > 1 else None


def _from_records(outcome: Outcome, judged: set[str]) -> Grid:
    """For what has no verdict: paging, learners that take no labels, and choices with no propensity."""
    rows = []
    for name, run in outcome.runs.items():
        start = run.trial.starts.get(outcome.tenant) or {"rounds": 0, "loss": 0.0}
        record, measure = run.record, measure_of(run.record)
        if name not in judged and (weight := total_weight(record) - total_weight(start)) > 0:
            mean = f"{measure.title} {measure.figure((record['loss'] - start['loss']) / weight, DIGITS)}"
            best = against_best(record) if record["task"] == "paging" else None
            rows.append(
                [name, record["rounds"] - start["rounds"], mean, best and f"{best.text} {best.link} {best.rival}"]
            )
    return Grid(["", "rounds", "result", "against the best policy"], rows).without_empty_columns()


def _coverage(outcome: Outcome) -> Grid:
    found = {name: run.record["coverage"] for name, run in outcome.runs.items() if run.record.get("coverage")}
    levels = sorted({level for shares in found.values() for level in shares}, key=float)
    rows = [[name, *(f"{it[level]:.1%}" if level in it else None for level in levels)] for name, it in found.items()]
    caption = "The share of labels at or below each quantile, which should be near its level."
    caption += " It counts all that the tenant has learned." * any(not outcome.runs[it].is_whole for it in found)
    return Grid(["quantile", *(f"{100 * float(it):g}%" for it in levels)], rows, caption, title="Coverage")


def _estimates(outcome: Outcome, most: int) -> Grid:
    """From the log of another policy: the value of each learner, and of the best arms. Other files give no rows."""
    found = {name: run.record["estimates"] for name, run in outcome.runs.items() if "estimates" in run.record}
    first: dict[str, Any] = next(iter(found.values()), {"arms": {}, "measure": ""})
    sign, short = -1 if first["measure"] == "reward" else 1, shortened(first["arms"], NAME_WIDTH)
    arms = sorted(first["arms"].items(), key=lambda arm: (arm[1]["value"] is None, sign * (arm[1]["value"] or 0)))
    named = [(name, it["learner"]) for name, it in found.items()]
    named += [(f"always {short[name]}", it) for name, it in arms[:most]]
    rows = [
        [name, it["value"], f"{number(it['low'])} to {number(it['high'])}", round(it["effective_samples"])]
        for name, it in named
    ]
    columns = ("", "mean reward" if sign < 0 else "mean cost", "95% interval", "effective samples")
    return Grid(columns, rows, "Estimated from the logged actions and their propensities.", title="Arms")


def _experts(outcome: Outcome, verdict: Verdict, most: int, colours: Mapping[str, str]) -> Grid:
    """The best one, those with the most weight at the end, and those in shadow."""
    record, oracles, found = outcome.runs[verdict.leader].record, outcome.oracles, verdict.experts
    if found.keys() <= record.get("estimates", {}).get("arms", {}).keys():
        return Grid([], [])
    weights = {f"weight in {name}": outcome.runs[name].record["weights"] for name in verdict.learners}
    if oracles and _best_mix(verdict, outcome):
        weights["weight in best mix"] = oracles.convex_weights
    names = sorted(found, key=lambda it: (it != verdict.best_expert, -max(w.get(it, 0) for w in weights.values())))
    shadows = {name: it for name, it in against_experts(record).items() if name in record.get("shadow", ())}
    short, rows = shortened([*names, *shadows], NAME_WIDTH), []
    for name in [*(it for it in names[:most] if it not in shadows), *list(shadows)[:most]]:
        comparison = shadows.get(name) or found[name]
        if name in shadows:
            figures = [comparison.rounds, comparison.measure.figure(comparison.other / comparison.weight, DIGITS), None]
        else:
            figures = _figures(verdict, verdict.column_of(name) or 0)
        cell = Cell(short[name], "in shadow" * (name in shadows), title=name, colour=colours.get(name, ""))
        gain = gain_cell(comparison) if comparison.rounds >= ENOUGH_ROUNDS else Cell("", "too few labels")
        rows.append([cell, *figures, gain, *(percent(it.get(name)) for it in weights.values())])
    caption = "Each gain is on the labels that the expert answered. The weights are those at the end."
    caption += f" {counted(len(names) - most, 'more expert has', 'more experts have')} less." * (len(names) > most)
    columns = ["expert", "labels", verdict.measure.title, "accuracy", f"{verdict.leader}'s gain over it", *weights]
    title = "Experts" if len(outcome.findings) == 1 else f"Experts, by {loss_title(verdict)}"
    return Grid(columns, rows, caption, title=title).without_empty_columns()


def busiest(backtest: Backtest, tenants: Sequence[str], most: int, named: Sequence[str] = ()) -> list[str]:
    """The ``named`` tenants, and then those with the most labels, up to ``most`` in all."""
    stretches = backtest.trials[0].scores.by_tenant
    by_size = sorted(tenants, key=lambda name: -sum(it.periods.traced for it in stretches.get(name, ())))
    return list(dict.fromkeys([*named, *by_size]))[: max(most, len(named))]


def by_tenant(backtest: Backtest, shown: Sequence[str], total: int, links: Mapping[str, str] = {}) -> list[Grid]:
    """A line for each tenant that is shown, in a table for each loss."""
    short, groups = shortened(shown, NAME_WIDTH), dict[str, tuple[Verdict | None, list[list[Any]]]]()
    for tenant in shown:
        outcome, cell = outcome_of(backtest, tenant), Cell(short[tenant], title=tenant, link=links.get(tenant, ""))
        verdicts = [it.verdict for it in outcome.findings if it.verdict.rounds]
        for verdict in verdicts:
            groups.setdefault(loss_title(verdict), (verdict, []))[1].append([cell, *_tenant_line(verdict)])
        if not verdicts:
            groups.setdefault("", (None, []))[1].append([cell, loose_ends(outcome)])
    grids = []
    for title, (first, rows) in sorted(groups.items(), key=lambda group: not group[0]):
        if first is None:
            grids.append(Grid(["tenant", ""], rows, title="Tenants with no verdict"))
            continue
        columns = ["tenant", "labels", "best learner", first.measure.title, f"gain over {_bare(first.mean_name)}"]
        columns += ["gain over best expert", "best expert"]
        if len(backtest.trials) == 1 and len({row[2] for row in rows}) == 1:
            rows = [[*row[:2], None, *row[3:]] for row in rows]
        grids.append(Grid(columns, rows, title=f"Tenants, by {title}").without_empty_columns())
    if total > len(shown):
        more = f"{counted(total - len(shown), 'more tenant is', 'more tenants are')} not shown; --json prints them all."
        grids[-1] = grids[-1]._replace(caption=more)
    return grids


def _tenant_line(verdict: Verdict) -> list[Any]:
    figure = verdict.measure.figure(verdict.score(p.OWN).mean_loss, DIGITS)
    if verdict.rounds < ENOUGH_ROUNDS:
        return [verdict.rounds, verdict.leader if len(verdict.learners) == 1 else None, figure, None, None, None]
    leader = verdict.leader if len(verdict.tied) == 1 else Cell(verdict.leader, "(a tie)")
    best = verdict.best_expert and Cell(shortened(verdict.experts)[verdict.best_expert], title=verdict.best_expert)
    return [verdict.rounds, leader, figure, gain_cell(verdict.against_mean()), gain_cell(verdict.against_best()), best]


def loose_ends(outcome: Outcome) -> str:
    """Such as "9 questions, 2 pending"."""
    record = next(iter(outcome.runs.values())).record
    facts = [counted(record["questions"], "question")] * (record["task"] != "paging")
    facts += [
        f"{count(record[name])} {name}" for name in ("pending", "defaulted", "expired", "orphaned") if record[name]
    ]
    facts += [counted(record[name], name[:-1]) for name in ("duplicates", "mistakes") if record.get(name)]
    return ", ".join(facts + [f"{name} {record[name]}" for name in ("phase", "policy") if name in record])
