"""Outcomes as tables, for the terminal and the report alike."""

from collections.abc import Mapping, Sequence
from typing import Any

from hedgerow.display.comparisons import ENOUGH_ROUNDS, Comparison, against_best, against_experts
from hedgerow.display.measures import measure_of, total_weight
from hedgerow.display.names import shortened
from hedgerow.display.numbers import count, counted, number, percent
from hedgerow.replay.backtest import Backtest
from hedgerow.replay.outcomes import Finding, Outcome, Run, outcome_of
from hedgerow.replay.verdicts import periods as p
from hedgerow.replay.verdicts.judging import Verdict
from hedgerow.replay.verdicts.words import loss_title
from hedgerow.reports import Advice, Block, Cell, Grid, gain_cell
from hedgerow.reports.charts import GREY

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
    rows = [_learner_line(verdict, name, outcome and outcome.runs[name]) for name in verdict.learners]
    notes = [f"On {counted(verdict.rounds, 'label')}."]
    if verdict.decision != "undecided":
        notes.append("A gain above 0 is in the learner's favour, and has its 95% interval.")
    if any(row[-2] is not None for row in rows):
        notes.append("Regret is the total loss less the best expert's.")
    for column, rival in ((p.LOGGER, verdict.against_logger()), (p.MEAN, verdict.against_mean())):
        rows += [[_bare(rival.rival), *_figures(verdict, column)]] if rival else []
    if mix := _best_mix(verdict, outcome):
        rows.append(["best fixed mix", verdict.measure.figure(mix, DIGITS)])
    if (best := verdict.best_expert) is not None:
        name, against = f"best expert ({shortened(verdict.experts, NAME_WIDTH)[best]})", verdict.experts[best]
        some = f"on {counted(against.rounds, 'label')}" * (against.rounds < verdict.rounds)
        rows.append([Cell(name, some), *_figures(verdict, verdict.column_of(best) or 0)])
        rows += [[Cell(verdict.leader, "on those labels"), _own_figure(against)]] * bool(some)
        notes.append(f"The best expert {'and the best fixed mix are' if mix else 'is'} chosen with hindsight.")
    over = (f"gain over {name}" for name in ("logging policy", _bare(verdict.mean_name), "best expert"))
    columns = ["", verdict.measure.title, "accuracy", *over, "regret", "bound"]
    rows = [row + [""] * (len(columns) - len(row)) for row in rows]
    bold = [verdict.learners.index(name) for name in verdict.tied if verdict.decision == "learner"]
    return Grid(columns, rows, " ".join(notes), bold).without_empty_columns()


def _learner_line(verdict: Verdict, name: str, run: Run | None) -> list[Any]:
    """The regret and its bound are shown only if they cover the verdict's rounds."""
    gains = verdict.against_logger(name), verdict.against_mean(name), verdict.against_best(name)
    record = run.record if run and run.is_whole and not verdict.is_estimated else {}
    cells = [gain_cell(it) if verdict.rounds >= ENOUGH_ROUNDS else None for it in gains]
    return [name, *_figures(verdict, p.OWN, name), *cells, record.get("regret"), record.get("bound")]


def _own_figure(comparison: Comparison) -> str:
    return comparison.measure.figure(comparison.own / comparison.weight, DIGITS)


def _bare(name: str) -> str:
    return name.removeprefix("the ").removeprefix("a ")


def _figures(verdict: Verdict, column: int, learner: str | None = None) -> list[Any]:
    score = verdict.score(column, learner)
    accuracy = None if score.accuracy is None else f"{score.accuracy:.1%}"
    return [verdict.measure.figure(score.mean_loss, DIGITS), accuracy]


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
    shown = {name: found[name] for name in names[:most]} | dict(list(shadows.items())[:most])
    uneven = any(it.rounds != verdict.rounds for it in shown.values())
    for name, it in shown.items():
        colour = colours.get(name, GREY if colours else "")
        cell = Cell(short[name], "in shadow" * (name in shadows), title=name, colour=colour)
        right = None if name in shadows else _figures(verdict, verdict.column_of(name) or 0)[1]
        figures = [it.measure.figure(it.other / it.weight, DIGITS), right, _own_figure(it) * uneven]
        gain = gain_cell(it) if it.rounds >= ENOUGH_ROUNDS else Cell("", "too few labels")
        shares = (percent(each[name]) if name in each else None for each in weights.values())
        rows.append([cell, it.rounds if uneven else None, *figures, gain, *shares])
    caption = "Each expert is compared on the labels that it answered. " * uneven + "The weights are those at the end."
    caption += f" {counted(len(names) - most, 'more expert has', 'more experts have')} less." * (len(names) > most)
    ours = [f"{verdict.leader} on those labels", f"{verdict.leader}'s gain"]
    columns = ["expert", "labels", verdict.measure.title, "accuracy", *ours, *weights]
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
        columns = ["tenant", f"gain over {_bare(first.mean_name)}", "gain over best expert", "best expert"]
        columns += [first.measure.title, "labels", "best learner"]
        if len(backtest.trials) == 1 and len({row[-1] for row in rows}) == 1:
            rows = [[*row[:-1], None] for row in rows]
        grids.append(Grid(columns, rows, title=f"Tenants, by {title}").without_empty_columns())
    if total > len(shown):
        more = f"{counted(total - len(shown), 'more tenant is', 'more tenants are')} not shown; --json prints them all."
        grids[-1] = grids[-1]._replace(caption=more)
    return grids


def _tenant_line(verdict: Verdict) -> list[Any]:
    figure = verdict.measure.figure(verdict.score(p.OWN).mean_loss, DIGITS)
    if verdict.rounds < ENOUGH_ROUNDS:
        return [None, None, None, figure, verdict.rounds, verdict.leader if len(verdict.learners) == 1 else None]
    leader = (
        verdict.leader if len(verdict.tied) == 1 or verdict.decision == "undecided" else Cell(verdict.leader, "(a tie)")
    )
    best = verdict.best_expert and Cell(shortened(verdict.experts)[verdict.best_expert], title=verdict.best_expert)
    return [gain_cell(verdict.against_mean()), gain_cell(verdict.against_best()), best, figure, verdict.rounds, leader]


def loose_ends(outcome: Outcome) -> str:
    """Such as "9 questions, 2 pending"."""
    record = next(iter(outcome.runs.values())).record
    facts = [counted(record["questions"], "question")] * (record["task"] != "paging")
    facts += [
        f"{count(record[name])} {name}" for name in ("pending", "defaulted", "expired", "orphaned") if record[name]
    ]
    facts += [counted(record[name], name[:-1]) for name in ("duplicates", "mistakes") if record.get(name)]
    return ", ".join(facts + [f"{name} {record[name]}" for name in ("phase", "policy") if name in record])
