"""A backtest as the sections of a summary, for the terminal or, with charts, for an HTML report."""

from collections.abc import Sequence

from hedgerow.display.numbers import counted
from hedgerow.replay import summary
from hedgerow.replay.backtest import Backtest
from hedgerow.replay.conditions import conditions
from hedgerow.replay.outcomes import Outcome, outcome_of, overall_findings
from hedgerow.replay.plots import Plots
from hedgerow.replay.verdicts.judging import Verdict, judge
from hedgerow.replay.verdicts.periods import OWN
from hedgerow.reports import Block, Grid, Palette, Section

LISTED, REPORTED = 40, 200  # tenants: in the terminal, and in a report
DETAILED = 3  # With no more tenants than this, the terminal has tables for each.
LISTED_EXPERTS, REPORTED_EXPERTS = 10, 30


def summary_of(backtest: Backtest, tenants: Sequence[str]) -> list[Section]:
    outcomes = [outcome_of(backtest, tenant, oracles=True) for tenant in tenants if len(tenants) <= DETAILED]
    if len(tenants) == 1:
        return [Section("", [*_opening(backtest, outcomes[0]), *summary.tables(outcomes[0], LISTED_EXPERTS)])]
    sections = [Section("", _overall(backtest, tenants))]
    for it in outcomes:
        sections.append(Section(_heading(it), [*summary.opening(it.findings, it), *summary.tables(it, LISTED_EXPERTS)]))
    if not outcomes and tenants:
        sections.append(
            Section("", summary.by_tenant(backtest, summary.busiest(backtest, tenants, LISTED), len(tenants)))
        )
    return sections


def report_of(backtest: Backtest, tenants: Sequence[str], notes: Sequence[str]) -> list[Section]:
    assert backtest.curves
    known, palette = set(tenants), Palette()
    charted = [name for name in backtest.curves.by_tenant if name in known] or list(tenants[:1]) * (len(tenants) == 1)
    links, sections = {name: f"tenant-{place}" for place, name in enumerate(charted, 1)}, []
    if len(tenants) != 1:
        sections.append(Section("", _overall(backtest, tenants)))
    if len(tenants) > 1:
        hint = f"Charts follow for the {counted(len(charted), 'tenant')} with a link."
        hint += " --chart TENANT chooses others." * (len(charted) < len(tenants))
        grids = summary.by_tenant(backtest, summary.busiest(backtest, tenants, REPORTED, charted), len(tenants), links)
        sections.append(Section("Tenants", [*[hint] * bool(charted), *grids], "tenants"))
    for tenant in charted:
        outcome = outcome_of(backtest, tenant, oracles=True)
        plots = _plots(backtest, outcome, palette)
        grids = summary.tables(outcome, REPORTED_EXPERTS, plots.experts)
        standings, details = [it for it in grids if not it.title], [it for it in grids if it.title]
        rest: list[Block] = [*standings, plots.charts(), *details]
        if len(tenants) == 1:
            sections.append(Section("", [*_opening(backtest, outcome), *rest]))
        else:
            sections.append(
                Section(_heading(outcome), [*summary.opening(outcome.findings, outcome), *rest], links[tenant])
            )
    if notes:
        rejected = [Grid(("line", "reason", "detail"), backtest.rejections.first)] * bool(backtest.rejections.first)
        sentences = (f"{note[0].upper()}{note[1:].removesuffix('.')}." for note in notes)
        sections.append(Section("Notes on the file", [*sentences, *rejected]))
    return sections


def _opening(backtest: Backtest, outcome: Outcome) -> list[Block]:
    """For a file of one tenant."""
    facts = conditions(backtest, outcome.findings, _heading(outcome))
    return [*summary.opening(outcome.findings, outcome), facts]


def _overall(backtest: Backtest, tenants: Sequence[str]) -> list[Block]:
    findings, first = overall_findings(backtest), backtest.trials[0]
    data = f"{counted(len(tenants), 'tenant')}: {counted(first.statuses['answered'], 'question')}"
    data += f", {first.engine.pending_count:,} pending" * bool(first.engine.pending_count)
    title = "All tenants together" if len(findings) == 1 else "All tenants that have this loss"
    standings = [summary.standings(it.verdict)._replace(title=title) for it in findings if it.verdict.rounds]
    return [*summary.opening(findings), conditions(backtest, findings, data), *standings]


def _heading(outcome: Outcome) -> str:
    return f"Tenant {outcome.tenant}: {summary.loose_ends(outcome)}"


def _plots(backtest: Backtest, outcome: Outcome, palette: Palette) -> Plots:
    """A loss that the tenant had before a break is charted too."""
    curve = backtest.curves.by_tenant.get(outcome.tenant) if backtest.curves else None
    verdicts, points = list[Verdict](), {}
    for name, run in outcome.runs.items():
        at = backtest.trials.index(run.trial)
        points[name] = [point for _, each in (curve.points if curve else ()) if (point := each[at])]
        earlier = {it.scoring: it for it in run.stretches if it.scoring != run.stretches[-1].scoring}
        verdicts += judge((name, it) for it in earlier.values())
    verdicts += [it.verdict for it in outcome.findings]
    return Plots(outcome, [it for it in verdicts if it.score(OWN).mean_loss is not None], points, palette)
