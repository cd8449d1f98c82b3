"""A backtest as a report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hedgerow.replay import summary
from hedgerow.replay.backtest import Backtest, Outcome
from hedgerow.replay.curves import Curve
from hedgerow.reports import Chart, Facts, Grid, Section, line_chart, share_chart, write_html

EXPERTS = 30
ROUNDS = "labels learned"


def write_report(path: Path, title: str, backtest: Backtest, outcomes: Sequence[Outcome], tenants: int) -> None:
    curves, rejections = backtest.curves.by_tenant if backtest.curves else {}, backtest.rejections
    statuses = backtest.trials[0].statuses
    figures = {
        "Tenants": tenants,
        "Questions": statuses["answered"],
        "Still pending": backtest.trials[0].engine.pending_count,
    }
    sections = [Section("", [Facts(figures | {"Rejected lines": rejections.reasons.total()})])]
    if tenants > 1:
        hint = [f"Charts follow for {len(curves)} of them; --chart TENANT chooses others."] * (len(curves) < tenants)
        sections.append(Section("Tenants", [summary.by_tenant(outcomes, tenants), *hint]))
    for outcome in outcomes:
        if outcome.tenant in curves or tenants == 1:
            charts = _charts(outcome, curves[outcome.tenant]) if outcome.tenant in curves else []
            experts = summary.experts(outcome, EXPERTS)
            estimates = summary.estimates(outcome, EXPERTS)
            standings = estimates if estimates.rows else summary.standings(outcome)
            blocks = [summary.loose_ends(outcome), standings, *charts, *[experts] * bool(experts.rows)]
            sections.append(Section(f"Tenant {outcome.tenant}", blocks))  # type: ignore[arg-type]
    if notes := [f"{note[0].upper()}{note[1:]}." for note in backtest.notes()]:
        rejected = [Grid(("line", "reason", "detail"), rejections.first)] if rejections.first else []
        sections.append(Section("About the file", [*notes, *rejected]))
    write_html(path, title, sections)


def _charts(outcome: Outcome, curve: Curve) -> list[Chart]:
    points = [records for _, records in curve.points if records[0]["rounds"]]
    if len(points) < 2:
        return []
    by_learner = dict(zip(outcome.records, zip(*points, strict=True), strict=False))
    first = next(iter(by_learner.values()))
    x = _series(first, "rounds")
    charts = [_loss_chart(outcome, by_learner, x)]
    for name, records in by_learner.items():
        if records[-1]["regret"] is not None:
            charts += _regret_charts(name, records, x)
        if weights := records[-1]["weights"]:
            shares = {expert: [record["weights"].get(expert) for record in records] for expert in weights}
            charts.append(share_chart(f"Weights of {name}", x, shares, x_label=ROUNDS))
    if first[-1]["regret"] is not None:
        regrets = {name: _series(records, "regret") for name, records in by_learner.items()}
        caption = "Total loss less that of the best expert so far. Below 0, the learner beats every expert."
        charts.insert(1, line_chart("Regret", x, regrets, x_label=ROUNDS, caption=caption))
    return charts


def _loss_chart(outcome: Outcome, by_learner: dict[str, Any], x: Any) -> Chart:
    lines = {name: _series(records, "loss") / _weights(records) for name, records in by_learner.items()}
    best, oracles, hindsight = summary.best_expert(outcome), outcome.oracles, {}
    if best is not None and (not oracles or oracles.expert_rounds[best] == oracles.rounds):
        losses = [record["expert_losses"].get(best) for record in next(iter(by_learner.values()))]
        hindsight[f"{summary.BEST} ({best})"] = np.array(losses, float) / _weights(next(iter(by_learner.values())))
    lines |= hindsight
    settled = np.concatenate([values[len(x) // 10 :] for values in lines.values()])
    low, high = np.nanmin(settled), np.nanmax(settled)
    return line_chart(
        "Mean loss so far",
        x,
        lines,
        x_label=ROUNDS,
        y_label=f"{outcome.loss} loss",
        dashed=hindsight,
        y_range=(low - (high - low) / 10, high + (high - low) / 4) if np.isfinite(high) and high > low else None,
        caption="The scale leaves out the swings of the first tenth of the rounds.",
    )


def _regret_charts(name: str, records: Sequence[dict[str, Any]], x: Any) -> list[Chart]:
    lines = {"regret": _series(records, "regret"), "bound": _series(records, "bound")}
    if not np.isfinite(lines["bound"]).any():
        return []
    caption = "The bound holds on any data, and includes the cost of late labels."
    return [
        line_chart(f"Regret of {name} against its bound", x, lines, x_label=ROUNDS, dashed=["bound"], caption=caption)
    ]


def _weights(records: Sequence[dict[str, Any]]) -> Any:
    return np.array([summary.total_weight(record) or np.nan for record in records], float)


def _series(records: Sequence[dict[str, Any]], name: str) -> Any:
    return np.array([record[name] for record in records], float)
