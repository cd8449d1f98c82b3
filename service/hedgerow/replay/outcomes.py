"""What a backtest found: for each tenant, and over all of them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from hedgerow.display.numbers import counted
from hedgerow.replay.backtest import Backtest
from hedgerow.replay.oracles.mixes import Oracles
from hedgerow.replay.trial import Trial
from hedgerow.replay.verdicts import words
from hedgerow.replay.verdicts.judging import Verdict, judge
from hedgerow.replay.verdicts.scores import Stretch, change_between
from hedgerow.reports import Advice

MISLEADING = ("one_sided_labels", "unmatched_labels")  # the health codes that put a verdict in doubt


class Run(NamedTuple):
    """One learner on one tenant."""

    name: str
    trial: Trial
    record: dict[str, Any]
    stretches: list[Stretch]

    @property
    def is_whole(self) -> bool:
        """Whether the regret record covers the same rounds as the verdict, with no warm start and no break."""
        found = [(it.plan.settings.learner, it.periods.traced) for it in self.stretches]
        return found == [(self.record["learner"], self.record["rounds"])]


class Finding(NamedTuple):
    """A verdict, with what must be said beside it."""

    verdict: Verdict
    cautions: list[str]
    is_alone: bool  # whether no other verdict is about the same tenants
    tenants: words.Tally | None = None  # for one on many tenants

    @property
    def advice(self) -> Advice:
        scope = f" over {counted(self.tenants.tenants, 'tenant')}" if self.tenants else ""
        measure = "" if self.is_alone else f", by {words.loss_title(self.verdict)}"
        return words.advice(self.verdict, self.cautions, self.tenants)._replace(title=f"Verdict{scope}{measure}")

    def as_json(self) -> dict[str, Any]:
        return words.as_json(self.verdict, self.advice) | ({"tenants": self.tenants.tenants} if self.tenants else {})


class Outcome(NamedTuple):
    tenant: str
    runs: dict[str, Run]  # by name
    findings: list[Finding]  # None covers a learner that has learned from no label.
    oracles: Oracles | None


def outcome_of(backtest: Backtest, tenant: str, oracles: bool = False) -> Outcome:
    found = (_run(trial, tenant, record) for trial in backtest.trials if (record := trial.record(tenant)))
    runs = {run.name: run for run in found}
    scored = [(name, run.stretches[-1]) for name, run in runs.items() if run.stretches]
    verdicts = judge(scored, any(_has_rewards(run.trial, tenant) for run in runs.values()))
    findings = [Finding(it, _cautions(runs[it.leader], it, verdicts), len(verdicts) == 1) for it in verdicts]
    return Outcome(tenant, runs, findings, backtest.oracles(tenant) if oracles else None)


def overall_findings(backtest: Backtest) -> list[Finding]:
    """One for each loss. The one that covers the most rounds comes first."""
    trials, stretches = {}, []
    for trial in backtest.trials:
        for scoring, stretch in trial.scores.overall.items():
            used = trial.scores.learners[scoring]
            name = _name(trial, min(used)) if len(used) == 1 else trial.contender.name or "each tenant's learner"
            trials[name] = trial
            stretches.append((name, stretch))
    logs = backtest.trials[0].evaluation.values.values()
    verdicts = judge(stretches, bool(logs) and all(it.rewards for it in logs), overall=True)
    findings = []
    for verdict in sorted(verdicts, key=lambda it: -it.rounds):
        tenants = words.tally(verdict, trials[verdict.leader].scores.by_tenant)
        cautions = [
            f"{counted(ailing, 'tenant has', 'tenants have')} {code}, so this may be wrong. See the notes."
            for code in MISLEADING
            if (ailing := backtest.ailing[code])
        ]
        findings.append(Finding(verdict, cautions, len(verdicts) == 1, tenants))
    return findings


def main_verdict(backtest: Backtest) -> dict[str, Any] | None:
    """The one that a summary opens with, as JSON."""
    tenants = backtest.tenants()
    findings = outcome_of(backtest, tenants[0]).findings if len(tenants) == 1 else overall_findings(backtest)
    return findings[0].as_json() if findings else None


def json_records(backtest: Backtest, tenants: Sequence[str], oracles: bool) -> Iterator[dict[str, Any]]:
    """Each tenant's regret records, which open with their verdicts. The very first has those on all tenants too."""
    overall = {"overall_verdicts": [it.as_json() for it in overall_findings(backtest)]} if len(tenants) > 1 else {}
    for tenant in tenants:
        outcome = outcome_of(backtest, tenant, oracles)
        said = [(finding.verdict.learners, finding.as_json()) for finding in outcome.findings]
        for run in outcome.runs.values():
            verdict = next((it for learners, it in said if run.name in learners), None)
            variant = {"variant": name} if ":" in (name := run.trial.contender.name or "") else {}
            yield (
                {"tenant": tenant, **overall, "verdict": verdict}
                | run.record
                | variant
                | (_fields(outcome.oracles) if oracles else {})
            )
            overall = {}


def _fields(oracles: Oracles | None) -> dict[str, Any]:
    return {name: oracles and getattr(oracles, name) for name in ("uniform_loss", "convex_loss", "convex_weights")}


def _run(trial: Trial, tenant: str, record: dict[str, Any]) -> Run:
    stretches = trial.scores.by_tenant.get(tenant, [])
    learner = stretches[-1].plan.settings.learner if stretches else record["learner"]
    return Run(_name(trial, learner), trial, record, stretches)


def _name(trial: Trial, learner: str) -> str:
    """The file may have configured another learner than the one that was asked for."""
    asked = trial.contender.name
    if asked is None or trial.contender.given["learner"] == learner:
        return asked or learner
    return f"{learner} (was {asked})"


def _has_rewards(trial: Trial, tenant: str) -> bool:
    return tenant in trial.evaluation.values and trial.evaluation.values[tenant].rewards


def _cautions(run: Run, verdict: Verdict, verdicts: Sequence[Verdict]) -> list[str]:
    cautions = [f"This may be wrong. {it['detail']}" for it in run.record["health"] if it["code"] in MISLEADING]
    if len(run.stretches) > 1:
        change = change_between(*run.stretches[-2:])
        cautions.append(f"This covers only the {counted(verdict.rounds, 'label')} after {change} in the file.")
    if any(it is not verdict and it.scoring == verdict.scoring for it in verdicts):
        cautions.append("Learners that learned from different labels cannot be compared, and are judged apart.")
    return cautions
